// What RMSNorm, LayerNorm and their gradients mean, in float64, and how far a right f32 kernel may stray.
#pragma once

#include "abi/norm.h"
#include "reference/rows.h"

// A row is normalised by taking away its mean and multiplying by its scale.
typedef struct {
  tl_expected mean, scale;
} tl_moments;

// The sums over columns need every row's moments, and must be taken before dx overwrites anything.
typedef enum { TL_NORM_MOMENTS, TL_NORM_COLUMNS, TL_NORM_ROWS } tl_norm_pass;

typedef struct {
  tl_norm_problem problem;
  tl_norm_pass pass;
  tl_moments* moments;
} tl_norm_reference;

// What is normalised.
TL_SHARED tl_expected tl_norm_input(const tl_norm_problem* p, const tl_row* row, int64_t j) {
  const double x = tl_row_get(row, &p->x, j);
  if (!p->sum.data) return tl_exactly(x);
  const double added = tl_row_get(row, &p->residual, j);
  return tl_within(x + added, TL_F32_ROUNDING * (fabs(x + added) + (p->residual.dtype == TL_F64 ? fabs(added) : 0)));
}

// An error in the mean is the same in every element, so only its square reaches the variance.
TL_SHARED_ONCE tl_moments tl_norm_moments(const tl_norm_problem* p, const tl_row* row) {
  const double error = tl_row_sum_error(row);
  tl_expected total = {0, 0}, squares = {0, 0};
  for (int64_t j = row->lane; p->centred && j < p->rows.columns; j += row->lanes) {
    tl_accumulate(&total, tl_norm_input(p, row, j), error);
  }
  const tl_expected mean = p->centred ? tl_row_mean(row, total) : total;
  for (int64_t j = row->lane; j < p->rows.columns; j += row->lanes) {
    tl_expected distance = tl_norm_input(p, row, j);
    distance.value -= mean.value;
    tl_accumulate(&squares, tl_product_of(distance, distance), error);
  }
  const tl_expected variance = tl_row_mean(row, squares);
  const double square = variance.value + p->eps, least = square - variance.slack - 2 * mean.slack * mean.slack;
  const double scale = 1 / sqrt(square), most = least <= 0 ? INFINITY : (1 + 2 * TL_ROUNDINGS) / sqrt(least);
  const tl_moments moments = {mean, {scale, most - scale}};
  return moments;
}

TL_SHARED tl_expected tl_normalised(const tl_norm_problem* p, const tl_row* row, int64_t j, const tl_moments* m) {
  const tl_expected x = tl_norm_input(p, row, j), distance = {x.value - m->mean.value, x.slack + m->mean.slack};
  return tl_product_of(distance, m->scale);
}

TL_SHARED void tl_norm_forward_row(const tl_norm_problem* p, const tl_row* row, const tl_moments* m) {
  for (int64_t j = row->lane; j < p->rows.columns; j += row->lanes) {
    tl_expected y = tl_product_of(tl_normalised(p, row, j, m), tl_exactly(tl_row_get_or(row, &p->weight, j, 1)));
    if (p->bias.data) y = tl_sum_of(y, tl_exactly(tl_row_get(row, &p->bias, j)));
    if (p->sum.data) tl_row_put(row, &p->sum, j, tl_norm_input(p, row, j));
    tl_row_put(row, &p->out, j, y);
  }
}

// The gradient of the normalised value.
TL_SHARED tl_expected tl_norm_weighted(const tl_norm_problem* p, const tl_row* row, int64_t j) {
  return tl_product_of(tl_exactly(tl_row_get(row, &p->dy, j)), tl_exactly(tl_row_get_or(row, &p->weight, j, 1)));
}

// With g that gradient and n the normalised value, dx = scale (g - mean g - n mean(g n)). RMSNorm has no mean g.
TL_SHARED void tl_norm_backward_row(const tl_norm_problem* p, const tl_row* row, const tl_moments* m) {
  tl_expected shift = {0, 0}, slope = {0, 0};
  for (int64_t j = row->lane; j < p->rows.columns; j += row->lanes) {
    const tl_expected g = tl_norm_weighted(p, row, j);
    if (p->centred) tl_accumulate(&shift, g, tl_row_sum_error(row));
    tl_accumulate(&slope, tl_product_of(g, tl_normalised(p, row, j, m)), tl_row_sum_error(row));
  }
  shift = tl_row_mean(row, shift), slope = tl_row_mean(row, slope);
  for (int64_t j = row->lane; j < p->rows.columns; j += row->lanes) {
    tl_expected fitted = tl_sum_of(shift, tl_product_of(tl_normalised(p, row, j, m), slope));
    fitted.value = -fitted.value;
    const tl_expected dx = tl_product_of(tl_sum_of(tl_norm_weighted(p, row, j), fitted), m->scale);
    tl_row_put(row, &p->out, j, tl_sum_of(dx, tl_exactly(tl_row_get_or(row, &p->residual, j, 0))));
  }
}

TL_SHARED void tl_norm_reference_row(const tl_norm_reference* r, int64_t index, int lane, int lanes) {
  const tl_norm_problem* p = &r->problem;
  const tl_row row = {&p->rows, index, lane, lanes};
  const tl_moments moments = tl_norm_moments(p, &row);
  if (r->pass == TL_NORM_MOMENTS) {
    if (lane == 0) r->moments[index] = moments;
  } else if (p->dy.data) {
    tl_norm_backward_row(p, &row, &moments);
  } else {
    tl_norm_forward_row(p, &row, &moments);
  }
}

// Kernels deal the rows out to many sums, so the chains of additions grow slowly with their number.
TL_SHARED void tl_norm_reference_column(const tl_norm_reference* r, int64_t j) {
  const tl_norm_problem* p = &r->problem;
  const double count = (double)p->rows.count, error = TL_F32_ROUNDING * fmin(count, 64 + sqrt(count));
  tl_expected dweight = {0, 0}, dbias = {0, 0};
  tl_row row = {&p->rows, 0, 0, 1};
  for (; row.index < p->rows.count; row.index++) {
    const tl_expected dy = tl_exactly(tl_row_get(&row, &p->dy, j));
    tl_accumulate(&dweight, tl_product_of(dy, tl_normalised(p, &row, j, &r->moments[row.index])), error);
    tl_accumulate(&dbias, dy, error);
  }
  row.index = 0;
  if (p->dweight.data) tl_row_put(&row, &p->dweight, j, tl_within(dweight.value, dweight.slack));
  if (p->dbias.data) tl_row_put(&row, &p->dbias, j, tl_within(dbias.value, dbias.slack));
}
