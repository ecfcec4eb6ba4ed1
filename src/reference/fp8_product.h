// One element of an FP8 product in float64, with a bound on what the tensor cores' narrow accumulator can do to it.
//
// They add a *group* of 32 terms to the sum so far in one go. All are aligned to the greatest, and lose what lies more
// than 13 bits below its leading one. A term has only 8 bits, so most lose nothing.
#pragma once

#include "reference/product.h"
#include "reference/quantize.h"

enum { TL_FP8_GROUP = 32, TL_FP8_TILE = 16 };  // on the GPU a block takes a tile

// The hardware goes by a factor's exponent field, so to it a subnormal is as great as the least normal number.
typedef struct {
  double value, size;
} tl_fp8_factor;

TL_SHARED tl_fp8_factor tl_fp8_factor_of(double value, tl_dtype format) {
  const tl_fp8_factor factor = {value, value == 0 ? 0 : fmax(fabs(value), format == TL_E4M3 ? 0x1p-6 : 0x1p-14)};
  return factor;
}

typedef struct {
  double total, slack, mass;  // of the blocks that have been scaled
  double sum, lost;           // of the present block
  double peak, before;        // of the unscaled sums, if they run on from block to block
} tl_fp8_dot;

TL_SHARED void tl_add_group(tl_fp8_dot* dot, const tl_fp8_factor* a, const tl_fp8_factor* b, bool fast) {
  // A sum that runs on may have started anywhere, if the product was split.
  const double held = fast ? fabs(dot->before + dot->sum) + dot->peak : fabs(dot->sum);
  double greatest = held + dot->lost, sum = 0, lost = 0;
  for (int t = 0; t < TL_FP8_GROUP; t++)
    greatest = fmax(greatest, a[t].size * b[t].size), sum += a[t].value * b[t].value;
  const double unit = 0x1p-13 * greatest;
  for (int t = 0; t < TL_FP8_GROUP; t++) {
    const double term = fabs(a[t].value * b[t].value);
    lost += term >= 256 * unit ? 0 : term < unit ? term : unit;
  }
  dot->sum += sum, dot->lost += lost + unit + 0x1p-13 * (held + fabs(sum));
  dot->peak = fmax(dot->peak, fabs(dot->before + dot->sum));
}

// f32 may hold the product of two scales only as a subnormal.
TL_SHARED void tl_end_block(tl_fp8_dot* dot, const tl_reference_product* p, tl_place at, int32_t k) {
  const tl_place of_a = {at.outer, at.inner, p->gather_rows ? p->gather_rows[at.row] : at.row, k};
  const tl_place of_b = {at.outer, at.inner, k, at.col};
  const double scale = tl_scale_at(&p->scales[0], of_a) * tl_scale_at(&p->scales[1], of_b);
  dot->total += scale * dot->sum, dot->mass += fabs(scale * dot->sum);
  dot->slack += fabs(scale) * dot->lost + 0x1p-149 * fabs(dot->sum);
  dot->before += dot->sum, dot->sum = dot->lost = 0;
}

TL_SHARED bool tl_ends_block(const tl_reference_product* p, int32_t first) {
  return (first + TL_FP8_GROUP) % TL_SCALE_BLOCK == 0 || first + TL_FP8_GROUP >= p->k;
}

// The portable kernels add the scaled terms one by one, in f32.
TL_SHARED tl_expected tl_fp8_result(const tl_reference_product* p, const tl_fp8_dot* dot) {
  return tl_within(dot->total, dot->slack + 0x1p-24 * (p->k / 4. + 8) * dot->mass);
}

TL_SHARED tl_fp8_factor tl_left_fp8(const tl_reference_product* p, tl_place at, int32_t k) {
  return tl_fp8_factor_of(at.row < p->running.m && k < p->k ? tl_left_factor(p, at, k) : 0, p->formats[0]);
}

TL_SHARED tl_fp8_factor tl_right_fp8(const tl_reference_product* p, tl_place at, int32_t k) {
  return tl_fp8_factor_of(at.col < p->running.n && k < p->k ? tl_right_factor(p, at, k) : 0, p->formats[1]);
}
