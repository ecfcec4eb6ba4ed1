// The softmax of a strip's rows as their scores arrive. All exponentials are powers of two.
#pragma once

#include "kernels/attention/mask.cuh"
#include "kernels/attention/score.cuh"

constexpr float kLn2 = 0.6931471805599453f;

// Stands for the top of a row that has seen nothing. Unlike -inf, it can be taken from a hidden score.
constexpr float kNoTop = -3.4e38f;

// What turns a row's weighted sum into its result.
struct Normalizer {
  float factor, lse;

  // The row's weights are 2^(score - top), and come to `sum`. `sink` is in powers of e, and may be -inf.
  TL_DEVICE Normalizer(float top, float sum, float sink) {
    const float higher = fmaxf(top, sink * kLog2E), shrink = fast_exp2(top - higher);
    const float total = fmaf(sum, shrink, fast_exp2(sink * kLog2E - higher));
    factor = total == 0.f ? 0.f : shrink * fast_reciprocal(total);
    lse = (higher + __log2f(total)) * kLn2;
  }
};

TL_DEVICE float sink_of(const tl_matrix& sinks, int head) {
  if (!sinks.data) return -kInfinity;
  return load_float(static_cast<const char*>(sinks.data) + (head * sinks.inner << size_shift(sinks.dtype)),
                    sinks.dtype);
}

// Four neighbouring lanes share each row.
template <class F>
TL_DEVICE float over_row(float x, F combine) {
  x = combine(x, __shfl_xor_sync(kAllLanes, x, 1));
  return combine(x, __shfl_xor_sync(kAllLanes, x, 2));
}

template <int N>
TL_DEVICE void scale_rows(Accumulators<1, N>& sums, const float (&factors)[2]) {
#pragma unroll
  for (int i = 0; i < N / 2; i++) sums.x[0][i] *= factors[half_of(i)];
}

// Weights are taken against a top that need only be near a row's greatest score so far. After the first few steps it
// hardly ever has to be raised, so neither the shuffles nor the rescaling happen. A row decides for itself, so its bits
// do not depend on its neighbours.
struct RunningSoftmax {
  float top[2] = {kNoTop, kNoTop};
  float sum[2] = {0.f, 0.f};   // of this lane's weights before the last step
  float last[2] = {0.f, 0.f};  // and in it

  // Turns scores into weights, in place. A top is raised if a score passes it by kLead.
  template <int N, int Width>
  TL_DEVICE void weigh(Accumulators<1, N>& scores, float factor, Accumulators<1, Width>& sums) {
    constexpr float kLead = 6.f;
    const float2 most = greatest(scores, factor);
    const bool passes[] = {most.x > top[0] + kLead, most.y > top[1] + kLead};
    start_step();
    if (__any_sync(kAllLanes, passes[0] || passes[1])) raise(most, passes, sums);
    exponentiate(scores, factor, scores);
  }

  // Looking for the greatest scores is a fifth of that work. A kernel with registers for both scores and weights can
  // skip it, and hope: it starts a step, exponentiates, and if any lane was too hopeful, raises and exponentiates
  // again.
  TL_DEVICE void start_step() { sum[0] += last[0], sum[1] += last[1]; }

  template <int N>
  TL_DEVICE void exponentiate(const Accumulators<1, N>& scores, float factor, Accumulators<1, N>& weights) {
#pragma unroll
    for (int i = 0; i < N / 2; i++) {
      const float weight = weights.x[0][i] = fast_exp2(fmaf(scores.x[0][i], factor, -top[half_of(i)]));
      last[half_of(i)] = i == 2 * half_of(i) ? weight : last[half_of(i)] + weight;
    }
  }

  TL_DEVICE void give_up_hope() { last[0] = last[1] = kInfinity; }
  TL_DEVICE bool was_too_hopeful() const { return fmaxf(last[0], last[1]) > kMostSum; }

  template <int N, int Width>
  TL_DEVICE void raise_tops(const Accumulators<1, N>& scores, float factor, Accumulators<1, Width>& sums) {
    raise(greatest(scores, factor), {last[0] > kMostSum, last[1] > kMostSum}, sums);
  }

  TL_DEVICE float total(int half) const {
    return over_row(sum[half] + last[half], [](float a, float b) { return a + b; });
  }

 private:
  static constexpr float kMostSum = 2048.f;

  // Of this lane's scores, times the factor.
  template <int N>
  static TL_DEVICE float2 greatest(const Accumulators<1, N>& scores, float factor) {
    const float* x = scores.x[0];
    float most[4] = {x[0], x[1], x[2], x[3]};
#pragma unroll
    for (int i = 4; i < N / 2; i++) most[i % 4] = fmaxf(most[i % 4], x[i]);
    return {fmaxf(most[0], most[1]) * factor, fmaxf(most[2], most[3]) * factor};
  }

  // Raises the top of each row for which any lane asks, and shrinks the sums so far to match.
  template <int Width>
  TL_DEVICE void raise(float2 of_lane, const bool (&asks)[2], Accumulators<1, Width>& sums) {
    float shrinks[2];
#pragma unroll
    for (int half = 0; half < 2; half++) {
      const float of_row = over_row(half ? of_lane.y : of_lane.x, [](float a, float b) { return fmaxf(a, b); });
      const bool is_asked = __ballot_sync(kAllLanes, asks[half]) >> lane_id() / 4 * 4 & 15;
      const float raised = is_asked ? fmaxf(of_row, top[half]) : top[half];
      shrinks[half] = fast_exp2(top[half] - raised), top[half] = raised, sum[half] *= shrinks[half];
    }
    scale_rows(sums, shrinks);
  }
};
