// What the checker does to one element. The host and the device share this source.
#pragma once

#include "abi/judge.h"
#include "core/walk.h"
#include "reference/element.h"

#ifndef __CUDACC__
#include <math.h>
#endif

enum { TL_JUDGE_THREADS = 256 };

typedef struct {
  tl_comparison comparison;
  int64_t count;
  tl_finding* findings;  // one a block
} tl_judge_params;

// The walk's operands are the destination and the source.
typedef struct {
  tl_walk walk;
  bool poison;  // for tl_move
  bool some;    // for tl_halve
} tl_pass_params;

// Positions are reported in row-major order, whatever the order of the memory.
TL_SHARED int64_t tl_row_major_offset(const tl_tensor* view, int64_t index) {
  int64_t offset = 0;
  for (int axis = view->rank - 1; axis >= 0; axis--) {
    const int64_t rest = axis > 0 ? index / view->shape[axis] : 0;
    offset += (index - rest * view->shape[axis]) * view->strides[axis];
    index = rest;
  }
  return offset;
}

// Half the gap between the values of a dtype around `magnitude`: the most that rounding to it can move a number.
TL_SHARED double tl_half_ulp(tl_dtype dtype, double magnitude) {
#define TL_DIGITS_OF(constant, name, bytes, digits) dtype == (constant) ? (digits):
  const int digits = TL_DTYPE_TABLE(TL_DIGITS_OF) 53;
  if (digits == 0) return 0;
  // Below 2^least, gaps stop shrinking.
  const int least = dtype == TL_E4M3 ? -6 : dtype == TL_F16 || dtype == TL_E5M2 ? -14 : dtype == TL_F64 ? -1021 : -126;
  const int exponent = magnitude > 0 ? ilogb(magnitude) : least;
  return ldexp(1.0, (exponent > least ? exponent : least) - digits);
}

// The least magnitude that rounds to infinity.
TL_SHARED double tl_overflow(tl_dtype dtype) {
  return dtype == TL_BF16 ? 0x1.ffp127 : dtype == TL_F16 ? 65520.0 : dtype == TL_F32 ? 0x1.ffffffp127 : INFINITY;
}

// The error over the bound: above 1 is wrong.
TL_SHARED double tl_error_ratio(double got, double want, double slack, double bound, double overflow) {
  if (isinf(slack) || got == want || (isnan(got) && isnan(want))) return 0;
  if (isnan(got) || !isfinite(want)) return INFINITY;
  if (isinf(got)) return (got > 0 ? want : -want) + slack >= overflow ? 0 : INFINITY;
  return bound > 0 ? fabs(got - want) / bound : INFINITY;
}

TL_SHARED tl_expected tl_wanted(const tl_comparison* c, int64_t index) {
  const int64_t at = tl_row_major_offset(&c->want, index);
  if (c->want.dtype == TL_EXPECTED) return ((const tl_expected*)c->want.data)[at];
  tl_expected wanted = {tl_get(c->want.data, c->want.dtype, at), 0};
  if (!isfinite(wanted.value)) return wanted;
  double square = 1;
  if (c->rows.data) {
    const double row = tl_get(c->rows.data, TL_F64, tl_row_major_offset(&c->rows, index));
    const double column = tl_get(c->columns.data, TL_F64, tl_row_major_offset(&c->columns, index));
    square = fmax(c->mean_square, fmax(row, column));
  }
  const double relative = c->rtol * fabs(wanted.value), absolute = c->atol * sqrt(square);
  wanted.slack = c->larger ? fmax(relative, absolute) : relative + absolute;
  return wanted;
}

// A double cannot tell large integers apart.
TL_SHARED bool tl_integers_differ(const tl_comparison* c, int64_t index) {
  return c->got.dtype == TL_I64 && c->want.dtype == TL_I64 &&
         ((const int64_t*)c->got.data)[tl_row_major_offset(&c->got, index)] !=
             ((const int64_t*)c->want.data)[tl_row_major_offset(&c->want, index)];
}

TL_SHARED tl_totals tl_totals_of(double got, double want) {
  const bool finite = isfinite(got) && isfinite(want);
  const double x = finite ? want : 0, error = finite ? got - want : 0;
  const tl_totals totals = {finite ? 1.0 : 0.0, x, x * x, x * x * x * x, error, error * x};
  return totals;
}

TL_SHARED void tl_add_totals(tl_totals* into, const tl_totals* other) {
  into->count += other->count;
  into->want += other->want;
  into->want_squared += other->want_squared;
  into->want_fourth += other->want_fourth;
  into->error += other->error;
  into->error_by_want += other->error_by_want;
}

TL_SHARED tl_finding tl_judge_element(const tl_comparison* c, int64_t index) {
  tl_expected wanted = tl_wanted(c, index);
  const double largest = c->rounds && tl_is_fp8(c->got.dtype) ? tl_largest_fp8(c->got.dtype) : INFINITY;
  if (fabs(wanted.value) > largest && c->want.dtype != c->got.dtype) wanted.value = copysign(largest, wanted.value);
  const double slack = wanted.slack > 0 ? wanted.slack : 0;  // a NaN slack excuses nothing
  const double reach = fabs(wanted.value) + slack;
  const double bound = slack + (c->rounds && isfinite(reach) ? tl_half_ulp(c->got.dtype, reach) : 0);
  const double got = tl_get(c->got.data, c->got.dtype, tl_row_major_offset(&c->got, index));
  double ratio = tl_error_ratio(got, wanted.value, slack, bound, c->rounds ? tl_overflow(c->got.dtype) : INFINITY);
  if (bound == 0 && tl_integers_differ(c, index)) ratio = INFINITY;
  if (c->squares) c->squares[index] = ratio * ratio;
  const int64_t wrong = ratio > 1 ? 1 : 0, nans = isnan(wanted.value) ? 1 : 0;
  const tl_finding finding = {wrong, index, ratio, got, wanted.value, bound, nans, tl_totals_of(got, wanted.value)};
  return finding;
}

TL_SHARED tl_finding tl_no_finding(void) {
  const tl_finding none = {0, -1, -1, 0, 0, 0, 0, {0, 0, 0, 0, 0, 0}};
  return none;
}

// The earlier element wins a tie, so the order of merging does not change which is the worst.
TL_SHARED void tl_merge_finding(tl_finding* into, const tl_finding* other) {
  const int64_t wrong = into->wrong + other->wrong, nans = into->nans + other->nans;
  tl_totals totals = into->totals;
  tl_add_totals(&totals, &other->totals);
  if (other->ratio > into->ratio || (other->ratio == into->ratio && other->index < into->index)) *into = *other;
  into->wrong = wrong;
  into->nans = nans;
  into->totals = totals;
}

// Moves bits, not values: a NaN keeps its payload.
TL_SHARED void tl_move_element(const tl_pass_params* p, int64_t index) {
  const tl_offsets at = tl_walk_offsets(&p->walk, 0, index);
  const int size = tl_dtype_size(p->walk.operands[0].dtype);
  uint8_t* to = (uint8_t*)p->walk.operands[0].data + at.of[0] * size;
  uint8_t* from = (uint8_t*)p->walk.operands[1].data + at.of[1] * size;
  for (int i = 0; i < size; i++) {
    to[i] = from[i];
    if (p->poison) from[i] = 0xFF;
  }
}

// The cap keeps sums of squares finite.
TL_SHARED void tl_square_element(const tl_pass_params* p, int64_t index) {
  const tl_offsets at = tl_walk_offsets(&p->walk, 0, index);
  const double x = tl_get(p->walk.operands[1].data, p->walk.operands[1].dtype, at.of[1]);
  ((double*)p->walk.operands[0].data)[at.of[0]] = isfinite(x) ? fmin(x * x, 1e280) : 0;
}

TL_SHARED void tl_halve_element(const tl_pass_params* p, int64_t index) {
  const tl_walk_operand* view = &p->walk.operands[0];
  const int64_t at = tl_walk_offsets(&p->walk, 0, index).of[0];
  const double x = tl_get(view->data, view->dtype, at);
  const uint32_t hash = tl_narrow(x, TL_BF16_FRACTION_BITS) * 0x9E3779B1U;
  if (isfinite(x) && (!p->some || hash >> 31)) tl_put(view->data, view->dtype, at, x / 2, 0);
}
