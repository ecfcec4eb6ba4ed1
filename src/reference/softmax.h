// What softmax and its gradient mean, in float64, and how far a right f32 kernel may stray. The slack is relative to
// each element, so a small probability is held as closely as a large one.
#pragma once

#include "abi/softmax.h"
#include "reference/element.h"
#include "reference/lanes.h"
#include "reference/slack.h"

// A row's elements are its columns if dense, and those of its stored blocks if sparse.
typedef struct {
  const tl_softmax_problem* problem;
  int64_t index, length;
  int32_t first_block;
} tl_softmax_row;

// One operand along a row.
typedef struct {
  const tl_softmax_operand* operand;
  int64_t start;
} tl_softmax_line;

TL_SHARED tl_softmax_row tl_softmax_find_row(const tl_softmax_problem* p, int64_t index) {
  tl_softmax_row row = {p, index, p->columns, 0};
  if (p->block) {
    const int32_t* starts = p->row_starts + index % (p->shape[1] * p->shape[2]) / p->block;
    row.first_block = starts[0];
    row.length = (int64_t)(starts[1] - starts[0]) * p->block;
  }
  return row;
}

TL_SHARED int64_t tl_softmax_column(const tl_softmax_row* row, int64_t j) {
  const int64_t block = row->problem->block;
  return block ? row->problem->block_columns[row->first_block + j / block] * block + j % block : j;
}

// For x, y and out.
TL_SHARED tl_softmax_line tl_softmax_line_of(const tl_softmax_row* row, const tl_softmax_operand* operand) {
  const tl_softmax_problem* p = row->problem;
  const tl_softmax_line line = {operand, p->block ? row->index / (p->shape[1] * p->shape[2]) * operand->strides[0] +
                                                        row->index % p->block * operand->strides[2]
                                                  : tl_softmax_row_start(p, operand, row->index)};
  return line;
}

TL_SHARED int64_t tl_softmax_offset(const tl_softmax_row* row, tl_softmax_line line, int64_t j) {
  const int block = row->problem->block;
  if (!block) return line.start + j * line.operand->column_stride;
  const int64_t listed = row->first_block + j / block;
  const int64_t stored = line.operand->numbers ? line.operand->numbers[listed] : listed;
  return line.start + stored * line.operand->block_stride + j % block * line.operand->column_stride;
}

TL_SHARED double tl_softmax_get(const tl_softmax_row* row, tl_softmax_line line, int64_t j) {
  return tl_get(line.operand->data, line.operand->dtype, tl_softmax_offset(row, line, j));
}

TL_SHARED void tl_softmax_put(const tl_softmax_row* row, tl_softmax_line line, int64_t j, double value, double slack) {
  tl_put(line.operand->data, line.operand->dtype, tl_softmax_offset(row, line, j), value, slack);
}

// The relative error of a row's f32 sum. Dense configs bound every chain of additions and rescalings, whatever the
// width; a sparse row stays with one thread block, so its chains grow slowly with its length.
TL_SHARED double tl_softmax_sum_error(const tl_softmax_row* row) {
  const double length = (double)row->length;
  return TL_F32_ROUNDING * (64 + fmin(2 * length, 448.0) + (row->problem->block ? length / 4096 : 0));
}

// Element j's score. The slack is what forming it in f32 may lose: nothing for a positive scale alone, which kernels
// apply after taking the maximum away.
TL_SHARED tl_expected tl_softmax_score(const tl_softmax_row* row, tl_softmax_line x, int64_t j) {
  const tl_softmax_problem* p = row->problem;
  const int64_t column = tl_softmax_column(row, j);
  const tl_expected dropped = {-INFINITY, 0};
  if (p->causal_rows && column > row->index % p->causal_rows + p->causal_shift) return dropped;
  tl_expected score = {p->scale * tl_softmax_get(row, x, j), 0};
  if (p->scale != 1 && (p->term_count > 0 || p->scale < 0)) score.slack = 2 * TL_F32_ROUNDING * fabs(score.value);
  for (int i = 0; i < p->term_count; i++) {
    const tl_softmax_operand* term = &p->terms[i];
    const int64_t offset = tl_softmax_row_start(p, term, row->index) + column * term->column_stride;
    const double given = tl_get(term->data, term->dtype, offset);
    if (term->keeps && given == 0) return dropped;
    const double added = term->keeps ? 0 : given;
    score.value += added;
    if (added != 0) score.slack += TL_F32_ROUNDING * (fabs(score.value) + (term->dtype > TL_F32 ? fabs(added) : 0));
  }
  return score;
}

// exp(score - top), and as slack the most that f32 could add to it, if the result keeps a slack.
TL_SHARED tl_expected tl_softmax_weight(const tl_softmax_row* row, tl_expected score, double top) {
  tl_expected weight = {0, 0};
  if (score.value == -INFINITY) return weight;
  const double exponent = score.value - top;
  weight.value = exp(exponent);
  if (row->problem->out.dtype != TL_EXPECTED) return weight;
  weight.slack = exp(exponent + score.slack + 5 * TL_F32_ROUNDING * fabs(exponent)) - weight.value;
  return weight;
}

TL_SHARED void tl_softmax_forward_row(const tl_softmax_row* row, int lane, int lanes) {
  const tl_softmax_line x = tl_softmax_line_of(row, &row->problem->x),
                        out = tl_softmax_line_of(row, &row->problem->out);
  double top = -INFINITY, sum = 0, sum_slack = 0;
  for (int64_t j = lane; j < row->length; j += lanes) top = fmax(top, tl_softmax_score(row, x, j).value);
  top = tl_combine_lanes(top, true);
  for (int64_t j = lane; j < row->length; j += lanes) {
    const tl_expected weight = tl_softmax_weight(row, tl_softmax_score(row, x, j), top);
    sum += weight.value;
    sum_slack += weight.slack;
  }
  sum = tl_combine_lanes(sum, false);
  sum_slack = tl_combine_lanes(sum_slack, false);
  if (sum == 0 && row->problem->zero_if_empty) sum = 1;

  const double growth = (1 + sum_slack / sum) * (1 + tl_softmax_sum_error(row));
  for (int64_t j = lane; j < row->length; j += lanes) {
    const tl_expected score = tl_softmax_score(row, x, j), weight = tl_softmax_weight(row, score, top);
    const double slack = fmin(((weight.value + weight.slack) * growth - weight.value) / sum + TL_F32_FLUSHED, 1.0);
    tl_softmax_put(row, out, j, weight.value / sum, score.value == -INFINITY ? 0 : slack);
  }
}

TL_SHARED void tl_softmax_backward_row(const tl_softmax_row* row, int lane, int lanes) {
  const tl_softmax_problem* p = row->problem;
  const tl_softmax_line dy = tl_softmax_line_of(row, &p->x), y = tl_softmax_line_of(row, &p->y);
  const tl_softmax_line out = tl_softmax_line_of(row, &p->out);
  double dot = 0, magnitude = 0;
  for (int64_t j = lane; j < row->length; j += lanes) {
    const double product = tl_softmax_get(row, dy, j) * tl_softmax_get(row, y, j);
    dot += product;
    magnitude += fabs(product);
  }
  dot = tl_combine_lanes(dot, false);
  const double dot_slack = tl_softmax_sum_error(row) * tl_combine_lanes(magnitude, false) + TL_F32_FLUSHED;

  for (int64_t j = lane; j < row->length; j += lanes) {
    const double factor = p->scale * tl_softmax_get(row, y, j), value = factor * (tl_softmax_get(row, dy, j) - dot);
    const double flushed = TL_F32_FLUSHED * fmax(fabs(p->scale), 1.0);
    tl_softmax_put(row, out, j, value, fabs(factor) * dot_slack + 5 * TL_F32_ROUNDING * fabs(value) + flushed);
  }
}

TL_SHARED void tl_softmax_reference_row(const tl_softmax_problem* problem, int64_t index, int lane, int lanes) {
  const tl_softmax_row row = tl_softmax_find_row(problem, index);
  if (problem->backward) {
    tl_softmax_backward_row(&row, lane, lanes);
  } else {
    tl_softmax_forward_row(&row, lane, lanes);
  }
}
