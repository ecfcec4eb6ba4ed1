// To FP8 and back, at the speed of memory. Values wait in registers while their team agrees on their scale.
#include "abi/quantize.h"

#include "kernels/fragment/fp8.cuh"
#include "kernels/glue/thread.cuh"
#include "kernels/rows/mixed.cuh"
#include "kernels/rows/team.cuh"

constexpr int kVector = TL_QUANTIZE_VECTOR, kVectorsALine = TL_SCALE_BLOCK / kVector;

// Where a vector starts, and how many of its elements exist.
struct Spot {
  int64_t first;
  int count;
};

// A thread's vectors of its team's region, which lie evenly apart.
struct Portion {
  int64_t first, apart;
  int count, width, last_width;

  TL_DEVICE Portion(const tl_quantize_params& p, uint32_t region, int member) {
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

// `Whole` says that every vector is whole and aligned, or absent. What is absent reads as zeros.
template <int Dtype, bool Whole>
static TL_DEVICE Packed<Dtype, kVector> load_vector(const void* x, Spot at) {
  using Vector = Packed<Dtype, kVector>;
  constexpr int kBytes = sizeof(Vector) / kVector, kRun = kVectorLength<Dtype>;
  const DenseLine line = {static_cast<char*>(const_cast<void*>(x)) + at.first * kBytes, 1};
  uint4 units[kVector / kRun];
#pragma unroll
  for (int i = 0; i < kVector / kRun; i++) {
    if (Whole) units[i] = at.count ? reinterpret_cast<const uint4*>(line.start)[i] : uint4{};
    if (!Whole) units[i] = read_elements<kBytes, kRun>(line, i * kRun, {0, at.count});
  }
  return reinterpret_cast<const Vector&>(units);
}

template <int Format, bool Whole>
static TL_DEVICE void store_vector(void* q, Spot at, const Floats<kVector>& x, float factor) {
  uint64_t bytes = 0;
#pragma unroll
  for (int e = 0; e < kVector; e += 2)
    bytes |= uint64_t{pack_fp8<Format>(x.at[e] * factor, x.at[e + 1] * factor)} << 8 * e;
  uint8_t* to = static_cast<uint8_t*>(q) + at.first;
  if (Whole && at.count) *reinterpret_cast<uint64_t*>(to) = bytes;
#pragma unroll 1
  for (int i = 0; !Whole && i < at.count; i++) to[i] = bytes >> 8 * i;
}

// Magnitudes order as their bits do, with NaN on top. Those of 16 bits stay in pairs.
template <int Dtype>
struct RunningMagnitude {
  uint32_t bits = 0;

  TL_DEVICE void add(const Packed<Dtype, kVector>& x) {
#pragma unroll
    for (uint32_t word : x.words)
      bits = Dtype == TL_F32 ? max(bits, word & 0x7FFFFFFF) : __vmaxu2(bits, word & 0x7FFF7FFF);
  }

  TL_DEVICE uint32_t as_f32() const {
    if constexpr (Dtype == TL_F32) return bits;
    if constexpr (Dtype != TL_F32) return __float_as_uint(unpack<Dtype>(max(bits & 0xFFFF, bits >> 16)).x);
  }
};

struct MergeMagnitudes {
  TL_DEVICE uint32_t across(uint32_t bits, int lanes) const {
    if (lanes == 32) return __reduce_max_sync(kAllLanes, bits);
#pragma unroll 1
    for (int other = lanes / 2; other > 0; other /= 2) bits = max(bits, __shfl_xor_sync(kAllLanes, bits, other));
    return bits;
  }
};

template <int Dtype, bool Whole>
static TL_DEVICE void quantize(const tl_quantize_params& p) {
  using Vector = Packed<Dtype, kVector>;
  constexpr int kHeld = Whole ? TL_QUANTIZE_HELD_BYTES / sizeof(Vector) : 2;  // single elements take many registers
  const int member = threadIdx.x & ((1 << p.team_shift) - 1);
  const uint32_t number = blockIdx.x * (blockDim.x >> p.team_shift) + (threadIdx.x >> p.team_shift);
  const Portion portion(p, number, member);
  const auto spot = [&](int i) { return Whole ? portion.whole_vector(i) : portion.vector(i); };
  const auto load = [&](int i) { return load_vector<Dtype, Whole>(p.x, spot(i)); };
  Vector held[kHeld];
  RunningMagnitude<Dtype> own;
  wait_for_previous_kernel();
#pragma unroll
  for (int i = 0; i < kHeld; i++) held[i] = load(i);
#pragma unroll 1
  for (int i = kHeld; i < portion.count; i++) own.add(load(i));
  for (const Vector& vector : held) own.add(vector);
  const uint32_t greatest =
      p.greatest && !p.measures ? *p.greatest : Team(p.team_shift, 1).reduce(0, own.as_f32(), MergeMagnitudes());
  if (p.measures) return void(member == 0 && atomicMax(p.greatest, greatest));
  const float scale = scale_for(__uint_as_float(greatest), p.format, p.power_of_two), factor = fast_reciprocal(scale);
  if (member == 0 && number < (p.greatest ? 1 : p.regions)) static_cast<float*>(p.scales)[number] = scale;
  with_constant<TL_E4M3, TL_E5M2 + 1>(p.format, [&](auto format) {
#pragma unroll
    for (int i = 0; i < kHeld; i++) store_vector<format.value, Whole>(p.q, spot(i), held[i].floats(), factor);
#pragma unroll 1
    for (int i = kHeld; i < portion.count; i++)
      store_vector<format.value, Whole>(p.q, spot(i), load(i).floats(), factor);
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
  const int64_t index = thread_number(), each = (p.cols + kVector - 1) / kVector;
  const int64_t row = index / each, batch = row / p.rows, outer = batch / p.inner,
                first = (index - row * each) * kVector;
  const int64_t inner = batch - outer * p.inner, within = row - batch * p.rows,
                count = min(p.cols - first, int64_t{kVector});
  const tl_matrix& s = p.scales.matrix;
  const char* q = row_in(p.q, outer, inner, within, 1);
  const float* scales = reinterpret_cast<const float*>(row_in(s, outer, inner, within >> p.scales.row_shift, 4));
  wait_for_previous_kernel();
  if (index >= p.vectors) return;
  const auto x = make_floats<kVector>([&](int i) {
    const int64_t col = first + (i < count ? i : 0);
    return unpack_fp8(uint8_t(q[col * p.q.col]), p.q.dtype) *
           (s.data ? scales[(col >> p.scales.col_shift) * s.col] : 1.f);
  });
  char* to = static_cast<char*>(p.result) + (row * p.cols + first) * element_bytes(p.dtype);
  write_vector({to, 1, is_aligned<kVector>(reinterpret_cast<uint64_t>(to), element_bytes(p.dtype))}, p.dtype, 0,
               {0, int(count)}, x);
}
