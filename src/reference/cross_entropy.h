// What cross-entropy and its gradient mean, in float64, and how far a right f32 kernel may stray.
#pragma once

#include "abi/cross_entropy.h"
#include "reference/rows.h"

// The exponent is rounded on its way to the hardware's exp2.
TL_SHARED tl_expected tl_exponential(double exponent) {
  const double value = exp(exponent);
  return tl_within(value, value * TL_F32_ROUNDING * (4 + 4 * tl_finite_size(exponent)));
}

TL_SHARED void tl_cross_entropy_forward_row(const tl_cross_entropy_problem* p, const tl_row* row, int target) {
  double top = -INFINITY;
  tl_expected total = {0, 0};
  for (int64_t j = row->lane; j < p->rows.columns; j += row->lanes) top = fmax(top, tl_row_get(row, &p->logits, j));
  top = tl_combine_lanes(top, true);
  for (int64_t j = row->lane; j < p->rows.columns; j += row->lanes) {
    const double logit = tl_row_get(row, &p->logits, j);
    if (logit != -INFINITY) tl_accumulate(&total, tl_exponential(logit - top), tl_row_sum_error(row));
  }
  const double sum = tl_combine_lanes(total.value, false), slack = tl_combine_lanes(total.slack, false);
  if (row->lane > 0) return;
  const tl_expected log_sum = tl_within(log(sum), 2 * slack / sum);  // partial sums are rescaled as well as added
  tl_row_put(row, &p->lse, 0, tl_sum_of(tl_exactly(top), log_sum));
  tl_row_put(row, &p->out, 0,
             target < 0 ? tl_exactly(0) : tl_sum_of(tl_exactly(top - tl_row_get(row, &p->logits, target)), log_sum));
}

TL_SHARED void tl_cross_entropy_backward_row(const tl_cross_entropy_problem* p, const tl_row* row, int target) {
  const double lse = tl_row_get(row, &p->lse, 0), dloss = tl_row_get_or(row, &p->dloss, 0, p->scale);
  for (int64_t j = row->lane; j < p->rows.columns; j += row->lanes) {
    tl_expected slope = tl_exponential(tl_row_get(row, &p->logits, j) - lse);
    if (p->lse.dtype == TL_F64) slope.slack += slope.value * expm1(TL_F32_ROUNDING * tl_finite_size(lse));
    slope.value -= j == target;
    tl_row_put(row, &p->out, j, target < 0 ? tl_exactly(0) : tl_product_of(slope, tl_exactly(dloss)));
  }
}

TL_SHARED void tl_cross_entropy_reference_row(const tl_cross_entropy_problem* p, int64_t index, int lane, int lanes) {
  const tl_row row = {&p->rows, index, lane, lanes};
  const int target = tl_target_column(p, p->targets.at[index]);
  if (p->backward) {
    tl_cross_entropy_backward_row(p, &row, target);
  } else {
    tl_cross_entropy_forward_row(p, &row, target);
  }
}
