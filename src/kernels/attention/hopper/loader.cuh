// The loader warps, one for each place of operands, and the warp that fetches what the gradient needs of each query.
// Math warps touch global memory only after a stage has come, so these wait for the previous kernel for them too.
#pragma once

#include "kernels/attention/hopper/control.cuh"

// One panel of `rows` rows from `home` on, of which only so many exist. What lies after a sequence's end may be NaN,
// which a weight of 0 would not stop, so TMA must write zeros there; but it clips only at the end of an axis. So the
// map's axis of rows is as long as the box, which is moved along it until it overhangs. The last two axes add any
// offset to make up for that. It may be negative, and then the address wraps round.
TL_DEVICE void load_rows(const tl_hopper_attention_params& p, int operand, int panel, int rows, int existing,
                         tl_home home, int head, uint32_t to, uint32_t barrier, bool read_once = false) {
  constexpr int kDigit = (1 << TL_OFFSET_BITS) - 1;
  const tl_map_strides& units = p.strides[operand];
  const int missing = rows - tl_clamp(existing, 0, rows);
  const int64_t offset = home.batch * units.batch + int64_t{home.row - missing} * units.row;
  const BoxOrigin at = {64 * panel, missing, units.has_heads ? head : 0, int(offset) & kDigit};
  with_l2_policy(read_once, [&](auto... policy) {
    tma_load_5d(to, &p.maps[operand], at, int(offset >> TL_OFFSET_BITS) & kDigit, barrier, policy...);
  });
}

template <class S>
TL_DEVICE void load_own_tile(const tl_hopper_attention_params& p, int which, const tl_task& task, RingPlace place) {
  const tl_attention_schedule& s = p.common.schedule;
  const tl_span& own = task.sequence.own;
  const int panels = panels_of(which ? S::kWidth1 : S::kWidth0), panel = lane_id();
  const uint32_t full = control().own.full_barrier(place.slot);
  timeline_span("wait for a free stage");
  control().own.wait_until_empty(place);
  timeline_span("load");
  if (panel == 0) barrier_expect(full, panels * (s.tile_heads << s.shift) * kLineBytes);
  __syncwarp();
  if (panel >= panels) return;
  const tl_home home = {task.sequence.batch, own.start + task.first};
  load_rows(p, 2 + which, panel, 1 << s.shift, own.size - task.first, home, task.own_head,
            S::own_tile(which, place.slot) + panel * S::kOwnPanel, full);
}

// A lane takes one panel of one box. There are several boxes where pages are smaller than the tile.
template <class S>
TL_DEVICE void load_other_tile(const tl_hopper_attention_params& p, int which, const Order& order, RingPlace place) {
  const tl_task& task = control().tasks[order.task];
  const int panels = panels_of(which ? S::kWidth1 : S::kWidth0), panel = lane_id() * p.box_rows / S::kOthers;
  const int line = lane_id() * p.box_rows % S::kOthers, existing = task.sequence.other.size - order.first - line;
  const tl_home home = panel < panels && existing > 0
                           ? tl_home_of(&p.common.schedule.sequences, &task.sequence, order.first + line)
                           : tl_home{};
  const uint32_t full = control().others[which].full_barrier(place.slot);
  timeline_span("wait for a free stage");
  control().others[which].wait_until_empty(place);
  timeline_span("load");
  if (lane_id() == 0 && which == 0) control().orders[place.slot] = order;
  if (lane_id() == 0) barrier_expect(full, panels * S::kOtherPanel);
  __syncwarp();
  if (panel >= panels) return;
  const uint32_t to = S::other_tile(which, place.slot) + panel * S::kOtherPanel + line * kLineBytes;
  load_rows(p, which, panel, p.box_rows, existing, home, task.other_head + order.head, to, full,
            S::kSums == TL_SUMS_OUT && p.reads_once);
}

// The end of the stream passes through the rings too.
TL_DEVICE void pass_on_end(int which, const Order& end, RingPlace place) {
  if (lane_id() != 0) return;
  control().others[which].wait_until_empty(place);
  if (which == 0) control().orders[place.slot] = end;
  control().others[which].publish(place.slot);
}

template <class S>
TL_DEVICE void load_operands(const tl_hopper_attention_params& p, int which) {
  RingPlace place, own_place;
  const int depth = kQueueDepth;
  QueueReader<Control> queue = {control(), depth};
  wait_for_previous_kernel();
  for (; queue.wait(); queue.pop(), place.advance(S::kStages)) {
    const Order& order = queue.front();
    const bool loads_own = order.is(Order::kStarts) && which < S::kOwnOperands;
    const bool own_is_free = S::kHoldsOwn || S::kOwnTiles > 1;  // most likely, so it goes first
    if (!own_is_free) load_other_tile<S>(p, which, order, place), __syncwarp();
    if (loads_own) load_own_tile<S>(p, which, control().tasks[order.task], own_place), own_place.advance(S::kOwnTiles);
    if (own_is_free) __syncwarp(), load_other_tile<S>(p, which, order, place);
    timeline_span("wait for a step");
  }
  pass_on_end(which, queue.front(), place);
}

template <class S>
TL_DEVICE void stage_statistics(const tl_attention_params& p) {
  RingPlace place;
  const int depth = kQueueDepth;
  QueueReader<Control> queue = {control(), depth};
  wait_for_previous_kernel();
  for (uint32_t step = 0; queue.wait(); queue.pop(), place.advance(S::kStages), step++) {
    const Order& order = queue.front();
    const auto queries = StepQueries::of(p.schedule.sequences, control().tasks[order.task], order.step());
    float2 numbers[S::kOthers / 32];
#pragma unroll
    for (int i = 0; i < S::kOthers / 32; i++) numbers[i] = queries.statistics(p, 32 * i + lane_id());
    control().others[1].wait_until_empty(place);
    if (S::kAddsDq && lane_id() == 0) control().queries[step % kQueriesKept] = queries;
#pragma unroll
    for (int i = 0; i < S::kOthers / 32; i++) S::statistics(place.slot).stage(32 * i + lane_id(), numbers[i]);
    control().others[1].publish(place.slot);
  }
  control().others[1].wait_until_empty(place), control().others[1].publish(place.slot);  // for the end
}
