// Arithmetic on expected values: each result is exact, and its slack covers its operands' slack and its own f32 error.
#pragma once

#include "core/types.h"

#ifndef __CUDACC__
#include <math.h>
#endif

// Relative errors: a few roundings, and a function built on the hardware's approximate exp2 and reciprocal.
#define TL_ROUNDINGS 0x1p-22
#define TL_APPROXIMATION 0x1p-18

#define TL_F32_ROUNDING 0x1p-24
#define TL_F32_FLUSHED 0x1p-125  // kernels may flush what is subnormal

TL_SHARED tl_expected tl_exactly(double value) {
  const tl_expected x = {value, 0};
  return x;
}

// Infinite slack excuses any result. It stands where f32 may have overflowed, or left a function's domain.
TL_SHARED tl_expected tl_within(double value, double slack) {
  const bool lost = isnan(slack) || fabs(value) + slack > 0x1.fffffep127;
  const tl_expected x = {value, !isfinite(value) ? 0 : lost ? INFINITY : slack + 0x1p-125};
  return x;
}

// An infinite operand of a finite result has been absorbed, as in 1 / x, and adds no error.
TL_SHARED double tl_finite_size(double x) { return isfinite(x) ? fabs(x) : 0; }

TL_SHARED tl_expected tl_sum_of(tl_expected a, tl_expected b) {
  return tl_within(a.value + b.value, a.slack + b.slack + TL_ROUNDINGS * (fabs(a.value) + fabs(b.value)));
}

TL_SHARED tl_expected tl_product_of(tl_expected a, tl_expected b) {
  const double value = a.value * b.value;
  return tl_within(value, fabs(a.value) * b.slack + (fabs(b.value) + b.slack) * a.slack + TL_ROUNDINGS * fabs(value));
}

// How far a function's argument may be off, counting the rounding of what the function first derives from it.
TL_SHARED double tl_reach(tl_expected x) { return x.slack + 2 * TL_ROUNDINGS * tl_finite_size(x.value); }

// A function's value, given also its values at both ends of the reach.
TL_SHARED tl_expected tl_between(double value, double low, double high, double own_error) {
  const double below = fabs(low - value), above = fabs(high - value);
  return tl_within(value, (isnan(below) || below > above ? below : above) + own_error);
}
