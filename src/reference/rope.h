// What the rotary embedding means for one pair of columns, in float64.
#pragma once

#include "abi/rope.h"
#include "reference/element.h"
#include "reference/slack.h"

// A row has a unit for each pair, and then one for each column that passes through.
TL_SHARED int64_t tl_rope_units(const tl_rope_problem* p) { return p->width - p->pairs; }

TL_SHARED double tl_rope_angle(const tl_rope_table* table, int64_t row, int64_t pair) {
  return tl_get(table->data, table->dtype, row * table->row_stride + pair * table->column_stride);
}

TL_SHARED double tl_rope_get(const tl_rope_problem* p, tl_offsets at, int64_t column) {
  return tl_get(p->rows.operands[1].data, p->rows.operands[1].dtype, at.of[1] + column * p->column_strides[1]);
}

TL_SHARED_ONCE void tl_rope_put(const tl_rope_problem* p, tl_offsets at, int64_t column, tl_expected x) {
  tl_put(p->rows.operands[0].data, p->rows.operands[0].dtype, at.of[0] + column * p->column_strides[0], x.value,
         x.slack);
}

TL_SHARED void tl_rope_element(const tl_rope_problem* p, int64_t index) {
  const int64_t unit = index % tl_rope_units(p);
  const tl_offsets at = tl_walk_offsets(&p->rows, 0, index / tl_rope_units(p));
  if (unit >= p->pairs) {
    tl_rope_put(p, at, unit + p->pairs, tl_exactly(tl_rope_get(p, at, unit + p->pairs)));
    return;
  }
  const int64_t row = p->positions.indices.at ? tl_bounded_at(&p->positions, at.of[2]) : at.of[2];
  const int64_t first = p->interleaved ? 2 * unit : unit, second = first + (p->interleaved ? 1 : p->pairs);
  const double a = tl_rope_get(p, at, first), b = tl_rope_get(p, at, second);
  const double cosine = tl_rope_angle(&p->cos, row, unit),
               sine = tl_rope_angle(&p->sin, row, unit) * (p->inverse ? -1 : 1);
  tl_rope_put(p, at, first, tl_sum_of(tl_exactly(a * cosine), tl_exactly(-b * sine)));
  tl_rope_put(p, at, second, tl_sum_of(tl_exactly(a * sine), tl_exactly(b * cosine)));
}
