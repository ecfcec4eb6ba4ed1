// The softmax of a strip's rows as their scores arrive, and its gradient. All exponentials are powers of two.
#pragma once

#include "kernels/attention/mask.cuh"
#include "kernels/attention/score.cuh"
#include "kernels/fragment/staged_row.cuh"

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
  float sum[2] = {0.f, 0.f};  // of this lane's weights

  // Turns scores into weights, in place. A top is raised if a score passes it by kLead.
  template <int N, int Width>
  TL_DEVICE void weigh(Accumulators<1, N>& scores, float factor, Accumulators<1, Width>& sums) {
    constexpr float kLead = 6.f;
    const float2 most = greatest(scores, factor);
    const bool passes[] = {most.x > top[0] + kLead, most.y > top[1] + kLead};
    if (__any_sync(kAllLanes, passes[0] || passes[1])) raise(most, passes, sums);
    const float2 added = exponentiate(scores, factor);
    sum[0] += added.x, sum[1] += added.y;
  }

  // The same without looking for the greatest scores, which is a fifth of the work. The weights go to take(), and the
  // scores stay. If the weights' sum then shows that a top was too low, it is raised, and they are taken again.
  template <int N, int Width, class Take>
  TL_DEVICE void weigh_hopefully(const Accumulators<1, N>& scores, float factor, bool starts,
                                 Accumulators<1, Width>& sums, Take take) {
    constexpr float kMostSum = 2048.f;
    float2 added = {kInfinity, kInfinity};
#pragma unroll 1
    for (bool raises = starts;; raises = true) {
      if (__builtin_expect(raises, 0)) raise(greatest(scores, factor), {added.x > kMostSum, added.y > kMostSum}, sums);
      Accumulators<1, N> weights = scores;
      added = exponentiate(weights, factor);
      take(weights);
      if (raises || !__any_sync(kAllLanes, fmaxf(added.x, added.y) > kMostSum)) break;
    }
    sum[0] += added.x, sum[1] += added.y;
  }

  TL_DEVICE float total(int half) const {
    return over_row(sum[half], [](float a, float b) { return a + b; });
  }

 private:
  // Of this lane's scores, times the factor.
  template <int N>
  static TL_DEVICE float2 greatest(const Accumulators<1, N>& scores, float factor) {
    const float* x = scores.x[0];
    float most[4] = {x[0], x[1], x[2], x[3]};
#pragma unroll
    for (int i = 4; i < N / 2; i++) most[i % 4] = fmaxf(most[i % 4], x[i]);
    return {fmaxf(most[0], most[1]) * factor, fmaxf(most[2], most[3]) * factor};
  }

  // Gives this lane's sums.
  template <int N>
  TL_DEVICE float2 exponentiate(Accumulators<1, N>& scores, float factor) const {
    float *x = scores.x[0], added[2];
#pragma unroll
    for (int i = 0; i < N / 2; i++) {
      x[i] = fast_exp2(fmaf(x[i], factor, -top[half_of(i)]));
      added[half_of(i)] = i == 2 * half_of(i) ? x[i] : added[half_of(i)] + x[i];
    }
    return {added[0], added[1]};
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

// ---- The gradient. It needs two numbers of each query, whose place depends on which way the scores are turned.

enum Statistic { kLse, kDelta };

// The queries are the rows.
struct RowStatistics {
  float numbers[2][2];

  TL_DEVICE void load(const Strip& strip) {
#pragma unroll
    for (int half = 0; half < 2; half++) {
      const OwnRow own = strip.lane_row(half);
      const int64_t query = own.has_room ? own.number(strip.p.schedule.sequences, strip.task) : 0;
      numbers[kLse][half] = strip.p.lse[query], numbers[kDelta][half] = strip.p.delta[query];
    }
  }

  template <int N, class F>
  TL_DEVICE void combine(Statistic which, Accumulators<1, N>& values, F f) const {
#pragma unroll
    for (int i = 0; i < N / 2; i++) values.x[0][i] = f(values.x[0][i], numbers[which][half_of(i)]);
  }
};

// The queries of a step, when those are the other rows.
struct StepQueries {
  int64_t first;  // its number among all
  int existing;

  static TL_DEVICE StepQueries of(const tl_sequences& all, const tl_task& task, const Step& step) {
    const int64_t head = int64_t(task.sequence.batch) * all.heads + task.other_head + step.head;
    return {head * all.queries + task.sequence.other.start + step.first, task.sequence.other.size - step.first};
  }

  TL_DEVICE float2 statistics(const tl_attention_params& p, int col) const {
    return col < existing ? float2{p.lse[first + col], p.delta[first + col]} : float2{};
  }
};

// The queries are the columns, and each step's numbers wait in shared memory.
template <int N>
struct ColumnStatistics {
  static constexpr int kBytes = 2 * N * sizeof(float);
  uint32_t rows;

  TL_DEVICE void stage(int col, float2 numbers) const {
    store_shared_f32(staged_column(rows, col), numbers.x);
    store_shared_f32(staged_column(rows + kBytes / 2, col), numbers.y);
  }

  template <class F>
  TL_DEVICE void combine(Statistic which, Accumulators<1, N>& values, F f) const {
    combine_row(values, rows + which * kBytes / 2, f);
  }
};

template <int N, class Statistics>
TL_DEVICE void find_probabilities(float factor, const Statistics& queries, Accumulators<1, N>& scores) {
  queries.combine(kLse, scores, [=](float x, float lse) { return fast_exp2(fmaf(x, factor, -lse)); });
}

// The products of dout and v become the gradients of those of q and k, but for the scale. Once midway() has been
// called, `scores` must hold the probabilities.
template <int N, class Statistics, class Midway>
TL_DEVICE void differentiate_softmax(const Statistics& queries, const Accumulators<1, N>& scores,
                                     Accumulators<1, N>& gradients, Midway midway) {
  queries.combine(kDelta, gradients, [](float x, float delta) { return x - delta; });
  midway();
#pragma unroll
  for (int i = 0; i < N / 2; i++) gradients.x[0][i] *= scores.x[0][i];
}

// Both, for any step. What is hidden is zeroed last, so it may have come to anything.
template <int CapDtype, int N, class Statistics>
TL_DEVICE void differentiate_step(const Strip& strip, const Step& step, const Statistics& queries,
                                  Accumulators<1, N>& scores, Accumulators<1, N>& gradients) {
  differentiate_softmax(queries, scores, gradients, [&] {
    make_scores<CapDtype, true>(strip, step, scores, gradients.x[0]);
    find_probabilities(strip.p.factor, queries, scores);
  });
  if (!step.masked) return;
  const Visible visible(strip, step);
  visible.keep(scores, 0.f), visible.keep(gradients, 0.f);
}
