// Softmax forward. A row is read once into shared memory, reduced there, and written once. The exponentials are
// computed twice rather than kept, which leaves 16-bit rows packed and so twice as many of them in flight; the
// special-function units still idle most of the time.
#pragma once

#include "kernels/softmax/team.cuh"
#include "kernels/softmax/window.cuh"

// A maximum starts here and not at -inf, so that elements that are all -inf weigh exp(-inf) and not exp(NaN).
constexpr Tally kNoElements = {-3.4028234663852886e38f, 0};

// Merges tallies whose sums are of 2^(rate (x - max)).
struct MergeOnline {
  float rate;

  // Subtracting first keeps the small differences between large values.
  TL_DEVICE float weight(float x, float max) const { return fast_exp2((x - max) * rate); }
  TL_DEVICE Tally raised(Tally t, float max) const { return {max, t.sum * weight(t.max, max)}; }

  TL_DEVICE Tally join(Tally a, Tally b) const {
    const float max = fmaxf(a.max, b.max);
    return {max, raised(a, max).sum + raised(b, max).sum};
  }
  TL_DEVICE Tally across(Tally t, int lanes) const {
    return MergeSums().across(raised(t, lanes_max(t.max, lanes)), lanes);
  }
};

// The source when the scores are x times a positive scale: the slots hold x as it came.
template <int Dtype, class Row>
struct PlainScores {
  const Row& row;
  const float rate;

  TL_DEVICE PlainScores(const Row& row, float scale) : row(row), rate(scale * kLog2E) {}

  TL_DEVICE void load(Window window) const {
    start_loads<Dtype, 1>(row, row.values(row.problem.x, element_bytes(Dtype)), window);
    wait_for_loads();
    pad_ends<Dtype, 1>(row, window, minus_infinity());
  }

  TL_DEVICE Floats<Row::kLength> get(int i) const { return slot<Dtype, 1>(i).floats(); }

  TL_DEVICE float max(Window window) const {
    RunningMax<Dtype> max;
#pragma unroll 4
    for (int i = 0; i < window.count; i++) max.add(slot<Dtype, 1>(i));
    return max.value();
  }
};

// The source for any scale, bias and masks: x is widened in place to f32 scores, and each term is added once.
template <int Dtype, class Row>
struct SummedScores {
  static constexpr int kLength = Row::kLength, kPlanes = kLength / 4;
  static constexpr float rate = kLog2E;
  const Row& row;
  const float scale;

  TL_DEVICE SummedScores(const Row& row, float scale) : row(row), scale(scale) {}

  TL_DEVICE void load(Window window) const {
    start_loads<Dtype, kPlanes>(row, row.values(row.problem.x, element_bytes(Dtype)), window);
    wait_for_loads();
#pragma unroll 1
    for (int i = 0; i < window.count; i++) {
      const Floats<kLength> x = slot<Dtype, kPlanes>(i).floats();
      const auto scaled = make_floats<kLength>([&](int e) { return scale * x.at[e]; });
      const int position = row.position(window.first + i);
      put(i, row.read.holds(position, kLength) ? scaled : padded(row, position, scaled, minus_infinity()));
    }
#pragma unroll 1
    for (int t = 0; t < row.problem.term_count; t++) add(row.problem.terms[t], window);
  }

  TL_DEVICE void add(const tl_softmax_operand& term, Window window) const {
    const typename Row::Line line = row.term(term, element_bytes(term.dtype));
    const Span wanted = window.touching(row, row.read);
#pragma unroll 1
    for (int i = wanted.begin; i < wanted.end; i++) {
      const int position = row.position(window.first + i);
      const Floats<kLength> given = read_vector<kLength>(line, term.dtype, position, row.read), x = get(i);
      put(i, make_floats<kLength>([&](int e) {
            return x.at[e] + (!term.keeps ? given.at[e] : given.at[e] == 0 ? minus_infinity() : 0);
          }));
    }
  }

  TL_DEVICE void put(int i, const Floats<kLength>& x) const {
#pragma unroll
    for (int plane = 0; plane < kPlanes; plane++) {
      slot<TL_F32, kPlanes>(i, plane) =
          Packed<TL_F32>::from(make_floats<4>([&](int e) { return x.at[4 * plane + e]; }));
    }
  }

  TL_DEVICE Floats<kLength> get(int i) const {
    const Floats<4> front = slot<TL_F32, kPlanes>(i).floats(), back = slot<TL_F32, kPlanes>(i, kPlanes - 1).floats();
    return make_floats<kLength>([&](int e) { return e < 4 ? front.at[e] : back.at[e % 4]; });
  }

  TL_DEVICE float max(Window window) const {
    RunningMax<TL_F32> max;
#pragma unroll 4
    for (int i = 0; i < window.count * kPlanes; i++) max.add(slot<TL_F32, 1>(i));
    return max.value();
  }
};

template <class Scores>
TL_DEVICE auto weights(const Scores& scores, int i, float max) {
  const auto x = scores.get(i);
  const MergeOnline merge = {scores.rate};
  return make_floats<sizeof x / sizeof(float)>([&](int e) { return merge.weight(x.at[e], max); });
}

// Two-pass agrees on the maximum and then on the sum. Online lets each thread use its own maximum, and meets once.
template <class Scores>
TL_DEVICE Tally tally_slice(const Scores& scores, Sweeper<Scores>& sweeper, const Team& team, bool two_pass) {
  const MergeOnline online = {scores.rate};
  Tally tally = kNoElements;
  if (two_pass) {
    sweeper.sweep([&](Window window) { tally.max = fmaxf(tally.max, scores.max(window)); });
    tally = team.reduce(0, tally, MergeMaxima());
  }
  sweeper.sweep([&](Window window) {
    if (!two_pass) tally = online.raised(tally, fmaxf(tally.max, scores.max(window)));
    float sum = 0;
#pragma unroll 2
    for (int i = 0; i < window.count; i++) sum += weights(scores, i, tally.max).sum();
    tally.sum += sum;
  });
  return two_pass ? team.reduce(1, tally, MergeSums()) : team.reduce(0, tally, online);
}

template <class Row, class Scores>
TL_DEVICE void softmax_forward(const tl_softmax_params& params) {
  const tl_softmax_plan& plan = params.plan;
  const Row row(params);
  const Team team(row.lane_shift, cluster_of(plan));
  const Scores scores(row, params.scale);
  Sweeper<Scores> sweeper(scores, row.count, plan.capacity);
  wait_for_previous_kernel();

  const Tally tally = params.phase == TL_SOFTMAX_FINISH
                          ? collect_partials(row, plan, team, kNoElements, MergeOnline{scores.rate})
                          : tally_slice(scores, sweeper, team, plan.two_pass);
  if (params.phase == TL_SOFTMAX_REDUCE) return leave_partial(row, plan, tally);

  const float share = tally.sum == 0 && params.problem.zero_if_empty ? 0 : fast_reciprocal(tally.sum);
  write_row(row, sweeper, [&](int i) {
    const auto weight = weights(scores, i, tally.max);
    return make_floats<Row::kLength>([&](int e) { return weight.at[e] * share; });
  });
}
