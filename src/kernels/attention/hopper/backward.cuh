// The main loop of attention's gradient on Hopper, for dq and for dk and dv alike. By keys the scores come out
// transposed, so in both cases P and dS go from the accumulators straight into the next product. While one warpgroup
// works them out, the other has the tensor cores.
#pragma once

#include "kernels/attention/hopper/block.cuh"

template <class S>
TL_DEVICE void main_loop(const tl_attention_params& p, Turn<2> turn) {
  constexpr bool kSumsFirst = S::kSums != TL_SUMS_DV, kSumsSecond = S::kSums >= TL_SUMS_DV;
  auto& others = control().others;
  OwnRows<S, 0> first_own;
  OwnRows<S, 1> second_own;
  Accumulators<1, S::kOthers> scores, gradients;
  WeightedSums<S, 0> by_gradients;
  WeightedSums<S, 1> by_probabilities;
  RowStatistics rows;
  for (Stream<S> stream;; stream.advance()) {
    const Order& order = stream.order;
    stream.wait_for_step();
    stream.take_own([&](int slot) {
      if constexpr (!S::kByKeys) rows.load(strip_of(p, order.task));
      first_own.take(slot);
      if constexpr (kSumsFirst) second_own.take(slot);
    });

    // Each wait frees the registers of some weights for the products that are issued next.
    turn.take();
    if constexpr (kSumsSecond) by_probabilities.add(stream.before.slot, stream.adds);
    if constexpr (kSumsFirst) by_gradients.add(stream.before.slot, stream.adds);
    if constexpr (kSumsFirst && kSumsSecond) wgmma_wait<1>();
    first_own.multiply(scores, stream.place.slot);
    wgmma_wait<1>();
    release(others[0], stream.before.slot, stream.has_begun());
    if constexpr (S::kByKeys) release(others[1], stream.before.slot, stream.has_begun());
    others[1].wait_until_full(stream.place);
    if constexpr (kSumsFirst) second_own.multiply(gradients, stream.place.slot);
    turn.pass();

    wgmma_wait<0>();
    scores.each(pin_register);
    gradients.each([](float& x) { kSumsFirst ? pin_register(x) : void(x = 0); });
    if constexpr (!S::kByKeys) release(others[1], stream.place.slot);
    stream.leave_own();
    if (!order.is(Order::kEnd)) {
      const Strip strip = strip_of(p, order.task);
      if constexpr (S::kByKeys)
        differentiate_softmax<S::kDtype>(strip, order.step(), S::statistics(stream.place.slot), scores, gradients);
      if constexpr (!S::kByKeys) differentiate_softmax<S::kDtype>(strip, order.step(), rows, scores, gradients);
    }
    if constexpr (kSumsFirst) by_gradients.round(gradients), by_gradients.sums.each(pin_register);
    if constexpr (kSumsSecond) by_probabilities.round(scores), by_probabilities.sums.each(pin_register);

    if (__builtin_expect(order.is(Order::kStarts) && stream.has_begun(), 0)) {
      const Strip done = strip_of(p, stream.task_before);
      if constexpr (kSumsFirst) store_gradient<1 << S::kDtype>(done, by_gradients.sums, 0, S::slab(warp_id()));
      if constexpr (kSumsSecond) store_gradient<1 << S::kDtype>(done, by_probabilities.sums, 1, S::slab(warp_id()));
    }
    if (order.is(Order::kEnd)) return;
  }
}
