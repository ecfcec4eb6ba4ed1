// RMSNorm and LayerNorm. A row and its residual are read once into shared memory, reduced there, and written once.
// LayerNorm's variance would lose bits to a large mean, so such a row is reduced again, around that mean. The weight
// and the bias go from the caches straight to registers, which leaves shared memory to the rows that are in flight.
#include "abi/norm.h"
#include "kernels/rows/mixed.cuh"
#include "kernels/rows/slice.cuh"
#include "kernels/rows/sums.cuh"

// x, plus the residual if there is one. That has x's dtype, or else is f32 and takes two planes.
template <int Dtype>
struct Input {
  static constexpr int kLength = kVectorLength<Dtype>;
  const Slice<kLength>& slice;
  const tl_norm_problem& problem;
  const Planes planes;

  TL_DEVICE bool is_wide() const { return Dtype != TL_F32 && problem.residual.dtype == TL_F32; }

  // The two halves of a wide vector share a sector, so they go through L1.
  TL_DEVICE void start_residual(Window window) const {
    const DenseLine line = slice.line(problem.residual);
    if (!is_wide()) return start_loads(slice, line, window, planes, 1);
#pragma unroll 1
    for (int half = 0; half < 2; half++) start_plane<4, 4, true>(slice, line, window, planes, 1 + half, 4 * half);
  }

  TL_DEVICE void load(Window window) const {
    start_loads(slice, slice.line(problem.x), window, planes);
    if (problem.residual.data) start_residual(window);
    wait_for_loads();
  }

  TL_DEVICE Floats<kLength> get(int i) const {
    const Floats<kLength> x = planes.floats<Dtype, kLength>(i);
    if (!problem.residual.data) return x;
    const auto added = is_wide() ? planes.floats<TL_F32, kLength>(i, 1) : planes.floats<Dtype, kLength>(i, 1);
    return make_floats<kLength>([&](int e) { return x.at[e] + added.at[e]; });
  }

  // Of the distances from `mean`, which mend it, and of their squares.
  template <bool Centred>
  TL_DEVICE Sums spread(Window window, float mean) const {
    return sum_slots(slice, window, [&](int i, auto clip) {
      const Floats<kLength> x = get(i);
      const Floats<kLength> distance = clip(make_floats<kLength>([&](int e) { return x.at[e] - mean; }));
      return Sums{Centred ? distance.sum() : 0, dot(distance, distance)};
    });
  }
};

// The weight of one vector, and for LayerNorm its bias.
template <int Dtype, int Length, bool Centred>
struct Affine {
  using Vector = Packed<Dtype, Length>;
  static constexpr int kBytes = sizeof(Vector) * (1 + Centred);
  Vector weight, bias;

  // Where the slice starts in either.
  static TL_DEVICE int64_t start(const tl_norm_params& params, const Slice<Length>& slice) {
    return (-slice.origin & (Length - 1)) * params.shift_pitch + slice.origin;
  }
  static TL_DEVICE const Vector* at(const tl_row_operand& operand, int64_t element) {
    return reinterpret_cast<const Vector*>(static_cast<const char*>(operand.data) + element * element_bytes(Dtype));
  }

  TL_DEVICE void fetch(const tl_norm_problem& problem, int64_t element) {
    weight = Vector::from(make_floats<Length>([](int) { return 1; })), bias = {};
    if (problem.weight.data) weight = *at(problem.weight, element);
    if (Centred && problem.bias.data) bias = *at(problem.bias, element);
  }

  TL_DEVICE Floats<Length> apply(const Floats<Length>& x, float mean, float scale) const {
    const Floats<Length> w = weight.floats(), b = bias.floats();
    return make_floats<Length>(
        [&](int e) { return Centred ? fmaf((x.at[e] - mean) * scale, w.at[e], b.at[e]) : x.at[e] * scale * w.at[e]; });
  }
};

template <int Dtype>
TL_DEVICE void write_sums(const Input<Dtype>& input, Window window) {
  const auto& slice = input.slice;
  const DenseLine sum = slice.line(input.problem.sum);
#pragma unroll 1
  for (int i = 0; i < window.count; i++) {
    write_vector(sum, input.problem.sum.dtype, slice.position(window.first + i), slice.written, input.get(i));
  }
}

// Weights that come from L2 take long, so two vectors are fetched together if the registers hold them.
template <class Terms, int Dtype>
TL_DEVICE void write_results(const tl_norm_params& params, const Input<Dtype>& input, Window window, float mean,
                             float scale) {
  constexpr int kAtOnce = Terms::kBytes > 32 ? 1 : 2;
  const tl_norm_problem& problem = params.problem;
  const auto& slice = input.slice;
  const auto position = [&](int i) { return slice.position(window.first + i); };
  const DenseLine out = slice.line(problem.out);
  const int64_t start = Terms::start(params, slice);
  const Span whole = out.packed ? window.inside(slice, slice.written) : Span{};
  window.each_outside(whole, [&](int i) {
    if (position(i) + slice.kLength <= slice.written.begin) return;
    Terms terms;
    terms.fetch(problem, start + position(i));
    write_elements(out, problem.out.dtype, position(i), slice.written, terms.apply(input.get(i), mean, scale));
  });
#pragma unroll 1
  for (int i = whole.begin; i < whole.end; i += kAtOnce) {
    Terms terms[kAtOnce];
#pragma unroll
    for (int j = 0; j < kAtOnce; j++) terms[j].fetch(problem, start + position(min(i + j, whole.end - 1)));
#pragma unroll
    for (int j = 0; j < kAtOnce; j++) {
      if (i + j >= whole.end) break;
      write_whole_vector(out, problem.out.dtype, position(i + j), terms[j].apply(input.get(i + j), mean, scale));
    }
  }
}

// A decoding step has one row, and weights that have left the caches since the last.
template <class Terms, int Length>
TL_DEVICE void prefetch_terms(const tl_norm_params& params, const Slice<Length>& slice) {
  if (slice.index > 0 || !slice.written.holds(slice.position(0))) return;
  const int64_t element = Terms::start(params, slice) + slice.position(0);
  if (params.problem.weight.data) prefetch_l2(Terms::at(params.problem.weight, element));
  if (params.problem.bias.data) prefetch_l2(Terms::at(params.problem.bias, element));
}

template <int Dtype, int WeightDtype, bool Centred>
TL_DEVICE void normalise(const tl_norm_params& params) {
  using Terms = Affine<WeightDtype, kVectorLength<Dtype>, Centred>;
  const tl_norm_problem& problem = params.problem;
  const Slice<kVectorLength<Dtype>> slice(problem.rows, params.cut, problem.out, block_from_the_end());
  SliceTeam team(params.cut);
  const Input<Dtype> input = {slice, problem, {params.cut.planes}};
  Sweeper<Input<Dtype>> sweeper(input, slice.count, params.cut.capacity);
  prefetch_terms<Terms>(params, slice);
  wait_for_previous_kernel();

  float mean = 0, variance = 0;
  bool is_exact = false;
#pragma unroll 1
  for (int round = Centred ? TL_NORM_MEAN_ROUND : TL_NORM_SPREAD_ROUND; round < TL_NORM_ROUNDS; round++) {
    const Sums sums = team.settle(round, slice, slice.index, MergeBothSums(), Sums{}, [&] {
      Sums own = {};
      sweeper.sweep([&](Window window) { own += input.template spread<Centred>(window, mean); });
      return own;
    });
    if (team.stops_at(round)) return;
    const float shift = Centred ? sums.first * params.share : 0;
    if (!is_exact) mean += shift, variance = max_nan(fmaf(-shift, shift, sums.second * params.share), 0.f);
    is_exact = 4 * mean * mean <= variance && isfinite(variance);
    if (Centred && !params.cut.partials && !team.any_in_step(!is_exact)) break;
  }

  team.start_leaving();
  const float scale = rsqrtf(variance + params.eps);
  sweeper.sweep([&](Window window) {
    if (problem.sum.data) write_sums(input, window);
    write_results<Terms>(params, input, window, mean, scale);
  });
  team.leave();
}

// Unpacking f16 takes a few more registers than two blocks could have.
#define TL_NORM_KERNEL(name, dtype, ...)                                                  \
  TL_ROW_KERNEL(dtype == TL_F16 ? 1 : 2) name(const __grid_constant__ tl_norm_params p) { \
    normalise<dtype, __VA_ARGS__>(p);                                                     \
  }

#define TL_NORM_KERNELS(suffix, dtype, weight_dtype)           \
  TL_NORM_KERNEL(rmsnorm_##suffix, dtype, weight_dtype, false) \
  TL_NORM_KERNEL(layernorm_##suffix, dtype, weight_dtype, true)

TL_NORM_KERNELS(bf16, TL_BF16, TL_BF16)
TL_NORM_KERNELS(f16, TL_F16, TL_F16)
TL_NORM_KERNELS(f32, TL_F32, TL_F32)
TL_NORM_KERNELS(bf16_by_f32, TL_BF16, TL_F32)
TL_NORM_KERNELS(f16_by_f32, TL_F16, TL_F32)
