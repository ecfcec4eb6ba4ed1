// The chain interpreter. It branches once a step, and each step then runs over all of a warp's accumulators in place,
// so interpreting costs almost nothing and no chain needs compiling. Warps never wait for each other here.
#pragma once

#include "kernels/chain/activations.cuh"
#include "kernels/chain/dact.cuh"
#include "kernels/chain/map.cuh"
#include "kernels/chain/operands.cuh"
#include "kernels/chain/reduce.cuh"
#include "kernels/chain/store.cuh"

// A lane holds both columns of a gate's pair. The result replaces the even one.
template <int Kind, class Acc>
TL_DEVICE void apply_function(Acc& acc) {
  acc.each_pair([](float& left, float& right) {
    left = activate<Kind>(left).value;
    if (tl_is_gate(Kind)) {
      left *= gate_factor<Kind>(right);
    } else {
      right = activate<Kind>(right).value;
    }
  });
}

template <class Acc>
TL_DEVICE void limit_pairs(Acc& acc, float limit) {
  acc.each_pair([=](float& gate, float& up) { gate = min_nan(gate, limit), up = min_nan(max_nan(up, -limit), limit); });
}

// Moves a gate's results into the left half of each strip, in the usual layout, so that later steps see just a
// narrower patch. Of each new fragment's row, lane q of a quad holds columns q and 4 + q, and wants 2 q and 2 q + 1.
template <class Acc>
TL_DEVICE void close_ranks(Acc& acc) {
  const uint32_t lane = lane_id();
  const bool odd = lane % 2, right = lane / 2 % 2;
  const int source = lane / 4 * 4 + 2 * odd + right;
#pragma unroll
  for (int strip = 0; strip < Acc::kStrips; strip++) {
    float* x = acc.x[strip];
#pragma unroll
    for (int i = 0; i < Acc::kCols / 4; i += 2) {
      const float low = x[i / 4 * 8 + i % 4], high = x[i / 4 * 8 + i % 4 + 4];
      const float first = __shfl_sync(kAllLanes, odd ? high : low, source);
      const float second = __shfl_sync(kAllLanes, odd ? low : high, source ^ 1);
      x[i] = right ? second : first, x[i + 1] = right ? first : second;
    }
  }
}

// The steps that pass through the slabs.
template <class Acc, class Placement>
TL_DEVICE void run_slab_step(Acc& acc, const Patch<Placement>& patch, const tl_instruction& step, int kind) {
  if (kind <= TL_STEP_ADD) {
    apply_operand(acc, patch, step);
  } else if (kind == TL_STEP_MAP) {
    if constexpr (TL_MAPS > 0) {
      with_constant<0, TL_MAPS>(step.which, [&](auto which) { apply_map<Map<which.value>>(acc, patch, &step + 1); });
    }
  } else if (__builtin_expect(kind == TL_STEP_REDUCE, 0)) {
    if constexpr (selected(TL_STEP_KINDS, TL_STEP_REDUCE)) reduce(acc, patch, step);
  } else if (!TL_ONLY_SENDS && kind != TL_STEP_ARGUMENT) {
    store(acc, patch, step.operand, kind == TL_STEP_SEND && patch.placement.symmetric());
  }
}

// The steps that need no memory but their own numbers.
template <int Kind, class Acc>
TL_DEVICE void run_arithmetic_step(Acc& acc, const tl_instruction& step) {
  if constexpr (Kind == TL_STEP_AFFINE) {
    acc.each([f = Affine{float(step.a), float(step.b)}](float& x) { x = f(x); });
  } else if constexpr (Kind == TL_STEP_CLAMP) {
    acc.each([low = float(step.a), high = float(step.b)](float& x) { x = min_nan(max_nan(x, low), high); });
  } else if constexpr (Kind == TL_STEP_COARSE_GELU) {
    if (step.which != TL_HALVED) acc.each([](float& x) { x *= 0.5f; });
    acc.each([](float& x) { x = coarse_gelu(held_below(x)); });
  } else {
    if (Kind == TL_STEP_SWIGLU_OAI && isfinite(step.a)) limit_pairs(acc, float(step.a));
    apply_function<Kind>(acc);
  }
}

// Unrolled over wide accumulators, the long functions would be a fifth of the build. So a kernel that holds every step
// has those that models use least in a loop over runs, at two more moves a value.
template <class Acc>
constexpr uint64_t kKindsByRuns =
    TL_STEP_KINDS != ~0ull || Acc::kStrips* Acc::kCols < 128
        ? 0
        : 1 << TL_STEP_GELU_TANH | 1 << TL_STEP_GELU_ERF | 1 << TL_STEP_SIGMOID | 1 << TL_STEP_TANH | 1 << TL_STEP_EXP |
              1 << TL_STEP_SWIGLU_OAI | 1 << TL_STEP_GEGLU | 1 << TL_STEP_GLU;

template <class Acc>
TL_DEVICE void apply_by_runs(Acc& acc, const tl_instruction& step) {
#pragma unroll 1
  for (int i = 0; i < Acc::kStrips * Acc::kCols / kRunCols; i++) {
    Accumulators<1, kRunCols> run;
    take_run(acc, i, run.x[0]);
    with_constant<0, TL_FUNCTIONS>(step.kind, [&](auto k) {
      if constexpr (selected(kKindsByRuns<Acc>, k.value)) run_arithmetic_step<k.value>(run, step);
      if constexpr (!selected(kKindsByRuns<Acc>, k.value)) __builtin_unreachable();
    });
    put_run(acc, i, run.x[0]);
  }
}

// Calls f(Constant<kind>) for a kind that needs no slab. Each taken branch misses the instruction cache, so this is a
// switch, of which nvcc's --jump-table-density makes one jump.
template <class F>
TL_DEVICE void with_kind(int kind, F f) {
#define TL_CASE(constant, ...) \
  case constant: return f(Constant<constant>());
  static_assert(TL_STEP_STAGED_ADD == TL_FUNCTIONS + 4, "each kind up to that one needs a case");
  switch (kind) {
    TL_FUNCTION_TABLE(TL_CASE)
    TL_CASE(TL_STEP_COARSE_GELU)
    TL_CASE(TL_STEP_AFFINE)
    TL_CASE(TL_STEP_CLAMP)
    TL_CASE(TL_STEP_STAGED_MUL)
    TL_CASE(TL_STEP_STAGED_ADD)
  }
#undef TL_CASE
  __builtin_unreachable();
}

// A kernel may have steps of its own, and copies in flight from its slabs. This stands for having neither.
struct NoSteps {
  template <class Acc>
  static constexpr bool kQuantizes = false;

  TL_DEVICE void reclaim_slabs() const {}

  template <class Acc>
  TL_DEVICE void apply_staged(Acc&, const tl_instruction&, bool) const {}

  template <class Acc, class Placement>
  TL_DEVICE bool will_send(const Patch<Placement>&, const tl_instruction&) const {
    return false;
  }
};

// Called by a whole warp, for a patch that is not empty. The patch needs one slab, or two for a step that adds or
// multiplies by a matrix, three for TL_STEP_DACT, and one for each tensor that a map takes. True if a TL_STEP_SEND is
// left for the caller.
template <class Acc, class Placement, class Own = NoSteps>
TL_DEVICE bool run_chain(const tl_program& chain, Acc& acc, Patch<Placement> patch, Own own = {}) {
#pragma unroll 1
  for (int pc = 0; pc < chain.length; pc++) {
    const tl_instruction& step = chain.steps[pc];
    const int kind = step.kind;
    if (kind <= TL_STEP_STAGED_ADD) {
      if (__builtin_expect(selected(kKindsByRuns<Acc>, kind), 0))
        apply_by_runs(acc, step);
      else
        with_kind(kind, [&](auto k) {
          if constexpr (k.value >= TL_STEP_STAGED_MUL) {
            own.apply_staged(acc, step, k.value == TL_STEP_STAGED_MUL);
          } else if constexpr (selected(TL_STEP_KINDS & ~kKindsByRuns<Acc>, k.value)) {
            run_arithmetic_step<k.value>(acc, step);
          }
        });
      if (kHasGates && tl_is_gate(kind)) close_ranks(acc), patch.gates++;
    } else {
      const bool shares = kind == TL_STEP_SEND && patch.placement.symmetric();
      if (kind == TL_STEP_SEND && !shares && (TL_ONLY_SENDS || own.template will_send<Acc>(patch, step))) return true;
      own.reclaim_slabs();
      if constexpr (TL_DACT_KINDS != 0) {
        if (kind == TL_STEP_DACT) return store_gradient(acc, patch, &step), false;
      }
      if constexpr (Own::template kQuantizes<Acc> && selected(TL_STEP_KINDS, TL_STEP_QUANTIZE)) {
        if (__builtin_expect(kind == TL_STEP_QUANTIZE, 0)) return own.quantize(acc, patch, &step), false;
      }
      run_slab_step(acc, patch, step, kind);
      if (shares) return true;
    }
  }
  return false;
}
