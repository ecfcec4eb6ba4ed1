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
        while (stream.order.is(Order::kInnerNext)) stream.run_inner([&] { return inner_round(); });
      }
      if constexpr (S::kAddsDq) {
        const bool finishes = stream.order.is(Order::kFinishes);
        dq.catch_up(p.dq, stream.own.slot, finishes ? 0 : 1), stream.leave_own(), __syncwarp();
      }
    }
  }

 private:
  static constexpr bool kUsesGradients = S::kSums != TL_SUMS_DV, kUsesProbabilities = S::kSums >= TL_SUMS_DV;
  static constexpr bool kHalvesDq = S::kAddsDq && DqAdder<S>::kParts == 2;
  static constexpr int kEarly = S::kOthers == 64 ? 64 : 32;  // the columns whose statistics fit in spare registers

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

  // One fence serves both the slopes and the share.
  template <bool WithDq>
  TL_DEVICE void add_sums() {
    if constexpr (WithDq) dq.multiply(stream.own.slot);
    if constexpr (kUsesProbabilities) by_probabilities.add(stream.before.slot, stream.adds);
    if constexpr (WithDq) dq.find_queries(), wgmma_wait<1>(), dq.template stage<0>();
    if constexpr (S::kAddsDq) dq.publish(), by_gradients.add(dq.own_slopes(), stream.before.slot, stream.adds);
    if constexpr (kUsesGradients && !S::kAddsDq) by_gradients.add(stream.before.slot, stream.adds);
    if constexpr (WithDq) dq.template send<0>(p.dq);
  }

  // Each wait frees some registers for the product that is issued next. The last two still run on return.
  template <bool WithDq>
  TL_DEVICE void multiply(bool has_begun) {
    if constexpr (WithDq) dq.prepare(1);
    timeline_span("wait for its turn");
    turn.take();
    timeline_span("multiply");
    add_sums<WithDq>();
    if constexpr (kUsesGradients && kUsesProbabilities) wgmma_wait<1>();
    first_own.multiply(scores, stream.place.slot);
    wgmma_wait<1>();
    if constexpr (WithDq && kHalvesDq) dq.template stage<1>();
    if constexpr (kUsesGradients) second_own.multiply(gradients, stream.place.slot);
    turn.pass();
    control().others[0].release(stream.before.slot, has_begun);
    if constexpr (S::kByKeys) control().others[1].release(stream.before.slot, has_begun);
  }

  TL_DEVICE void wait_for_scores() {
    wgmma_wait<kUsesGradients>();
    scores.each(pin_register);
    timeline_span("softmax");
  }

  TL_DEVICE void wait_for_gradients() {
    wgmma_wait<0>();
    gradients.each([](float& x) { kUsesGradients ? pin_register(x) : void(x = 0); });
    if constexpr (!S::kByKeys) control().others[1].release(stream.place.slot);
    if constexpr (!S::kAddsDq) stream.leave_own();
  }

  TL_DEVICE auto queries() const {
    if constexpr (S::kByKeys) return S::statistics(stream.place.slot);
    if constexpr (!S::kByKeys) return rows;
  }

  TL_DEVICE void round_weights() {
    if constexpr (kUsesProbabilities) by_probabilities.round(scores);
    if constexpr (S::kAddsDq) dq.pool(gradients);
    if constexpr (kUsesGradients && !S::kAddsDq) by_gradients.round(gradients);
  }

  // The probabilities are worked out while the last product runs.
  TL_DEVICE bool inner_round() {
    multiply<S::kAddsDq>(true);
    stream.read_flags();
    const auto with_lse = queries().template fetch<kEarly>(kLse);
    wait_for_scores();
    find_probabilities(p.factor, with_lse, scores);
    const auto with_deltas = queries().template fetch<kEarly>(kDelta);
    scores.each(pin_register), scheduling_fence();
    const bool has_come = stream.has_next_come();
    wait_for_gradients();
    if constexpr (kHalvesDq) async_proxy_fence(), dq.template send<1>(p.dq);
    differentiate_softmax(with_deltas, scores, gradients, [] {});
    round_weights();
    return has_come;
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
    stream.wait_for_next(), stream.move_on(), stream.read_order();
    stream.take_own([&](int slot) {
      if constexpr (!S::kByKeys) rows.load(strip_of(p, order.task));
      first_own.take(slot);
      if constexpr (kUsesGradients) second_own.take(slot);
    });
    multiply<false>(stream.has_begun()), wait_for_scores(), wait_for_gradients(), stream.leave_held();
    if (!order.is(Order::kEnd)) {
      differentiate_step<S::kDtype>(strip_of(p, order.task), order.step(), queries(), scores, gradients);
    }
    round_weights();
    if (order.is(Order::kStarts) && stream.has_begun()) store(strip_of(p, stream.task_before));
    return !order.is(Order::kEnd);
  }
};
