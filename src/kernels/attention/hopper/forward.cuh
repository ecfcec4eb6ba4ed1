// Attention's forward main loop on Hopper. A step's softmax takes a warpgroup about as long as its products, so the two
// warpgroups take turns: one keeps the tensor cores busy while the other works out its weights.
#pragma once

#include "kernels/attention/hopper/block.cuh"

template <class S>
class MainLoop {
 public:
  TL_DEVICE MainLoop(const tl_attention_params& p, Turn<2> turn) : p(p), turn(turn) {}

  TL_DEVICE void run() {
    while (any_round()) {
      if (TL_MAPS == 0 && p.scoring == TL_SCORES_PLAIN) {
        while (stream.order.is(Order::kInnerNext)) inner_round<false>();
      } else if (TL_MAPS == 0 && S::kDtype == TL_BF16 && p.scoring == TL_SCORES_CAPPED) {
        while (stream.order.is(Order::kInnerNext)) inner_round<true>();
      }
      if (stream.order.is(Order::kFinishes))
        finish_softmax(strip_of(p, stream.order.task), softmax, factors), softmax = {};
    }
  }

 private:
  const tl_attention_params& p;
  const Turn<2> turn;
  Stream<S> stream;
  OwnRows<S, 0> queries;
  Accumulators<1, S::kOthers> scores;
  WeightedSums<S, 1> out;
  RunningSoftmax softmax;
  float factors[2];  // of the task that has finished, whose last sums are yet to be added

  // Returns with the scores, while the last of P v still runs.
  template <bool Inner>
  TL_DEVICE void multiply() {
    timeline_span("wait for its turn");
    turn.take();
    timeline_span("multiply");
    queries.multiply(scores, stream.place.slot);
    if (Inner || stream.has_begun()) control().others[1].wait_until_full(stream.before);
    if (Inner) stream.read_flags();
    out.add(stream.before.slot, stream.adds);
    turn.pass();
    wgmma_wait<1>();
    scores.each(pin_register);
    release(control().others[0], stream.place.slot), stream.leave_own();
  }

  TL_DEVICE void wait_for_sums(bool are_real) {
    wgmma_wait<0>();
    out.sums.each(pin_register);
    release(control().others[1], stream.before.slot, are_real);
  }

  TL_DEVICE void weigh(bool starts) {
    timeline_span("softmax");
    softmax.weigh_hopefully(scores, p.factor, starts, out.sums, [&](const auto& weights) { out.round(weights); });
  }

  template <bool Capped>
  TL_DEVICE void inner_round() {
    stream.wait_for_step();
    multiply<true>();
    if constexpr (Capped) {
      cap_scores<S::kDtype, false, S::kOthers>(p, scores.x[0], nullptr);
      scores.each(pin_register), scheduling_fence();  // or ptxas would wait for the sums first
    }
    wait_for_sums(true);
    weigh(false);
  }

  // False at the end.
  TL_DEVICE bool any_round() {
    const Order& order = stream.order;
    stream.wait_for_step(), stream.read_order();
    stream.take_own([&](int slot) { queries.take(slot); });
    multiply<false>();
    wait_for_sums(stream.has_begun());
    if (order.is(Order::kStarts) && stream.has_begun()) {
      timeline_span("store");
      store_out<1 << S::kDtype>(strip_of(p, stream.task_before), out.sums, factors, S::slab(warp_id()));
    }
    if (order.is(Order::kEnd)) return false;
    const Strip strip = strip_of(p, order.task);
    timeline_span("chain");
    make_scores<S::kDtype, false>(strip, order.step(), scores);
    if (order.is(Order::kMasked)) Visible(strip, order.step()).keep(scores, -kInfinity);
    weigh(order.is(Order::kStarts));
    return true;
  }
};
