// From products to scores: the soft cap, and the score chain. For the gradient, each score's is multiplied by the
// slope.
//
// The interpreter takes a few scores at a time through the whole chain, which keeps it small enough to be in every
// kernel. A kernel that is compiled for a chain with a map holds only that chain's steps, and takes all scores at once.
#pragma once

#include "kernels/attention/strip.cuh"
#include "kernels/chain/activations.cuh"
#include "kernels/chain/selection.cuh"
#include "kernels/fragment/accumulators.cuh"
#include "kernels/fragment/elements.cuh"

// Without this the compiler would merge the cases that reach a run into one, and index the scores in local memory.
TL_DEVICE void keep_in_place(float& x) { asm volatile("" : "+f"(x)::"memory"); }

// Where some of a lane's scores lie among all. A place past an edge, whose score will be dropped, stands for the last
// before it.
struct ScorePlaces {
  const Strip& strip;
  int step_head, first_col;

  TL_DEVICE int64_t row_in(const tl_matrix& m, int half) const {
    const tl_task& task = strip.task;
    const OwnRow own = strip.lane_row(half);
    const int head =
        strip.p.schedule.by_keys ? task.other_head + step_head : min(own.head, task.own_head + task.own_heads - 1);
    return task.sequence.number * m.outer + head * m.inner + min(own.position, task.sequence.own.size - 1) * m.row;
  }

  TL_DEVICE int64_t column_in(const tl_matrix& m, int i) const {
    return min(first_col + column_of(i), strip.task.sequence.other.size - 1) * m.col;
  }
};

// An element's bits, or a position, which is its own offset. Nothing waits for the load until they are used.
TL_DEVICE uint32_t start_reading(const tl_matrix& m, int64_t offset) {
  return load_bits(static_cast<const char*>(m.data) + (offset << size_shift(m.dtype)), m.dtype, m.data, offset);
}

// A map knows what its arguments are, so the compiler reads each element once, however many scores share it.
template <class M, int I = 0>
TL_DEVICE void read_arguments(float* values, const tl_instruction* arguments, const int64_t (*rows)[2],
                              const ScorePlaces& at, int i) {
  if constexpr (I < M::kArguments) {
    constexpr int kDtype = M::kDtypes[I], kVaries = M::kVaries[I];
    const tl_matrix& m = arguments[I].operand;
    const int64_t offset = rows[I][kVaries & 1 ? half_of(i) : 0] + (kVaries & 2 ? at.column_in(m, i) : 0);
    values[I] = kDtype == -1       ? float(arguments[I].a)
                : kDtype == -2     ? float(int(offset))
                : kDtype == TL_F32 ? static_cast<const float*>(m.data)[offset]
                                   : decode(static_cast<const uint16_t*>(m.data)[offset], kDtype);
    read_arguments<M, I + 1>(values, arguments, rows, at, i);
  }
}

template <int Count>
struct ScoreRun {
  Sloped scores[Count];

  // f(x, i) gives a step's value and slope.
  template <class F>
  TL_DEVICE void pass_through(F f) {
#pragma unroll
    for (int i = 0; i < Count; i++) {
      const Sloped next = f(scores[i].value, i);
      scores[i] = {next.value, scores[i].slope * next.slope};
    }
  }

  TL_DEVICE void take_operand(const tl_instruction& step, const ScorePlaces& at) {
    const bool multiplies = step.kind == TL_STEP_MUL;
    const float weight = float(step.a) * (step.weight ? load_float(step.weight, step.weight_dtype) : 1.f);
    if (!multiplies && weight == 0.f) return;
    const tl_matrix& m = step.operand;
    uint32_t bits[Count];
#pragma unroll
    for (int half = 0; half < 2; half++) {
      const int64_t row = at.row_in(m, half);
#pragma unroll
      for (int i = 2 * half; i < Count; i += i % 2 ? 3 : 1) bits[i] = start_reading(m, row + at.column_in(m, i));
    }
    pass_through([&](float x, int i) {
      const float v = m.data ? decode(bits[i], m.dtype) : float(bits[i]);
      return multiplies ? Sloped{x * v, v} : Sloped{fmaf(weight, v, x), 1.f};
    });
  }

  template <class M>
  TL_DEVICE void take_map(const tl_instruction* arguments, const ScorePlaces& at) {
    int64_t rows[M::kArguments + 1][2];
#pragma unroll
    for (int i = 0; i < 2 * M::kArguments; i++) rows[i / 2][i % 2] = at.row_in(arguments[i / 2].operand, i % 2);
    pass_through([&](float x, int i) {
      float values[M::kArguments + 1];
      read_arguments<M>(values, arguments, rows, at, i);
      return M::at(x, values);
    });
  }

  TL_DEVICE void take_step(const tl_instruction& step, const ScorePlaces& at) {
    const int kind = step.kind;
    const float a = float(step.a), b = float(step.b);
    if (kind < TL_ACTIVATIONS) {
      with_constant<TL_STEP_NONE + 1, TL_ACTIVATIONS>(kind, [&](auto k) {
        if constexpr (selected(TL_STEP_KINDS, k.value))
          pass_through([](float x, int) { return activate<decltype(k)::value>(x); });
      });
    } else if (selected(TL_STEP_KINDS, TL_STEP_AFFINE) && kind == TL_STEP_AFFINE) {
      pass_through([=](float x, int) { return Sloped{fmaf(x, a, b), a}; });
    } else if (selected(TL_STEP_KINDS, TL_STEP_CLAMP) && kind == TL_STEP_CLAMP) {
      pass_through([=](float x, int) { return Sloped{min_nan(max_nan(x, a), b), x >= a && x <= b ? 1.f : 0.f}; });
    } else if (kind == TL_STEP_MUL || kind == TL_STEP_ADD) {
      if constexpr (selected(TL_STEP_KINDS, TL_STEP_MUL) || selected(TL_STEP_KINDS, TL_STEP_ADD))
        take_operand(step, at);
    } else if (kind == TL_STEP_MAP) {
      if constexpr (TL_MAPS > 0)
        with_constant<0, TL_MAPS>(step.which, [&](auto which) { take_map<Map<which.value>>(&step + 1, at); });
    }
  }
};

// Going forward there are no gradients, and the compiler drops the slopes.
template <bool Backward, int N>
TL_DEVICE void run_score_chain(const Strip& strip, const Step& step, float* scores, float* gradients) {
  constexpr int kCount = Backward ? (TL_MAPS > 0 ? 8 : 4) : TL_MAPS > 0 ? N / 2 : N > 64 ? 8 : 4;
  constexpr int kRuns = N / 2 / kCount;
  const tl_attention_params& p = strip.p;
  if (__any_sync(kAllLanes, min(strip.task.sequence.own.size, strip.task.sequence.other.size) == 0)) return;
  ScorePlaces at = {strip, step.head, int(step.first + lane_id() % 4 * 2)};
#pragma unroll 1
  for (int index = 0; index < kRuns; index++, at.first_col += 2 * kCount) {
    ScoreRun<kCount> run;
    with_constant<0, kRuns>(index, [&](auto known) {
#pragma unroll
      for (int i = 0; i < kCount; i++)
        run.scores[i] = {scores[known.value * kCount + i] * p.before, 1.f}, keep_in_place(run.scores[i].value);
    });
#pragma unroll 1
    for (int pc = 0; pc < p.score.length; pc++) run.take_step(p.score.steps[pc], at);
    with_constant<0, kRuns>(index, [&](auto known) {
#pragma unroll
      for (int i = 0, j = known.value * kCount; i < kCount; i++, j++) {
        const Sloped score = run.scores[i];
        scores[j] = score.value * kLog2E, keep_in_place(scores[j]);
        if constexpr (Backward) gradients[j] = either(score.value == -kInfinity, 0.f, gradients[j] * score.slope);
      }
    });
  }
}

// bf16 can do with the hardware's tanh, so a capped score costs one more special function than a plain one.
template <int Dtype, bool Backward, int N>
TL_DEVICE void cap_scores(const tl_attention_params& p, float* scores, float* gradients) {
#pragma unroll
  for (int i = 0; i < N / 2; i++) {
    if (Dtype != TL_BF16 && i % 16 == 0) scheduling_fence();  // the accurate one takes temporaries
    const float x = scores[i] * p.before, t = Dtype == TL_BF16 ? coarse_tanh(x) : hyperbolic_tangent(x).value;
    scores[i] = t;
    if constexpr (Backward) gradients[i] *= fmaf(-p.cap_slope * t, t, p.cap_slope);
  }
}

// `CapDtype` is the operands' for a kernel that has a soft cap of its own, and otherwise -1.
template <int CapDtype, bool Backward, int N>
TL_DEVICE void make_scores(const Strip& strip, const Step& step, Accumulators<1, N>& scores,
                           float* gradients = nullptr) {
  if (__builtin_expect(strip.p.scoring == TL_SCORES_PLAIN, 1)) return;
  if constexpr (CapDtype >= 0 && TL_MAPS == 0) {
    if (strip.p.scoring == TL_SCORES_CAPPED) return cap_scores<CapDtype, Backward, N>(strip.p, scores.x[0], gradients);
  }
  run_score_chain<Backward, N>(strip, step, scores.x[0], gradients);
}
