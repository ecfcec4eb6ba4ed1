// The gradient of a strip's softmax. It needs two numbers of each query, whose place depends on which way the scores
// are turned.
#pragma once

#include "kernels/attention/softmax.cuh"
#include "kernels/fragment/staged_row.cuh"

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

  // Gives a function of (values, f) that sets each value to f(value, its query's number).
  template <int Early = 0>
  TL_DEVICE auto fetch(Statistic which) const {
    return [this, which](auto& values, auto f) {
#pragma unroll
      for (int i = 0; i < values.kCols / 2; i++) values.x[0][i] = f(values.x[0][i], numbers[which][half_of(i)]);
    };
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

  // The loads for the first `Early` columns start at once. Beside wgmmas, which go first, one takes 100 cycles or more.
  template <int Early = 0>
  TL_DEVICE auto fetch(Statistic which) const {
    const uint32_t row = rows + which * kBytes / 2, lane = lane_id();
    float4 early[Early / 16 + 1];
#pragma unroll
    for (int j = 0; j < Early / 16; j++) early[j] = staged_columns(row, j, lane);
    return [=](auto& values, auto f) {
#pragma unroll
      for (int j = 0; j < N / 16; j++) {
        const float4 numbers = j < Early / 16 ? early[j] : staged_columns(row, j, lane);
#pragma unroll
        for (int i = 8 * j; i < 8 * j + 8; i++) values.x[0][i] = f(values.x[0][i], of_value(numbers, i));
      }
    };
  }
};

template <int N, class Fetched>
TL_DEVICE void find_probabilities(float factor, const Fetched& with_lse, Accumulators<1, N>& scores) {
  with_lse(scores, [=](float x, float lse) { return fast_exp2(fmaf(x, factor, -lse)); });
}

// The products of dout and v become the gradients of those of q and k, but for the scale. Once midway() has been
// called, `scores` must hold the probabilities.
template <int N, class Fetched, class Midway>
TL_DEVICE void differentiate_softmax(const Fetched& with_deltas, const Accumulators<1, N>& scores,
                                     Accumulators<1, N>& gradients, Midway midway) {
  with_deltas(gradients, [](float x, float delta) { return x - delta; });
  midway();
#pragma unroll
  for (int i = 0; i < N / 2; i++) gradients.x[0][i] *= scores.x[0][i];
}

// Both, for any step. What is hidden is zeroed last, so it may have come to anything.
template <int CapDtype, int N, class Statistics>
TL_DEVICE void differentiate_step(const Strip& strip, const Step& step, const Statistics& queries,
                                  Accumulators<1, N>& scores, Accumulators<1, N>& gradients) {
  differentiate_softmax(queries.fetch(kDelta), scores, gradients, [&] {
    make_scores<CapDtype, true>(strip, step, scores, gradients.x[0]);
    find_probabilities(strip.p.factor, queries.fetch(kLse), scores);
  });
  if (!step.masked) return;
  const Visible visible(strip, step);
  visible.keep(scores, 0.f), visible.keep(gradients, 0.f);
}
