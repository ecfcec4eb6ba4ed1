// Cross-entropy and its gradient. Going forward a row is read once, and its threads meet once, each with a sum under
// its own maximum. Going backward the row's lse is known, so its slices never meet.
#include "abi/cross_entropy.h"
#include "kernels/rows/mixed.cuh"
#include "kernels/rows/slice.cuh"

template <int Dtype>
struct Logits {
  static constexpr int kLength = kVectorLength<Dtype>;
  const Slice<kLength>& slice;
  const tl_row_operand& operand;
  const Planes planes = {1};

  TL_DEVICE void load(Window window) const {
    start_loads(slice, slice.line(operand), window, planes);
    wait_for_loads();
    pad_ends<Dtype>(slice, window, planes, minus_infinity());
  }

  // exp(logit - base) over slot i.
  TL_DEVICE Floats<kLength> weights(int i, float base) const {
    const Floats<kLength> x = planes.floats<Dtype, kLength>(i);
    return make_floats<kLength>([&](int e) { return MergeOnline{kLog2E}.weight(x.at[e], base); });
  }

  TL_DEVICE Tally tally(Window window) const {
    RunningMax<Dtype> largest;
#pragma unroll 4
    for (int i = 0; i < window.count; i++) largest.add(planes.slot<Packed<Dtype>>(i));
    Tally tally = {fmaxf(largest.value(), kLeastMaximum), 0};
#pragma unroll 2
    for (int i = 0; i < window.count; i++) tally.sum += weights(i, tally.max).sum();
    return tally;
  }
};

template <int Dtype>
TL_DEVICE void cross_entropy_forward(const tl_cross_entropy_params& params) {
  const tl_cross_entropy_problem& problem = params.problem;
  const Slice<kVectorLength<Dtype>> slice(problem.rows, params.cut, problem.logits, block_from_the_end());
  SliceTeam team(params.cut);
  const Logits<Dtype> logits = {slice, problem.logits};
  Sweeper<Logits<Dtype>> sweeper(logits, slice.count, params.cut.capacity);
  const bool writes = slice.lane == 0 && slice.part == 0 && slice.index < problem.rows.count;
  const MergeOnline online = {kLog2E};
  wait_for_previous_kernel();

  const int target = writes ? problem.targets.at[slice.index] : 0;  // on its way while the row loads
  const Tally all = team.settle(0, slice, slice.index, online, Tally(kNoElements), [&] {
    Tally own = kNoElements;
    sweeper.sweep([&](Window window) { own = online.join(own, logits.tally(window)); });
    return own;
  });
  if (team.stops_at(0)) return;

  team.start_leaving();
  if (writes) {
    const int column = tl_target_column(&problem, target);
    const int64_t place = slice.start(problem.logits) + max(column, 0) * problem.logits.column_stride;
    const float logit = read_element(problem.logits.data, Dtype, place), log_sum = logf(all.sum);
    static_cast<float*>(problem.lse.data)[slice.start(problem.lse)] = all.max + log_sum;
    static_cast<float*>(problem.out.data)[slice.start(problem.out)] = column < 0 ? 0 : all.max - logit + log_sum;
  }
  team.leave();
}

template <int Dtype>
TL_DEVICE void cross_entropy_backward(const tl_cross_entropy_params& params) {
  constexpr int kLength = kVectorLength<Dtype>;
  const tl_cross_entropy_problem& problem = params.problem;
  const Slice<kLength> slice(problem.rows, params.cut, problem.out, block_from_the_end());
  const Logits<Dtype> logits = {slice, problem.logits};
  wait_for_previous_kernel();
  if (slice.index >= problem.rows.count) return;

  const int target = problem.targets.at[slice.index];
  const auto of_row = [&](const tl_row_operand& o) { return read_element(o.data, o.dtype, slice.start(o)); };
  const float lse = of_row(problem.lse), dloss = problem.dloss.data ? of_row(problem.dloss) : params.scale;
  const DenseLine out = slice.line(problem.out);
  Sweeper<Logits<Dtype>>(logits, slice.count, params.cut.capacity).sweep([&](Window window) {
    const int column = tl_target_column(&problem, target);
    const uint32_t hot = column - slice.origin;  // its position
#pragma unroll 1
    for (int i = 0; i < window.count; i++) {
      const int position = slice.position(window.first + i);
      Floats<kLength> slope = logits.weights(i, lse);
      if (hot - position < kLength) {
        slope = make_floats<kLength>([&](int e) { return slope.at[e] - (hot == position + e); });
      }
      write_vector(out, problem.out.dtype, position, slice.written,
                   make_floats<kLength>([&](int e) { return column < 0 ? 0 : slope.at[e] * dloss; }));
    }
  });
}

#define TL_CROSS_ENTROPY_KERNEL(body, suffix, dtype) \
  TL_ROW_KERNEL(2) body##_##suffix(const __grid_constant__ tl_cross_entropy_params params) { body<dtype>(params); }

TL_CROSS_ENTROPY_KERNEL(cross_entropy_forward, bf16, TL_BF16)
TL_CROSS_ENTROPY_KERNEL(cross_entropy_forward, f16, TL_F16)
TL_CROSS_ENTROPY_KERNEL(cross_entropy_forward, f32, TL_F32)
TL_CROSS_ENTROPY_KERNEL(cross_entropy_backward, bf16, TL_BF16)
TL_CROSS_ENTROPY_KERNEL(cross_entropy_backward, f16, TL_F16)
TL_CROSS_ENTROPY_KERNEL(cross_entropy_backward, f32, TL_F32)
