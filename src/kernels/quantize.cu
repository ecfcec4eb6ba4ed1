// To FP8 and back, at the speed of memory. Values wait in registers while their team agrees on their scale.
#include "abi/quantize.h"

#include "kernels/fragment/elements.cuh"
#include "kernels/fragment/fp8.cuh"

constexpr int kVector = TL_QUANTIZE_VECTOR, kVectorsALine = TL_SCALE_BLOCK / kVector;

// Where a vector starts, and how many of its elements exist.
struct Spot {
  int64_t first;
  int count;
};

// A thread's vectors of its team's region, which lie evenly apart.
struct Share {
  int64_t first, apart;
  int count, width, last_width;

  TL_DEVICE Share(const tl_quantize_params& p, uint32_t region, int member) {
    const bool is_square = p.per == TL_PER_SQUARE;
    const uint32_t band = region / p.across, left = (region - band * p.across) * TL_SCALE_BLOCK;
    const int64_t top = is_square ? band % p.down * TL_SCALE_BLOCK : 0;
    const int64_t corner = (is_square ? band / p.down * p.rows + top : band) * p.cols + left;
    const int64_t cols =
        min(p.per >= TL_PER_RUN ? min(p.cols - left, int64_t{TL_SCALE_BLOCK}) : p.cols, p.count - corner);
    const int row = is_square ? member / kVectorsALine : 0, col = (member - row * kVectorsALine) * kVector;
    const int64_t vectors =
        is_square ? min(p.rows - top, int64_t{TL_SCALE_BLOCK}) * kVectorsALine : (cols + kVector - 1) / kVector;
    count = region < p.regions && col < cols ? (vectors - member + (1 << p.team_shift) - 1) >> p.team_shift : 0;
    first = corner + row * p.cols + col;
    apart = is_square ? (p.cols << p.team_shift) / kVectorsALine : kVector << p.team_shift;
    width = min(cols - col, int64_t{kVector});
    last_width = is_square ? width : min(cols - col - (count - 1) * apart, int64_t{kVector});
  }

  TL_DEVICE Spot vector(int i) const {
    return {first + i * apart, i >= count ? 0 : i == count - 1 ? last_width : width};
  }
  TL_DEVICE Spot whole_vector(int i) const { return {first + i * apart, i < count ? kVector : 0}; }
};

// `Whole` says that every vector is whole and aligned, or absent.
template <int Dtype, bool Whole>
struct Vector {
  static constexpr int kWords = Dtype == TL_F32 ? kVector : kVector / 2;
  uint32_t words[kWords];

  TL_DEVICE void load(const void* x, Spot at) {
    const char* from = static_cast<const char*>(x) + at.first * tl_dtype_size(tl_dtype(Dtype));
#pragma unroll
    for (int i = 0; i < kWords && Whole; i += 4) {
      const uint4 unit = at.count ? *reinterpret_cast<const uint4*>(from + 4 * i) : uint4{};
      words[i] = unit.x, words[i + 1] = unit.y, words[i + 2] = unit.z, words[i + 3] = unit.w;
    }
    const auto half = [&](int i) -> uint32_t { return i < at.count ? reinterpret_cast<const uint16_t*>(from)[i] : 0; };
#pragma unroll
    for (int i = 0; i < kWords && !Whole; i++) {
      if (Dtype == TL_F32) words[i] = i < at.count ? reinterpret_cast<const uint32_t*>(from)[i] : 0;
      if (Dtype != TL_F32) words[i] = half(2 * i) | half(2 * i + 1) << 16;
    }
  }

  TL_DEVICE float2 pair(int i) const {
    if constexpr (Dtype == TL_F32) return {__uint_as_float(words[2 * i]), __uint_as_float(words[2 * i + 1])};
    if constexpr (Dtype != TL_F32) return unpack<Dtype>(words[i]);
  }

  // Magnitudes order as their bits do, with NaN on top. Those of 16 bits stay in pairs.
  TL_DEVICE uint32_t greatest(uint32_t so_far) const {
#pragma unroll
    for (uint32_t word : words)
      so_far = Dtype == TL_F32 ? max(so_far, word & 0x7FFFFFFF) : __vmaxu2(so_far, word & 0x7FFF7FFF);
    return so_far;
  }

  static TL_DEVICE uint32_t as_f32(uint32_t greatest) {
    if constexpr (Dtype == TL_F32) return greatest;
    if constexpr (Dtype != TL_F32) return __float_as_uint(unpack<Dtype>(max(greatest & 0xFFFF, greatest >> 16)).x);
  }

  template <int Format>
  TL_DEVICE void store(void* q, Spot at, float factor) const {
    uint64_t bytes = 0;
#pragma unroll
    for (int i = 0; i < kVector / 2; i++)
      bytes |= uint64_t{pack_fp8<Format>(pair(i).x * factor, pair(i).y * factor)} << 16 * i;
    uint8_t* to = static_cast<uint8_t*>(q) + at.first;
    if (Whole && at.count) *reinterpret_cast<uint64_t*>(to) = bytes;
#pragma unroll 1
    for (int i = 0; !Whole && i < at.count; i++) to[i] = bytes >> 8 * i;
  }
};

static TL_DEVICE float greatest_of_team(uint32_t bits, int team) {
  __shared__ uint32_t of_warps[32];
#pragma unroll 1
  for (int other = min(team, 32) / 2; other > 0; other /= 2) bits = max(bits, __shfl_xor_sync(kAllLanes, bits, other));
  if (team <= 32) return __uint_as_float(bits);
  if (lane_id() == 0) of_warps[threadIdx.x / 32] = bits;
  __syncthreads();
  return __uint_as_float(
      __reduce_max_sync(kAllLanes, of_warps[(threadIdx.x & -team) / 32 + (lane_id() & team / 32 - 1)]));
}

template <int Dtype, bool Whole>
static TL_DEVICE void quantize(const tl_quantize_params& p) {
  // Single elements take many registers on their way in.
  constexpr int kHeld = Whole ? TL_QUANTIZE_HELD_BYTES / sizeof(Vector<Dtype, Whole>) : 2;
  const int team = 1 << p.team_shift, member = threadIdx.x & (team - 1);
  const uint32_t number = blockIdx.x * (blockDim.x >> p.team_shift) + (threadIdx.x >> p.team_shift);
  const Share share(p, number, member);
  const auto spot = [&](int i) { return Whole ? share.whole_vector(i) : share.vector(i); };
  Vector<Dtype, Whole> held[kHeld], more;
  uint32_t own = 0;
  wait_for_previous_kernel();
#pragma unroll
  for (int i = 0; i < kHeld; i++) held[i].load(p.x, spot(i));
#pragma unroll 1
  for (int i = kHeld; i < share.count; i++) more.load(p.x, spot(i)), own = more.greatest(own);
  for (const auto& vector : held) own = vector.greatest(own);
  const float greatest =
      p.greatest && !p.measures ? __uint_as_float(*p.greatest) : greatest_of_team(more.as_f32(own), team);
  if (p.measures) return void(member == 0 && atomicMax(p.greatest, __float_as_uint(greatest)));
  const float scale = scale_for(greatest, p.format, p.power_of_two), factor = fast_reciprocal(scale);
  if (member == 0 && number < (p.greatest ? 1 : p.regions)) static_cast<float*>(p.scales)[number] = scale;
  with_constant<TL_E4M3, TL_E5M2 + 1>(p.format, [&](auto format) {
#pragma unroll
    for (int i = 0; i < kHeld; i++) held[i].template store<format.value>(p.q, spot(i), factor);
#pragma unroll 1
    for (int i = kHeld; i < share.count; i++)
      more.load(p.x, spot(i)), more.template store<format.value>(p.q, spot(i), factor);
  });
}

#define TL_QUANTIZE(name, dtype, whole)                                                                   \
  extern "C" __global__ void __launch_bounds__(1024) name(const __grid_constant__ tl_quantize_params p) { \
    quantize<dtype, whole>(p);                                                                            \
  }
TL_QUANTIZE(quantize_bf16, TL_BF16, true)
TL_QUANTIZE(quantize_f16, TL_F16, true)
TL_QUANTIZE(quantize_f32, TL_F32, true)
TL_QUANTIZE(quantize_ragged_bf16, TL_BF16, false)
TL_QUANTIZE(quantize_ragged_f16, TL_F16, false)
TL_QUANTIZE(quantize_ragged_f32, TL_F32, false)

static TL_DEVICE const char* row_in(const tl_matrix& m, int64_t outer, int64_t inner, int64_t row, int size) {
  return static_cast<const char*>(m.data) + (outer * m.outer + inner * m.inner + row * m.row) * size;
}

// A thread takes a vector. The scales are f32.
extern "C" __global__ void __launch_bounds__(TL_QUANTIZE_LEAST_THREADS)
    dequantize(const __grid_constant__ tl_dequantize_params p) {
  const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x, each = (p.cols + kVector - 1) / kVector;
  const int64_t row = index / each, batch = row / p.rows, outer = batch / p.inner,
                first = (index - row * each) * kVector;
  const int64_t inner = batch - outer * p.inner, within = row - batch * p.rows,
                count = min(p.cols - first, int64_t{kVector});
  const tl_matrix& s = p.scales.matrix;
  const char* q = row_in(p.q, outer, inner, within, 1);
  const float* scales = reinterpret_cast<const float*>(row_in(s, outer, inner, within >> p.scales.row_shift, 4));
  wait_for_previous_kernel();
  if (index >= p.vectors) return;
  float x[kVector];
#pragma unroll
  for (int i = 0; i < kVector; i++) {
    const int64_t col = first + (i < count ? i : 0);
    x[i] =
        unpack_fp8(uint8_t(q[col * p.q.col]), p.q.dtype) * (s.data ? scales[(col >> p.scales.col_shift) * s.col] : 1.f);
  }
  char* to = static_cast<char*>(p.result) + (row * p.cols + first << size_shift(p.dtype));
  if (p.dtype != TL_F32 && count == kVector && reinterpret_cast<uint64_t>(to) % 16 == 0) {
    const auto pair = [&](int i) {
      return p.dtype == TL_BF16 ? pack<TL_BF16>(x[i], x[i + 1]) : pack<TL_F16>(x[i], x[i + 1]);
    };
    return void(*reinterpret_cast<uint4*>(to) = {pair(0), pair(2), pair(4), pair(6)});
  }
#pragma unroll
  for (int i = 0; i < kVector; i++) {
    if (i < count && p.dtype == TL_F32) reinterpret_cast<float*>(to)[i] = x[i];
    if (i < count && p.dtype != TL_F32) reinterpret_cast<uint16_t*>(to)[i] = encode(x[i], p.dtype);
  }
}
