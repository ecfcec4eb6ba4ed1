// RMSNorm and LayerNorm in the plain case: a row has no residual, is held whole, and is aligned as its result is, which
// has its dtype. That takes fewer instructions, and leaves registers for more of the weight and the bias at once.
#include "kernels/norm/affine.cuh"
#include "kernels/norm/kernels.cuh"
#include "kernels/norm/moments.cuh"

template <int Dtype, bool Centred>
TL_DEVICE Moments find_moments(const tl_norm_params& params, const Slice<kVectorLength<Dtype>>& slice,
                               const Team& team) {
  constexpr int kLength = kVectorLength<Dtype>;
  Moments moments;
  const auto refine = [&](int round, auto distance) {
    const Sums own = sum_slots(slice, {0, slice.count}, [&](int i, auto clip) {
      const Floats<kLength> x = Planes{1}.floats<Dtype, kLength>(i);
      const Floats<kLength> d = clip(make_floats<kLength>([&](int e) { return distance(x.at[e]); }));
      return Sums{Centred ? d.sum() : 0, dot(d, d)};
    });
    moments.refine(team.reduce(round, own, MergeAllSums()), params.share);
  };
  refine(0, [](float x) { return x; });
  if (Centred && team.any_in_step(!moments.is_exact)) refine(1, [&](float x) { return x - moments.mean; });
  return moments;
}

template <int Dtype, int WeightDtype, bool Centred>
TL_DEVICE void normalise(const tl_norm_params& params) {
  constexpr int kLength = kVectorLength<Dtype>;
  using Terms = Affine<WeightDtype, kLength, Centred>;
  const tl_norm_problem& problem = params.problem;
  const Slice<kLength> slice(problem.rows, params.cut, problem.out, block_from_the_end());
  const Team team(params.cut.lane_shift, params.cut.parts);
  const Planes planes = {1};
  const Window window = {0, slice.count};
  const auto line = [&](const tl_row_operand& operand) { return DenseLine{slice.line(operand).start, 1, true}; };
  prefetch_terms<Terms>(params, slice);
  wait_for_previous_kernel();

  start_loads(slice, line(problem.x), window, planes);
  const DenseLine out = line(problem.out);
  wait_for_loads();
  const Moments moments = find_moments<Dtype, Centred>(params, slice, team);

  team.start_leaving();
  const float scale = rsqrtf(moments.variance + params.eps);
  write_results<Terms, 4>(params, slice, window, out, tl_dtype(Dtype), [&](int i, const Terms& terms) {
    return terms.apply(planes.floats<Dtype, kLength>(i), moments.mean, scale);
  });
  team.leave();
}

#define TL_NORM_KERNEL(name, ...) \
  TL_ROW_KERNEL(2) name(const __grid_constant__ tl_norm_params p) { normalise<__VA_ARGS__>(p); }

TL_NORM_KERNELS(TL_NORM_KERNEL, )
