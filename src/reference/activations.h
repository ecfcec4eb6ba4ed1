// The activations and their derivatives in float64, as textbooks write them. For a gate: what it applies to g.
#pragma once

#include "abi/program.h"

#ifndef __CUDACC__
#include <math.h>
#endif

#define TL_PI 3.14159265358979323846

TL_SHARED double tl_sigmoid(double x) { return 1 / (1 + exp(-x)); }
TL_SHARED double tl_positive_part(double x) { return x < 0 ? 0 : x; }
TL_SHARED double tl_normal_cdf(double x) { return erfc(-x / sqrt(2.0)) / 2; }
TL_SHARED double tl_gelu_inner(double x) { return sqrt(2 / TL_PI) * (x + 0.044715 * x * x * x); }

// Far from 0 these are relu, to float64's last bit, and their formulas would make NaN of an infinity.
TL_SHARED bool tl_has_become_relu(int kind, double x) {
  const bool gelu = kind == TL_STEP_GELU_TANH || kind == TL_STEP_GELU_ERF || kind == TL_STEP_GEGLU;
  return (gelu || kind == TL_STEP_SILU || kind == TL_STEP_SWIGLU || kind == TL_STEP_SWIGLU_OAI) && fabs(x) > 1000;
}

TL_SHARED_ONCE double tl_activation(int kind, double x) {
  switch (tl_has_become_relu(kind, x) ? TL_STEP_RELU : kind) {
    case TL_STEP_NONE: return x;
    case TL_STEP_RELU:
    case TL_STEP_REGLU: return tl_positive_part(x);
    case TL_STEP_RELU_SQ: return tl_positive_part(x) * tl_positive_part(x);
    case TL_STEP_GELU_TANH:
    case TL_STEP_GEGLU: return x * (1 + tanh(tl_gelu_inner(x))) / 2;
    case TL_STEP_GELU_ERF: return x * tl_normal_cdf(x);
    case TL_STEP_SILU:
    case TL_STEP_SWIGLU: return x * tl_sigmoid(x);
    case TL_STEP_SWIGLU_OAI: return x * tl_sigmoid(1.702 * x);
    case TL_STEP_SIGMOID:
    case TL_STEP_GLU: return tl_sigmoid(x);
    case TL_STEP_TANH: return tanh(x);
    default: return exp(x);
  }
}

TL_SHARED double tl_gelu_tanh_slope(double x) {
  const double t = tanh(tl_gelu_inner(x));
  return (1 + t) / 2 + x / 2 * (1 - t * t) * sqrt(2 / TL_PI) * (1 + 3 * 0.044715 * x * x);
}

TL_SHARED_ONCE double tl_activation_slope(int kind, double x) {
  switch (tl_has_become_relu(kind, x) ? TL_STEP_RELU : kind) {
    case TL_STEP_NONE: return 1;
    case TL_STEP_RELU:
    case TL_STEP_REGLU: return isnan(x) ? x : x > 0;
    case TL_STEP_RELU_SQ: return 2 * tl_positive_part(x);
    case TL_STEP_GELU_TANH:
    case TL_STEP_GEGLU: return tl_gelu_tanh_slope(x);
    case TL_STEP_GELU_ERF: return tl_normal_cdf(x) + x * exp(-x * x / 2) / sqrt(2 * TL_PI);
    case TL_STEP_SILU:
    case TL_STEP_SWIGLU: return tl_sigmoid(x) * (1 + x * tl_sigmoid(-x));
    case TL_STEP_SWIGLU_OAI: return tl_sigmoid(1.702 * x) * (1 + 1.702 * x * tl_sigmoid(-1.702 * x));
    case TL_STEP_SIGMOID:
    case TL_STEP_GLU: return tl_sigmoid(x) * tl_sigmoid(-x);
    case TL_STEP_TANH: return 1 - tanh(x) * tanh(x);
    default: return exp(x);
  }
}

// The error that a fast f32 form may make, beyond a relative one. Both GELUs subtract nearly equal numbers for x < 0:
// the one in its series, and the other in the formula above.
TL_SHARED double tl_activation_floor(int kind, double x) {
  const bool tanh_form = kind == TL_STEP_GELU_TANH || kind == TL_STEP_GEGLU;
  return fabs(x) * (kind == TL_STEP_GELU_ERF ? 0x1p-21 : tanh_form ? 0x1p-50 : 0x1p-125);
}
