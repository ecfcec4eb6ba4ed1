// The main loop of attention's gradient on Hopper, for dq and for dk and dv alike. By keys the scores come out
// transposed, so in both cases P and dS go from the accumulators straight into the next product. While one warpgroup
// works them out, the other has the tensor cores.
#pragma once

#include "kernels/attention/hopper/block.cuh"
#include "kernels/attention/hopper/dq_adder.cuh"

template <class S>
class MainLoop {
 public:
  TL_DEVICE MainLoop(const tl_attention_params& p, Turn<2> turn) : p(p), turn(turn) {}

  TL_DEVICE void run() {
    while (any_round()) {
      if (TL_MAPS == 0 && p.scoring == TL_SCORES_PLAIN) {
        while (stream.order.is(Order::kInnerNext)) inner_round();
      }
      if constexpr (S::kAddsDq) {
        const bool finishes = stream.order.is(Order::kFinishes);
        dq.catch_up(p.dq, stream.own.slot, finishes ? 0 : 1), stream.leave_own(), __syncwarp();
      }
    }
  }

 private:
  static constexpr bool kUsesGradients = S::kSums != TL_SUMS_DV, kUsesProbabilities = S::kSums >= TL_SUMS_DV;

  const tl_attention_params& p;
  const Turn<2> turn;
  Stream<S> stream;
  OwnRows<S, 0> first_own;
  OwnRows<S, 1> second_own;
  Accumulators<1, S::kOthers> scores, gradients;
  WeightedSums<S, 0> by_gradients;
  WeightedSums<S, 1> by_probabilities;
  RowStatistics rows;
  DqAdder<S> dq;

  TL_DEVICE void add_sums() {
    if constexpr (kUsesProbabilities) by_probabilities.add(stream.before.slot, stream.adds);
    if constexpr (S::kAddsDq) by_gradients.add(dq.own_slopes(), stream.before.slot, stream.adds);
    if constexpr (kUsesGradients && !S::kAddsDq) by_gradients.add(stream.before.slot, stream.adds);
  }

  // Each wait frees the registers of some weights for the products that are issued next.
  TL_DEVICE void start_scores() {
    if constexpr (kUsesGradients && kUsesProbabilities) wgmma_wait<1>();
    first_own.multiply(scores, stream.place.slot);
    wgmma_wait<1>();
  }

  template <bool Inner>
  TL_DEVICE void multiply() {
    auto& others = control().others;
    const bool has_begun = Inner || stream.has_begun();
    others[1].wait_until_full(stream.place);
    timeline_span("wait for its turn");
    turn.take();
    timeline_span("multiply");
    if constexpr (Inner && S::kAddsDq)
      dq.template add<2>(
          p.dq, stream.own.slot, 1, [&] { add_sums(); }, [&] { start_scores(); });
    if constexpr (!Inner || !S::kAddsDq) add_sums(), start_scores();
    if constexpr (kUsesGradients) second_own.multiply(gradients, stream.place.slot);
    turn.pass();
    release(others[0], stream.before.slot, has_begun);
    if constexpr (S::kByKeys) release(others[1], stream.before.slot, has_begun);
    if (Inner) stream.read_flags();
    wgmma_wait<kUsesGradients>();
    scores.each(pin_register);
    timeline_span("softmax");
  }

  TL_DEVICE void wait_for_gradients() {
    wgmma_wait<0>();
    gradients.each([](float& x) { kUsesGradients ? pin_register(x) : void(x = 0); });
    if constexpr (!S::kByKeys) release(control().others[1], stream.place.slot);
    if constexpr (!S::kAddsDq) stream.leave_own();
  }

  TL_DEVICE auto queries() const {
    if constexpr (S::kByKeys) return S::statistics(stream.place.slot);
    if constexpr (!S::kByKeys) return rows;
  }

  TL_DEVICE void round_weights() {
    if constexpr (kUsesProbabilities) by_probabilities.round(scores);
    if constexpr (S::kAddsDq) dq.pool(gradients, stream.place.slot);
    if constexpr (kUsesGradients && !S::kAddsDq) by_gradients.round(gradients);
  }

  // The probabilities are worked out while the last product runs.
  TL_DEVICE void inner_round() {
    stream.wait_for_step();
    multiply<true>();
    find_probabilities(p.factor, queries(), scores);
    scores.each(pin_register), scheduling_fence();
    wait_for_gradients();
    differentiate_softmax(queries(), scores, gradients, [] {});
    round_weights();
  }

  TL_DEVICE void store(const Strip& done) {
    const auto store_one = [&](auto& sums, int which) {
      sums.each(pin_register);
      store_gradient<1 << S::kDtype>(done, sums, which, S::slab(warp_id()));
    };
    timeline_span("store");
    if constexpr (S::kAddsDq) tma_store_wait<0>();  // for the slab
    if constexpr (kUsesGradients) store_one(by_gradients.sums, 0);
    if constexpr (kUsesProbabilities) store_one(by_probabilities.sums, 1);
  }

  // False at the end.
  TL_DEVICE bool any_round() {
    const Order& order = stream.order;
    stream.wait_for_step(), stream.read_order();
    stream.take_own([&](int slot) {
      if constexpr (!S::kByKeys) rows.load(strip_of(p, order.task));
      first_own.take(slot);
      if constexpr (kUsesGradients) second_own.take(slot);
    });
    multiply<false>(), wait_for_gradients();
    if (!order.is(Order::kEnd)) {
      differentiate_step<S::kDtype>(strip_of(p, order.task), order.step(), queries(), scores, gradients);
    }
    round_weights();
    if (order.is(Order::kStarts) && stream.has_begun()) store(strip_of(p, stream.task_before));
    return !order.is(Order::kEnd);
  }
};
