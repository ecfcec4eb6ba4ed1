// Attention's forward main loop on Hopper. A step's softmax takes a warpgroup about as long as its products, so the two
// warpgroups take turns: one keeps the tensor cores busy while the other works out its weights.
#pragma once

#include "kernels/attention/hopper/block.cuh"

template <class S>
class MainLoop {
 public:
  TL_DEVICE MainLoop(const tl_attention_params& p, Turn<2> turn) : p(p), turn(turn) {}

  TL_DEVICE void run() {
    if (turn.group == 1 && p.schedule.tile_heads << p.schedule.shift <= 64) return sit_out();
    while (any_round()) {
      do {
        if (__any_sync(kAllLanes, softmax.was_too_hopeful())) softmax.raise_tops(scores, p.factor, out.sums), weigh();
      } while (TL_MAPS == 0 && stream.order.is(Order::kInnerNext) && inner_rounds());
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

  TL_DEVICE void multiply(bool has_begun) {
    timeline_span("wait for its turn");
    turn.take();
    timeline_span("multiply");
    queries.multiply(scores, stream.place.slot);
    if (!stream.kLooksAhead && has_begun) control().others[1].wait_until_full(stream.before);
    out.add(stream.before.slot, stream.adds);
  }

  TL_DEVICE void wait_for_scores() {
    softmax.start_step();
    wgmma_wait<1>();
    scores.each(pin_register);
    control().others[0].release(stream.place.slot), stream.leave_own();
  }

  TL_DEVICE void wait_for_sums(bool are_real) {
    wgmma_wait<0>();
    out.sums.each(pin_register);
    control().others[1].release(stream.before.slot, are_real);
  }

  TL_DEVICE void weigh() {
    timeline_span("softmax");
    Accumulators<1, S::kOthers> weights;
    softmax.exponentiate(scores, p.factor, weights);
    out.round(weights);
  }

  // Where the products are shorter than the softmax, the turn is held until they are done. Otherwise the warpgroups
  // fall into step, and want the special functions at the same time. Without the fence ptxas would put off the passing.
  template <bool Capped>
  TL_DEVICE bool inner_round() {
    constexpr bool kHoldsTurn = S::kWidth0 < 128 || Capped;
    multiply(true);
    if constexpr (!kHoldsTurn) turn.pass();
    stream.read_flags();
    const bool has_come = stream.has_next_come();
    wait_for_scores();
    wait_for_sums(true);
    if constexpr (kHoldsTurn) turn.pass(), scheduling_fence(), scores.each(pin_register);
    if constexpr (Capped) cap_scores<S::kDtype, false, S::kOthers>(p, scores.x[0], nullptr);
    weigh();
    return has_come & !softmax.was_too_hopeful();
  }

  // False if this kernel has none for the call's scores.
  TL_DEVICE bool inner_rounds() {
    if (p.scoring == TL_SCORES_PLAIN) return stream.run_inner([&] { return inner_round<false>(); }), true;
    if (S::kDtype != TL_BF16 || p.scoring != TL_SCORES_CAPPED) return false;
    return stream.run_inner([&] { return inner_round<true>(); }), true;
  }

  // With few queries the second warpgroup has no rows, and only hands back its turns and its stages.
  TL_DEVICE void sit_out() {
    do {
      stream.wait_for_next(), stream.move_on(), stream.read_order();
      stream.take_own([](int) {});
      timeline_span("wait for the other rows");
      turn.take(), turn.pass();
      control().others[0].release(stream.place.slot), stream.leave_own(), stream.leave_held();
      if (stream.has_begun()) control().others[1].wait_until_full(stream.before);
      control().others[1].release(stream.before.slot, stream.has_begun());
    } while (is_work(stream.order));
  }

  // False at the end.
  TL_DEVICE bool any_round() {
    const Order& order = stream.order;
    stream.wait_for_next(), stream.move_on(), stream.read_order();
    stream.take_own([&](int slot) { queries.take(slot); });
    multiply(stream.has_begun()), turn.pass(), wait_for_scores(), stream.leave_held(),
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
    order.is(Order::kStarts) ? softmax.give_up_hope() : weigh();
    return true;
  }
};
