// A chain's reduction of one row or column of the running matrix, in float64.
#pragma once

#include "reference/place.h"
#include "reference/slack.h"

typedef struct {
  const tl_expected* first;
  int64_t apart, length;
} tl_line;

// Kernels add a patch's values, and then share the patches' sums among 32 threads.
TL_SHARED double tl_fold_roundings(tl_line line) { return (128 + (double)line.length / 32) * 0x1p-24; }

TL_SHARED tl_expected tl_sum_of_line(tl_line line, bool squares) {
  double sum = 0, slack = 0, mass = 0;
  for (int64_t i = 0; i < line.length; i++) {
    const tl_expected x = line.first[i * line.apart], term = squares ? tl_product_of(x, x) : x;
    sum += term.value, slack += term.slack, mass += fabs(term.value);
  }
  return tl_within(sum, mass > 0x1p127 ? INFINITY : slack + tl_fold_roundings(line) * mass);
}

// Both this and the next rise with every value, and fall no faster, so their slack is what the values' can add.
TL_SHARED tl_expected tl_max_of_line(tl_line line) {
  double top = -INFINITY, highest = -INFINITY;
  for (int64_t i = 0; i < line.length; i++) {
    const tl_expected x = line.first[i * line.apart];
    top = isnan(x.value) || x.value > top ? x.value : top, highest = fmax(highest, x.value + x.slack);
  }
  return tl_within(top, highest - top);
}

TL_SHARED tl_expected tl_logsumexp_of_line(tl_line line) {
  const tl_expected top = tl_max_of_line(line);
  if (!isfinite(top.value)) return top;
  double sum = 0, most = 0;
  for (int64_t i = 0; i < line.length; i++) {
    const tl_expected x = line.first[i * line.apart];
    sum += exp(x.value - top.value), most += exp(x.value + x.slack - top.value);
  }
  const double own = TL_APPROXIMATION * (1 + log(sum)) + TL_ROUNDINGS * fabs(top.value) + tl_fold_roundings(line);
  return tl_within(top.value + log(sum), log(most / sum) + own);
}

TL_SHARED int64_t tl_line_count(const tl_reference_chain* c) {
  const tl_running* r = &c->running;
  return (int64_t)r->outer * r->inner * (c->chain.steps[c->step].which >= TL_DOWN ? r->n : r->m);
}

TL_SHARED void tl_reduce_line(const tl_reference_chain* c, int64_t index) {
  const tl_running* r = &c->running;
  const tl_instruction* step = &c->chain.steps[c->step];
  const bool down = step->which >= TL_DOWN;
  const int32_t lines = down ? r->n : r->m, nth = (int32_t)(index % lines), top = tl_first_row(r), end = tl_end_row(r);
  if (!down && (nth < top || nth >= end)) return;
  const tl_place at = {(int32_t)(index / lines / r->inner), (int32_t)(index / lines % r->inner), down ? top : nth,
                       down ? nth : 0};
  const tl_line line = {tl_running_at(r, at), down ? r->x.row : r->x.col, down ? end - top : r->n};
  const int fold = step->which % TL_DOWN;
  const tl_expected y = fold == TL_FOLD_LOGSUMEXP ? tl_logsumexp_of_line(line)
                        : fold == TL_FOLD_MAX     ? tl_max_of_line(line)
                                                  : tl_sum_of_line(line, fold == TL_FOLD_SUM_SQUARES);
  tl_put(step->operand.data, step->operand.dtype, tl_place_offset(&step->operand, at), y.value, y.slack);
}
