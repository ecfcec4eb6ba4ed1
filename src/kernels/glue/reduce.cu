// Reductions, in float64 and in a fixed order. Neighbouring threads read neighbouring elements: a warp shares a row
// that is contiguous, and otherwise each thread has a row of its own.
#include "kernels/glue/thread.cuh"
#include "reference/glue.h"

namespace {

constexpr int LOADS_AT_ONCE = 8;

// Combines elements first, first + stride, ... below `end` of one row.
template <class Load>
TL_DEVICE double accumulate(const tl_reduction& how, int64_t first, int64_t end, int stride, Load load) {
  double total = tl_reduce_identity(how.op);
  const auto take = [&](double x) { total = tl_reduce_combine(how.op, total, how.square ? x * x : x); };
  int64_t i = first;
  for (; i + (LOADS_AT_ONCE - 1) * stride < end; i += LOADS_AT_ONCE * stride) {
    double values[LOADS_AT_ONCE];
#pragma unroll
    for (int j = 0; j < LOADS_AT_ONCE; j++) values[j] = load(i + j * stride);
#pragma unroll
    for (const double value : values) take(value);
  }
  for (; i < end; i += stride) take(load(i));
  return total;
}

// The common dtypes get loops of their own, so that no branch parts one load from the next.
TL_DEVICE double reduce_part(const tl_reduce_problem& problem, int64_t offset, int64_t first, int64_t end, int stride) {
  const tl_walk_operand& x = problem.walk.operands[0];
  const auto over = [&](tl_dtype dtype) {
    const auto load = [&](int64_t i) { return tl_get(x.data, dtype, offset + i * problem.stride); };
    return accumulate(problem.reduction, first, end, stride, load);
  };
  switch (x.dtype) {
    case TL_BF16: return over(TL_BF16);
    case TL_F16: return over(TL_F16);
    case TL_F32: return over(TL_F32);
    default: return over(x.dtype);
  }
}

template <int LANES>
TL_DEVICE void reduce(const tl_reduce_problem& problem) {
  const int64_t task = thread_number() / LANES, part = task / problem.walk.count, first = part * problem.part_length;
  if (part >= problem.parts) return;
  const int lane = threadIdx.x % LANES;
  const tl_offsets at = tl_walk_offsets(&problem.walk, 0, task - part * problem.walk.count);
  double total = reduce_part(problem, at.of[0], first + lane, min(first + problem.part_length, problem.length), LANES);
  for (int apart = LANES / 2; apart > 0; apart /= 2) {
    total = tl_reduce_combine(problem.reduction.op, total, __shfl_down_sync(kAllLanes, total, apart));
  }
  if (problem.reduction.root) total = sqrt(total);
  if (problem.reduction.mean) total /= problem.reduction.count;
  const tl_walk_operand& out = problem.walk.operands[1];
  if (lane == 0) tl_put(out.data, out.dtype, at.of[1] + part * problem.part_stride, total, 0);
}

}  // namespace

TL_GLUE_KERNEL reduce_by_warps(const __grid_constant__ tl_reduce_problem problem) { reduce<32>(problem); }

TL_GLUE_KERNEL reduce_by_threads(const __grid_constant__ tl_reduce_problem problem) { reduce<1>(problem); }
