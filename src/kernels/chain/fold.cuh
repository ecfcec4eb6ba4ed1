// A running sum, maximum or logsumexp.
#pragma once

#include "abi/program.h"
#include "kernels/fragment/limits.cuh"
#include "kernels/ptx/math.cuh"

class Fold {
 public:
  TL_DEVICE explicit Fold(int kind) : kind(kind) {}

  // Stands for a value that is absent.
  TL_DEVICE float nothing() const { return kind >= TL_FOLD_MAX ? -kInfinity : 0.f; }

  template <int N>
  TL_DEVICE void take(const float (&x)[N]) {
    if (kind < TL_FOLD_MAX) {
      for (float value : x) sum = fmaf(value, kind == TL_FOLD_SUM ? 1.f : value, sum);
      return;
    }
    const float before = top;
    for (float value : x) top = max_nan(top, value);
    if (kind == TL_FOLD_MAX) return;
    sum *= weight(before);
    for (float value : x) sum += weight(value);
  }

  // Takes in what another has taken.
  TL_DEVICE void take(float other_top, float other_sum) {
    const float before = top;
    top = max_nan(top, other_top);
    sum = kind < TL_FOLD_MAX ? sum + other_sum : sum * weight(before) + other_sum * weight(other_top);
  }

  TL_DEVICE float result() const {
    return kind < TL_FOLD_MAX ? sum : kind == TL_FOLD_MAX || isinf(top) ? top : top + __logf(sum);
  }

  float top = -kInfinity, sum = 0.f;

 private:
  int kind;

  // An infinite top decides the result alone, and one of -inf must leave the sum fit to go on with.
  TL_DEVICE float weight(float x) const { return fast_exp2((x - fmaxf(top, -3.4028235e38f)) * kLog2E); }
};
