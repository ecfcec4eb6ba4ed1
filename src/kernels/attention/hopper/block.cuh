// What the forward and the backward kernel have in common: a block's start, and a math warp's place in the stream.
#pragma once

#include "kernels/attention/hopper/loader.cuh"
#include "kernels/attention/hopper/products.cuh"
#include "kernels/attention/hopper/scheduler.cuh"
#include "kernels/attention/result.cuh"
#include "kernels/pipeline/turn.cuh"

// Each round of a main loop multiplies the present step's products, and adds up the sums of the step before, whose
// weights it has worked out meanwhile. The first round's sums and the last round's products are of nothing, and unused.
//
// A lone warp pays some tens of cycles for each branch and each dependent instruction, and a round has only a few
// hundred to spare. So a main loop has its round twice: for any step, and stripped bare for *inner* ones, which are
// most.
template <class S>
struct Stream {
  // With two stages, each comes only just in time, and is waited for only when it is needed.
  static constexpr bool kLooksAhead = S::kStages > 2;

  RingPlace place = {S::kStages - 1, 1}, before;
  RingPlace own = {S::kOwnTiles - 1, 1};
  Order order = {0, 0, kNoTask, Order::kStarts};
  int task_before, adds;  // of the step before: its task, and whether that had started earlier

  TL_DEVICE bool has_begun() const { return task_before != kNoTask; }

  TL_DEVICE void wait_for_next() const {
    timeline_span("wait for a stage");
    control().others[0].wait_until_full(next());
    if (!kForward || (kLooksAhead && order.task != kNoTask)) control().others[1].wait_until_full(next_second());
  }

  // A wait takes some 50 cycles even where the stage is there, but asking well ahead takes none.
  TL_DEVICE bool has_next_come() const {
    return !kLooksAhead || (control().others[0].is_full(next()) & control().others[1].is_full(next_second()));
  }

  TL_DEVICE void move_on() {
    task_before = order.task, adds = !order.is(Order::kStarts);
    before = place, place = next();
  }

  // A reduction tells the compiler that the whole warp takes the branches that follow from an order.
  TL_DEVICE void read_order() {
    order = control().orders[place.slot];
    order.task = in_uniform_register(order.task), order.flags = in_uniform_register(order.flags);
  }

  // All that an inner round needs of it.
  TL_DEVICE void read_flags() { order.flags = control().orders[place.slot].flags; }

  // Runs one inner round or more. A round returns whether the next may follow at once, so its one branch is the loop's.
  template <class Round>
  TL_DEVICE void run_inner(Round round) {
    if (kLooksAhead) wait_for_next();
    bool goes_on;
    do {
      if (!kLooksAhead) wait_for_next();
      move_on();
      goes_on = round();
    } while (__all_sync(kAllLanes, goes_on & order.is(Order::kInnerNext)));
    order.flags = in_uniform_register(order.flags);
  }

  // At a task's start, calls take(slot) with its own rows.
  template <class Take>
  TL_DEVICE void take_own(Take take) {
    if (!starts_task()) return;
    own.advance(S::kOwnTiles);
    control().own.wait_until_full(own);
    take(own.slot);
  }

  // After the first products with rows that are held. Only then are their reads surely done: an arrival can overtake
  // them, and TMA would then write the next task's rows under them.
  TL_DEVICE void leave_held() const {
    if constexpr (S::kHoldsOwn) control().own.release(own.slot, starts_task());
  }

  // After the products.
  TL_DEVICE void leave_own() const {
    if constexpr (!S::kHoldsOwn) control().own.release(own.slot, order.is(Order::kFinishes));
  }

 private:
  static constexpr int kNoTask = S::kTasksKept;
  static constexpr bool kForward = S::kSums == TL_SUMS_OUT;

  TL_DEVICE bool starts_task() const { return (order.flags & (Order::kStarts | Order::kEnd)) == Order::kStarts; }

  TL_DEVICE RingPlace next() const {
    RingPlace later = place;
    return later.advance(S::kStages), later;
  }

  // Going forward a round needs its step's k and the v of the step before; a gradient needs both of its step.
  TL_DEVICE RingPlace next_second() const { return kForward ? place : next(); }
};

TL_DEVICE Strip strip_of(const tl_attention_params& p, int task) { return {p, control().tasks[task], warp_id() * 16}; }

TL_DEVICE void name_roles(int warp) {
  if (warp == 0) timeline_role("math 0");
  if (warp == 4) timeline_role("math 1");
  if (warp == kSchedulerWarp) timeline_role("scheduler");
  if (warp == kLoaderWarp0) timeline_role("loader 0");
  if (warp == kLoaderWarp1) timeline_role("loader 1");
}

template <template <class> class MainLoop, class S>
TL_DEVICE void attention_block(const tl_hopper_attention_params& p) {
  const Timeline timeline;
  const int warp = warp_id();
  name_roles(warp);
  copy_schedule(p.common.schedule);
  if (warp == kSchedulerWarp) init_barriers<S>();
  if (warp == kLoaderWarp0 && lane_id() < 2 + S::kOwnOperands) tma_prefetch_map(p.maps + lane_id());
  __syncthreads();
  if (warp < kMathWarps) {
    grow_registers<232>();
    if (warp >= 4) Turn<2>{true, 1}.pass();
    MainLoop<S>(p.common, {true, warp / 4}).run();
  } else {
    shrink_registers<40>();
    if (warp == kSchedulerWarp) {
      schedule_steps(p, S::kTasksKept);
    } else if (warp != kSpareWarp) {
      load_operands<S>(p, warp == kLoaderWarp1);
    } else if constexpr (S::kByKeys) {
      stage_statistics<S>(p.common);
    }
  }
}

// For a file that has defined a MainLoop.
#define TL_HOPPER_ATTENTION(dtype, name, ...)                           \
  extern "C" __global__ void __launch_bounds__(TL_ATTENTION_THREADS, 1) \
      name(const __grid_constant__ tl_hopper_attention_params params) { \
    attention_block<MainLoop, Shape<dtype, __VA_ARGS__>>(params);       \
  }
