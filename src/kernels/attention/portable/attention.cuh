// Attention and its gradient for sm_80 and later. A block takes one task, and its four warps both load and multiply.
// The card holds two or more blocks at once, so that one's softmax overlaps another's products.
#pragma once

#include "kernels/attention/portable/plain_floats.cuh"
#include "kernels/attention/portable/tensor_cores.cuh"
#include "kernels/attention/result.cuh"
#include "kernels/attention/softmax_gradient.cuh"
#include "kernels/timeline.cuh"

// A task's steps. The first warp finds each, in shared memory, since the accumulators leave no registers for that.
struct Steps {
  Walk walks[32];
  Step found[2];  // take turns
  bool exist[2];

  TL_DEVICE void start(const tl_attention_params& p, const tl_task& task) {
    if (warp_id() == 0) walks[lane_id()].start(p.schedule, task);
  }

  // A barrier must follow.
  TL_DEVICE void find(const tl_attention_params& p, const tl_task& task, int turn) {
    if (warp_id() != 0) return;
    Walk walk = walks[lane_id()];
    Step step;
    const bool exists = walk.next(p.schedule, task, step);
    walks[lane_id()] = walk;
    if (lane_id() == 0) found[turn] = step, exist[turn] = exists;
  }
};

template <class Math>
TL_DEVICE void wait_to_load(const Math& math) {
  timeline_span("wait for a stage");
  math.wait();
  timeline_span("load");
}

// Keys and values take turns: each is loaded while the other is multiplied.
template <int Width, int Others, int Strips, class Math>
TL_DEVICE void attend(const tl_attention_params& p, const tl_task& task, Steps& steps, const Math& math) {
  const auto strip = [&](int i) { return Strip{p, task, (warp_id() * Strips + i) * 16}; };
  Accumulators<1, Width> out[Strips] = {};
  Accumulators<1, Others> scores[Strips];
  RunningSoftmax softmax[Strips];
  math.load_own(0);
  if (steps.exist[0]) math.load_other(0, steps.found[0]);
  for (int turn = 0; wait_to_load(math), steps.exist[turn]; turn = 1 - turn) {
    const Step& step = steps.found[turn];
    math.load_other(1, step), steps.find(p, task, 1 - turn);
    timeline_span("multiply");
    math.multiply(scores, 0, step);
    wait_to_load(math);
    if (steps.exist[1 - turn]) math.load_other(0, steps.found[1 - turn]);
    timeline_span("softmax");
#pragma unroll
    for (int i = 0; i < Strips; i++) {
      make_scores<-1, false>(strip(i), step, scores[i]);
      if (step.masked) Visible(strip(i), step).keep(scores[i], -kInfinity);
      softmax[i].weigh(scores[i], p.factor, out[i]);
    }
    timeline_span("multiply");
    math.add(out, scores, 1, step);
  }
  timeline_span("store");
#pragma unroll
  for (int i = 0; i < Strips; i++) {
    float factors[2];
    finish_softmax(strip(i), softmax[i], factors);
    store_out<Math::kDtypes>(strip(i), out[i], factors, math.slab());
  }
}

// Each query's lse and delta, whichever way the scores are turned.
template <int Others>
struct EitherStatistics {
  bool by_keys;
  ColumnStatistics<Others> columns;
  RowStatistics rows;

  TL_DEVICE auto fetch(Statistic which) const {
    return [this, which](auto& values, auto f) {
      by_keys ? columns.fetch(which)(values, f) : rows.fetch(which)(values, f);
    };
  }
};

// A launch sums one of dq, dk and dv.
template <int Width, int Others, class Math>
TL_DEVICE void differentiate(const tl_attention_params& p, const tl_task& task, Steps& steps, const Math& math) {
  __shared__ __align__(16) char staged[ColumnStatistics<Others>::kBytes];
  const Strip strip = {p, task, warp_id() * 16};
  const int which = p.sums == TL_SUMS_DV;
  EitherStatistics<Others> queries = {p.schedule.by_keys, {shared_address(staged)}};
  Accumulators<1, Width> sums[1] = {};
  Accumulators<1, Others> scores[1], gradients[1] = {};
  if (!queries.by_keys) queries.rows.load(strip);
  math.load_own(0), math.load_own(1);
  for (int turn = 0; wait_to_load(math), steps.exist[turn]; turn = 1 - turn) {
    const Step& step = steps.found[turn];
    math.load_other(0, step), math.load_other(1, step), steps.find(p, task, 1 - turn);
    if (queries.by_keys && threadIdx.x < Others) {
      queries.columns.stage(threadIdx.x, StepQueries::of(p.schedule.sequences, task, step).statistics(p, threadIdx.x));
    }
    wait_to_load(math);
    timeline_span("multiply");
    math.multiply(scores, 0, step);
    if (which == 0) math.multiply(gradients, 1, step);
    timeline_span("softmax");
    differentiate_step<-1>(strip, step, queries, scores[0], gradients[0]);
    if (which == 1) gradients[0] = scores[0];
    timeline_span("multiply");
    math.add(sums, gradients, which, step);
  }
  timeline_span("store");
  store_gradient<Math::kDtypes>(strip, sums[0], which, math.slab());
}

template <bool Backward, bool F32, int Width, int Others, int Strips>
TL_DEVICE void portable_attention(const tl_portable_attention_params& p) {
  extern __shared__ __align__(1024) char tiles[];
  __shared__ tl_task task;
  __shared__ Steps steps;
  const Timeline timeline;
  if (threadIdx.x == 0) timeline_role("math");
  wait_for_previous_kernel();
  if (!__syncthreads_or(threadIdx.x == 0 && tl_task_at(&p.common.schedule, blockIdx.x, &task))) return;
  steps.start(p.common, task), steps.find(p.common, task, 0);
  __syncthreads();
  const auto math = [&] {
    if constexpr (F32) return PlainFloats<Width, Others>{p, task};
    if constexpr (!F32) return TensorCores<1 + Backward, Width, Others, Strips>{p, task, shared_address(tiles)};
  }();
  if constexpr (Backward) differentiate<Width, Others>(p.common, task, steps, math);
  if constexpr (!Backward) attend<Width, Others, Strips>(p.common, task, steps, math);
}

#define TL_PORTABLE_ATTENTION(name, ...)                                         \
  extern "C" __global__ void __launch_bounds__(TL_PORTABLE_ATTENTION_THREADS, 2) \
      name(const __grid_constant__ tl_portable_attention_params params) {        \
    portable_attention<__VA_ARGS__>(params);                                     \
  }
