// The activations and gates in f32, with their derivatives. None branches, none overflows on the way to a finite
// result, each has its limits at the infinities, and each keeps a NaN. reference/activations.h states the same
// functions in float64, independently.
#pragma once

#include "abi/program.h"
#include "kernels/ptx/math.cuh"

// A function's value and derivative at one point. Where only the value is used, the compiler drops the rest.
struct Sloped {
  float value, slope;
};

// Unlike ?:, this never becomes a branch. A divergent one would cost the whole chain its uniform registers.
TL_DEVICE float either(bool condition, float yes, float no) {
  asm("{.reg .pred p; setp.ne.b32 p, %2, 0; selp.f32 %0, %0, %1, p;}" : "+f"(yes) : "f"(no), "r"(int(condition)));
  return yes;
}

// The logistic function of t, given -t log2(e), so that callers can fold that factor into their own.
TL_DEVICE float logistic(float exponent) { return fast_reciprocal(1.f + fast_exp2(exponent)); }

// Swish and the GELUs multiply x by weights that are exactly 0 or 1 this far out. Holding x there changes no finite
// result, and keeps an infinity from meeting a 0.
constexpr float kFar = 256.f;
TL_DEVICE float held_below(float x) { return max_nan(x, -kFar); }
TL_DEVICE float held_above(float x) { return min_nan(x, kFar); }

// x σ(c x)
TL_DEVICE Sloped swish(float x, float c) {
  x = held_below(x);
  const float s = logistic(x * (-c * kLog2E));
  const float value = x * s;
  return {value, fmaf(c * held_above(value), 1.f - s, s)};
}

constexpr float kGeluLinear = 1.5957691216f, kGeluCubic = kGeluLinear * 0.044715f;

// x (1 + tanh u) / 2 is x σ(2u), where 2u is the cubic with those coefficients.
TL_DEVICE Sloped gelu_tanh(float x) {
  const float s = logistic(x * fmaf(x * x, -kGeluCubic * kLog2E, -kGeluLinear * kLog2E));
  const float low = held_below(x), near = held_above(low), bell = near * s * (1.f - s);
  return {low * s, fmaf(bell * near * near, 3.f * kGeluCubic, fmaf(bell, kGeluLinear, s))};
}

// The same on the hardware's tanh, given x / 2, which must not be -inf.
TL_DEVICE float coarse_gelu(float half) {
  return fmaf(half, coarse_tanh(half * fmaf(half * half, 4.f * kGeluCubic, kGeluLinear)), half);
}

// The normal distribution's tail by Abramowitz and Stegun's formula 26.2.17, which is within 7.5e-8.
TL_DEVICE Sloped gelu_erf(float x) {
  x = held_below(x);
  const float t = fast_reciprocal(fmaf(fabsf(x), 0.2316419f, 1.f));
  const float density = fast_exp2(fmaf(x * x, -0.5f * kLog2E, -1.3257480647f));  // the constant is log2(1 / sqrt(2 pi))
  const float series =
      fmaf(fmaf(fmaf(fmaf(1.330274429f, t, -1.821255978f), t, 1.781477937f), t, -0.356563782f), t, 0.319381530f);
  const float tail = density * t * series, below = x < 0.f ? tail : 1.f - tail;
  return {x * below, fmaf(held_above(x), density, below)};
}

// Near 0, where 2 σ(2x) - 1 cancels, the Taylor series takes over.
TL_DEVICE Sloped hyperbolic_tangent(float x) {
  const float square = x * x, series = fmaf(x * square, fmaf(square, 2.f / 15, -1.f / 3), x);
  const float t = either(fabsf(x) < 0.15f, series, fmaf(2.f, logistic(x * (-2.f * kLog2E)), -1.f));
  return {t, fmaf(-t, t, 1.f)};
}

// An activation, or the function that a gate applies to its even column.
template <int Kind>
TL_DEVICE Sloped activate(float x) {
  if constexpr (Kind == TL_STEP_NONE) {
    return {x, 1.f};
  } else if constexpr (Kind == TL_STEP_RELU || Kind == TL_STEP_REGLU) {
    return {max_nan(x, 0.f), x > 0.f ? 1.f : x <= 0.f ? 0.f : x};
  } else if constexpr (Kind == TL_STEP_RELU_SQ) {
    const float positive = max_nan(x, 0.f);
    return {positive * positive, 2.f * positive};
  } else if constexpr (Kind == TL_STEP_GELU_TANH || Kind == TL_STEP_GEGLU) {
    return gelu_tanh(x);
  } else if constexpr (Kind == TL_STEP_GELU_ERF) {
    return gelu_erf(x);
  } else if constexpr (Kind == TL_STEP_SILU || Kind == TL_STEP_SWIGLU) {
    return swish(x, 1.f);
  } else if constexpr (Kind == TL_STEP_SWIGLU_OAI) {
    return swish(x, 1.702f);
  } else if constexpr (Kind == TL_STEP_SIGMOID || Kind == TL_STEP_GLU) {
    const float s = logistic(x * -kLog2E);
    return {s, s * (1.f - s)};
  } else if constexpr (Kind == TL_STEP_TANH) {
    return hyperbolic_tangent(x);
  } else {
    static_assert(Kind == TL_STEP_EXP, "an activation lacks its device form");
    const float e = fast_exp2(x * kLog2E);
    return {e, e};
  }
}

// What a gate multiplies the activated column by.
template <int Kind>
TL_DEVICE float gate_factor(float up) {
  return Kind == TL_STEP_SWIGLU_OAI ? up + 1.f : up;
}
