// Quantizing and dequantizing in float64.
#pragma once

#include "abi/quantize.h"
#include "reference/place.h"
#include "reference/slack.h"

TL_SHARED double tl_scale_at(const tl_scales* s, tl_place at) {
  at.row >>= s->row_shift, at.col >>= s->col_shift;
  return s->matrix.data ? tl_element_at(&s->matrix, at) : 1;
}

TL_SHARED void tl_dequantize_vector(const tl_dequantize_params* p, int64_t index) {
  const int64_t each = (p->cols + TL_QUANTIZE_VECTOR - 1) / TL_QUANTIZE_VECTOR, row = index / each,
                batch = row / p->rows;
  tl_place at = {(int32_t)(batch / p->inner), (int32_t)(batch % p->inner), (int32_t)(row % p->rows),
                 (int32_t)(index % each * TL_QUANTIZE_VECTOR)};
  for (int i = 0; i < TL_QUANTIZE_VECTOR && at.col < p->cols; i++, at.col++) {
    const double x = tl_element_at(&p->q, at) * tl_scale_at(&p->scales, at);
    const tl_expected y = tl_within(x, TL_ROUNDINGS * fabs(x));
    tl_put(p->result, p->dtype, row * p->cols + at.col, y.value, y.slack);
  }
}

// After a chain, x has slack of its own.
TL_SHARED tl_expected tl_unquantized(const tl_quantize_params* p, int64_t index) {
  return p->x_dtype == TL_EXPECTED ? ((const tl_expected*)p->x)[index] : tl_exactly(tl_get(p->x, p->x_dtype, index));
}

// Magnitudes are held as the greatest, and the most that it may be. NaN and inf both make NaN.
TL_SHARED tl_expected tl_greater_magnitude(tl_expected so_far, double magnitude, double most) {
  const tl_expected greater = {!isfinite(magnitude)       ? NAN
                               : magnitude > so_far.value ? magnitude
                                                          : so_far.value,
                               fmax(so_far.slack, most)};
  return greater;
}

TL_SHARED void tl_measure_row(const tl_quantize_reference* r, int64_t index) {
  const tl_quantize_params* p = &r->common;
  const int64_t width = p->per >= TL_PER_RUN ? TL_SCALE_BLOCK : p->cols, first = index % p->across * width;
  tl_expected greatest = {0, 0};
  for (int64_t col = first; col < first + width && col < p->cols; col++) {
    const tl_expected x = tl_unquantized(p, index / p->across * p->cols + col);
    greatest = tl_greater_magnitude(greatest, fabs(x.value), fabs(x.value) + x.slack);
  }
  r->of_rows[index] = greatest;
}

TL_SHARED double tl_scale_for(const tl_quantize_params* p, double greatest) {
  if (!(greatest > 0)) return greatest == 0 ? 1 : NAN;
  const double scale = fmax(greatest / tl_largest_fp8(p->format), 0x1p-126), below = ldexp(1.0, ilogb(scale));
  return !p->power_of_two ? (float)scale : scale > below ? 2 * below : below;
}

TL_SHARED void tl_scale_region(const tl_quantize_reference* r, int64_t region) {
  const tl_quantize_params* p = &r->common;
  const int64_t height = p->per == TL_PER_SQUARE ? TL_SCALE_BLOCK : 1, band = region / p->across;
  const int64_t top = p->per == TL_PER_TENSOR ? 0 : band % p->down * height, first = band / p->down * p->rows + top;
  const int64_t rows = p->per == TL_PER_TENSOR ? p->rows : height < p->rows - top ? height : p->rows - top;
  tl_expected greatest = {0, 0};
  for (int64_t row = first; row < first + rows; row++) {
    const tl_expected of_row = r->of_rows[row * p->across + region % p->across];
    greatest = tl_greater_magnitude(greatest, of_row.value, of_row.slack);
  }
  const double reach = greatest.slack - greatest.value, scale = tl_scale_for(p, greatest.value);
  const tl_expected exact = {scale, reach == 0 || isnan(scale) ? 0
                                    : reach >= greatest.value  ? INFINITY
                                                               : fmax(tl_scale_for(p, greatest.slack) - scale,
                                                                      scale - tl_scale_for(p, greatest.value - reach))};
  r->exact_scales[region] = exact;
  tl_put(p->scales, p->scale_dtype, region, scale, exact.slack + (p->power_of_two ? 0 : TL_ROUNDINGS * scale));
}

TL_SHARED void tl_quantize_element(const tl_quantize_reference* r, int64_t index) {
  const tl_quantize_params* p = &r->common;
  const int64_t row = index / p->cols, across = p->per >= TL_PER_RUN ? index % p->cols / TL_SCALE_BLOCK : 0;
  const int64_t band = p->per == TL_PER_SQUARE ? row / p->rows * p->down + row % p->rows / TL_SCALE_BLOCK : row;
  const tl_expected x = tl_unquantized(p, index);
  const tl_expected scale = r->exact_scales[p->per == TL_PER_TENSOR ? 0 : band * p->across + across];
  const double q = x.value / scale.value, own = p->power_of_two ? 0 : 2 * TL_ROUNDINGS * fabs(q);
  const double slack =
      scale.slack < scale.value ? (x.slack + fabs(q) * scale.slack) / (scale.value - scale.slack) : INFINITY;
  tl_put(p->q, p->q_dtype, index, q, isnan(q) ? 0 : slack + own);
}

TL_SHARED int64_t tl_quantize_items(const tl_quantize_reference* r) {
  const tl_quantize_params* p = &r->common;
  return r->pass == 1 ? p->regions : r->pass == 2 ? p->count : p->regions / p->down * p->rows;
}

TL_SHARED void tl_quantize_item(const tl_quantize_reference* r, int64_t index) {
  if (r->pass == 0) tl_measure_row(r, index);
  if (r->pass == 1) tl_scale_region(r, index);
  if (r->pass == 2) tl_quantize_element(r, index);
}
