// A row's mean and variance from one pass over it. The variance would lose bits to a large mean, so such a row is
// summed again, around that mean.
#pragma once

#include "kernels/rows/sums.cuh"

struct Moments {
  float mean = 0, variance = 0;
  bool is_exact = false;

  // Takes the sums of the distances from `mean` and of their squares. `share` is one over their number. What is exact
  // stays, so a row's bits do not depend on whether its neighbours need a second pass.
  TL_DEVICE void refine(Sums distances, float share) {
    const float shift = distances.first * share;
    if (!is_exact) mean += shift, variance = max_nan(fmaf(-shift, shift, distances.second * share), 0.f);
    is_exact = 4 * mean * mean <= variance && isfinite(variance);
  }
};
