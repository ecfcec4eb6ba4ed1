// RMSNorm and LayerNorm. A row and its residual are read once into shared memory, reduced there, and written once.
#include "kernels/norm/affine.cuh"
#include "kernels/norm/kernels.cuh"
#include "kernels/norm/moments.cuh"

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

template <int Dtype>
TL_DEVICE void write_sums(const Input<Dtype>& input, Window window) {
  const auto& slice = input.slice;
  const DenseLine sum = slice.line(input.problem.sum);
#pragma unroll 1
  for (int i = 0; i < window.count; i++) {
    write_vector(sum, input.problem.sum.dtype, slice.position(window.first + i), slice.written, input.get(i));
  }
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

  Moments moments;
#pragma unroll 1
  for (int round = Centred ? TL_NORM_MEAN_ROUND : TL_NORM_SPREAD_ROUND; round < TL_NORM_ROUNDS; round++) {
    const Sums sums = team.settle(round, slice, slice.index, MergeAllSums(), Sums{}, [&] {
      Sums own = {};
      sweeper.sweep([&](Window window) { own += input.template spread<Centred>(window, moments.mean); });
      return own;
    });
    if (team.stops_at(round)) return;
    moments.refine({Centred ? sums.first : 0, sums.second}, params.share);
    if (Centred && !params.cut.partials && !team.any_in_step(!moments.is_exact)) break;
  }

  team.start_leaving();
  const float scale = rsqrtf(moments.variance + params.eps);
  sweeper.sweep([&](Window window) {
    if (problem.sum.data) write_sums(input, window);
    write_results<Terms, 2>(params, slice, window, slice.line(problem.out), problem.out.dtype,
                            [&](int i, const Terms& terms) { return terms.apply(input.get(i), moments.mean, scale); });
  });
  team.leave();
}

// Unpacking f16 takes a few more registers than two blocks could have.
#define TL_NORM_KERNEL(name, dtype, ...)                                                  \
  TL_ROW_KERNEL(dtype == TL_F16 ? 1 : 2) name(const __grid_constant__ tl_norm_params p) { \
    normalise<dtype, __VA_ARGS__>(p);                                                     \
  }

TL_NORM_KERNELS(TL_NORM_KERNEL, )
