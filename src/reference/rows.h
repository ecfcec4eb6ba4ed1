// What the references of the ops on rows share.
#pragma once

#include "abi/rows.h"
#include "reference/element.h"
#include "reference/lanes.h"
#include "reference/slack.h"

// A row, and which of its lanes the caller is.
typedef struct {
  const tl_rows* rows;
  int64_t index;
  int lane, lanes;
} tl_row;

TL_SHARED_ONCE double tl_row_get(const tl_row* row, const tl_row_operand* o, int64_t column) {
  return tl_get(o->data, o->dtype, tl_row_start(row->rows, o, row->index) + column * o->column_stride);
}

TL_SHARED double tl_row_get_or(const tl_row* row, const tl_row_operand* o, int64_t column, double otherwise) {
  return o->data ? tl_row_get(row, o, column) : otherwise;
}

TL_SHARED_ONCE void tl_row_put(const tl_row* row, const tl_row_operand* o, int64_t column, tl_expected x) {
  tl_put(o->data, o->dtype, tl_row_start(row->rows, o, row->index) + column * o->column_stride, x.value, x.slack);
}

// The relative error of a row's f32 sum. Configs bound every chain of additions, whatever the width.
TL_SHARED double tl_row_sum_error(const tl_row* row) {
  return TL_F32_ROUNDING * (8 + fmin((double)row->rows->columns, 248.0));
}

// Adds a term to a sum that has this relative error.
TL_SHARED void tl_accumulate(tl_expected* total, tl_expected term, double error) {
  total->value += term.value, total->slack += term.slack + error * fabs(term.value);
}

// The mean of a row, given each lane's total.
TL_SHARED tl_expected tl_row_mean(const tl_row* row, tl_expected total) {
  const tl_expected sum = tl_within(tl_combine_lanes(total.value, false), tl_combine_lanes(total.slack, false));
  const tl_expected mean = {sum.value / (double)row->rows->columns, sum.slack / (double)row->rows->columns};
  return mean;
}
