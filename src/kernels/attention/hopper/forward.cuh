// Attention's forward main loop on Hopper. A step's exponentials take half as long as its products, so they are hidden
// twice over: a warpgroup works them out while its own P v of the step before is still running, and the two warpgroups
// take turns at the tensor cores.
#pragma once

#include "kernels/attention/hopper/block.cuh"

template <class S>
TL_DEVICE void main_loop(const tl_attention_params& p, Turn<2> turn) {
  auto &keys = control().others[0], &values = control().others[1];
  OwnRows<S, 0> queries;
  Accumulators<1, S::kOthers> scores;
  WeightedSums<S, 1> out;
  RunningSoftmax softmax;
  float factors[2];  // of the task that has finished, whose last sums are yet to be added
  for (Stream<S> stream;; stream.advance()) {
    const Order& order = stream.order;
    stream.wait_for_step();
    stream.take_own([&](int slot) { queries.take(slot); });
    turn.take();
    queries.multiply(scores, stream.place.slot);
    if (stream.has_begun()) values.wait_until_full(stream.before);
    out.add(stream.before.slot, stream.adds);
    turn.pass();

    wgmma_wait<1>();
    scores.each(pin_register);
    release(keys, stream.place.slot), stream.leave_own();
    float shrink[2];
    bool rescales = false;
    if (!order.is(Order::kEnd)) {
      make_scores<S::kDtype, false>(strip_of(p, order.task), order.step(), scores);
      if (__builtin_expect(order.is(Order::kMasked), 0))
        Visible(strip_of(p, order.task), order.step()).keep(scores, -INFINITY);
      rescales = softmax.weigh(scores, p.factor, shrink);
    }

    wgmma_wait<0>();
    out.sums.each(pin_register);
    release(values, stream.before.slot, stream.has_begun());
    out.round(scores);
    if (__builtin_expect(order.is(Order::kStarts), 0)) {
      if (stream.has_begun())
        store_out<1 << S::kDtype>(strip_of(p, stream.task_before), out.sums, factors, S::slab(warp_id()));
      if (order.is(Order::kEnd)) return;
    } else if (rescales) {
      scale_rows(out.sums, shrink);
    }
    if (__builtin_expect(order.is(Order::kFinishes), 0))
      finish_softmax(strip_of(p, order.task), softmax, factors), softmax = {};
  }
}
