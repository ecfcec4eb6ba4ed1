// What the forward and the backward kernel have in common: a block's start, and a math warp's place in the stream.
#pragma once

#include "kernels/attention/hopper/loader.cuh"
#include "kernels/attention/hopper/products.cuh"
#include "kernels/attention/hopper/scheduler.cuh"
#include "kernels/attention/result.cuh"
#include "kernels/pipeline/turn.cuh"

// Each round of a main loop multiplies the present step's products, and adds up the sums of the step before, whose
// weights it has worked out meanwhile. The first round's sums and the last round's products are of nothing, and unused.
template <class S>
struct Stream {
  RingPlace place, before, own;
  Order order;
  int task_before = -1;  // of the step before, if there was one
  int adds = 0;          // that step was not its task's first

  TL_DEVICE bool has_begun() const { return task_before >= 0; }

  // A shuffle tells the compiler that the whole warp takes the branches that follow from an order.
  TL_DEVICE void wait_for_step() {
    control().others[0].wait_until_full(place);
    order = control().orders[place.slot];
    const uint32_t word = in_uniform_register(order.task << 8 | order.flags);
    order.task = word >> 8, order.flags = word;
  }

  // At a task's start, calls take(slot) with its own rows.
  template <class Take>
  TL_DEVICE void take_own(Take take) {
    if (__builtin_expect((order.flags & (Order::kStarts | Order::kEnd)) != Order::kStarts, 1)) return;
    control().own.wait_until_full(own);
    take(own.slot);
    if constexpr (S::kHoldsOwn) release_own();
  }

  // After the products.
  TL_DEVICE void leave_own() {
    if (!S::kHoldsOwn && order.is(Order::kFinishes)) release_own();
  }

  TL_DEVICE void advance() {
    task_before = order.task, adds = !order.is(Order::kStarts);
    before = place, place.advance(S::kStages);
  }

 private:
  TL_DEVICE void release_own() { release(control().own, own.slot), own.advance(S::kOwnTiles); }
};

TL_DEVICE Strip strip_of(const tl_attention_params& p, int task) { return {p, control().tasks[task], warp_id() * 16}; }

// The math warps run main_loop<S>.
template <class S, class MainLoop>
TL_DEVICE void attention_block(const tl_hopper_attention_params& p, MainLoop main_loop) {
  const int warp = warp_id();
  if (warp == 0) init_barriers<S>();
  if (warp == 1 && lane_id() < 2 + S::kOwnOperands) tma_prefetch_map(p.maps + lane_id());
  __syncthreads();
  if (warp < kMathWarps) {
    grow_registers<232>();
    if (warp >= 4) Turn<2>{true, 1}.pass();
    main_loop(p.common, Turn<2>{true, warp / 4});
  } else {
    shrink_registers<40>();
    if (warp == kSchedulerWarp) {
      schedule_steps(p);
    } else if (warp != kStatisticsWarp) {
      load_operands<S>(p, warp == kLoaderWarp1);
    } else if constexpr (S::kByKeys) {
      stage_statistics<S>(p.common);
    }
  }
}

#define TL_HOPPER_ATTENTION(dtype, name, ...)                                                              \
  extern "C" __global__ void __launch_bounds__(TL_ATTENTION_THREADS, 1)                                    \
      name(const __grid_constant__ tl_hopper_attention_params params) {                                    \
    using S = Shape<dtype, __VA_ARGS__>;                                                                   \
    attention_block<S>(params, [](const tl_attention_params& p, Turn<2> turn) { main_loop<S>(p, turn); }); \
  }
