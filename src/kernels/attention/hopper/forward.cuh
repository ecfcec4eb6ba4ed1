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
        inner_rounds<false>();
      } else if (TL_MAPS == 0 && S::kDtype == TL_BF16 && p.scoring == TL_SCORES_CAPPED) {
        inner_rounds<true>();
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

  TL_DEVICE void weigh(float2 greatest) {
    timeline_span("softmax");
    softmax.weigh(scores, p.factor, greatest, out.sums);
    out.round(scores);
  }

  template <bool Capped>
  TL_DEVICE void inner_round() {
    stream.wait_for_step();
    multiply<true>();
    if constexpr (Capped) cap_scores<S::kDtype, false, S::kOthers>(p, scores.x[0], nullptr);
    const float2 greatest = RunningSoftmax::greatest(scores, p.factor);
    wait_for_sums(true);
    weigh(greatest);
  }

  // A narrow head's exponentials take twice as long as its products, so they must never wait for those. There are
  // registers for two sets of scores: the next step's are multiplied while this one's become weights. After the last
  // step, its own are multiplied again, and dropped. False then.
  template <bool Capped>
  TL_DEVICE bool round_ahead() {
    const RingPlace summed = stream.before;
    control().others[1].wait_until_full(summed);
    out.add(summed.slot, stream.adds);
    timeline_span("softmax");
    Accumulators<1, S::kOthers> weights = scores;
    if constexpr (Capped) cap_scores<S::kDtype, false, S::kOthers>(p, weights.x[0], nullptr);
    bool shrinks = false;
    float shrink[2];
    softmax.keep_up(RunningSoftmax::greatest(weights, p.factor),
                    [&](const float(&by)[2]) { shrinks = true, shrink[0] = by[0], shrink[1] = by[1]; });
    softmax.to_exponents(weights, p.factor);
    weights.each(pin_register);
    const bool more = stream.order.is(Order::kInnerNext);
    if (more) stream.wait_for_step();
    timeline_span("wait for its turn");
    turn.take(), scheduling_fence();
    queries.multiply(scores, stream.place.slot);
    if (more) stream.read_flags();
    timeline_span("softmax");
    weights.each(pin_register);
    softmax.to_weights(weights);
    weights.each(pin_register), scheduling_fence();
    turn.pass();
    wait_for_scores(more);
    out.sums.each(pin_register);
    release(control().others[1], summed.slot);
    if (shrinks) scale_rows(out.sums, shrink);
    out.round(weights);
    return more;
  }

  TL_DEVICE void wait_for_scores(bool are_real) {
    timeline_span("multiply");
    wgmma_wait<0>();
    scores.each(pin_register);
    release(control().others[0], stream.place.slot, are_real);
  }

  template <bool Capped>
  TL_DEVICE void inner_rounds() {
    if constexpr (!S::kHoldsOwn) {
      while (stream.order.is(Order::kInnerNext)) inner_round<Capped>();
    } else if (stream.order.is(Order::kInnerNext)) {
      stream.wait_for_step();
      queries.multiply(scores, stream.place.slot);
      stream.read_flags(), wait_for_scores(true);
      while (round_ahead<Capped>()) continue;
    }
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
    weigh(RunningSoftmax::greatest(scores, p.factor));
    return true;
  }
};
