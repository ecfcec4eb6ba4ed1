// What topk, route, take and index_copy mean for one element of their results.
#pragma once

#include "abi/routing.h"
#include "reference/glue.h"
#include "reference/rows.h"

// An entry goes after all those that are less. The host sorts otherwise, since this takes count² steps.
TL_SHARED void tl_sort_element(const tl_sort_pass* pass, int64_t place) {
  const uint64_t entry = tl_entry_of(tl_bounded_at(&pass->positions, place), place);
  int64_t rank = 0;
  for (int64_t other = 0; other < pass->positions.count; other++) {
    rank += tl_entry_of(tl_bounded_at(&pass->positions, other), other) < entry;
  }
  pass->to[rank] = entry;
}

// NaN is the largest.
TL_SHARED bool tl_exceeds(double a, double b) { return a > b || (isnan(a) && !isnan(b)); }

// An element's rank is how many come before it. Looking at the nearest first soon finds k of them, in any row.
TL_SHARED void tl_topk_element(const tl_topk_problem* p, int64_t index) {
  const int64_t columns = p->rows.columns, j = index % columns;
  const tl_row row = {&p->rows, index / columns, 0, 1};
  const double value = tl_row_get(&row, &p->x, j);
  int rank = 0;
  for (int64_t apart = 1; rank < p->k && (apart <= j || j + apart < columns); apart++) {
    if (apart <= j) rank += !tl_exceeds(value, tl_row_get(&row, &p->x, j - apart));
    if (j + apart < columns) rank += tl_exceeds(tl_row_get(&row, &p->x, j + apart), value);
  }
  if (rank >= p->k) return;
  tl_row_put(&row, &p->values, rank, tl_exactly(value));
  tl_row_put(&row, &p->positions, rank, tl_exactly((double)j));
}

TL_SHARED void tl_put_position(const tl_walk_operand* to, int64_t place, int64_t position) {
  tl_put(to->data, to->dtype, place, (double)position, 0);
}

// For each sorted row and for their end. The experts after the last row's, up to this one's, start here.
TL_SHARED void tl_route_element(const tl_route_problem* p, int64_t row) {
  const int before = row > 0 ? tl_entry_value(p->sorted[row - 1]) : -1;
  const int own = row < p->pairs ? tl_entry_value(p->sorted[row]) : p->experts;
  for (int expert = own; expert > before; expert--) tl_put_position(&p->offsets, expert, row);
  if (row == p->pairs) return;
  const int pair = tl_entry_place(p->sorted[row]);
  tl_put_position(&p->gather, row, pair / p->k);
  tl_put_position(&p->slots, pair, row);
}

// For each entry and for their end.
TL_SHARED void tl_grouping_element(const tl_grouping_problem* p, int64_t i) {
  const int64_t count = p->count, places = 2 * count + 1;
  int64_t start = i;
  if (i < count) {
    const int value = tl_entry_value(p->sorted[i]);
    p->table[count + 1 + i] = value, p->table[places + i] = tl_entry_place(p->sorted[i]);
    for (int64_t end = i > 0 && tl_entry_value(p->sorted[i - 1]) == value ? count : i; start < end;) {
      const int64_t middle = (start + end) / 2;
      if (tl_entry_value(p->sorted[middle]) == value) {
        start = middle + 1;
      } else {
        end = middle;
      }
    }
  }
  p->table[i] = places + start;
}

// The listed row that index_copy takes i-th, or -1 if a later one names the same row and so wins.
TL_SHARED int tl_winning_row(const tl_move_problem* p, int i) {
  const tl_bounded_positions* positions = &p->positions;
  if (p->sorted) {
    const bool loses = i + 1 < positions->count && tl_entry_value(p->sorted[i + 1]) == tl_entry_value(p->sorted[i]);
    return loses ? -1 : tl_entry_place(p->sorted[i]);
  }
  bool loses = false;
  for (int later = i + 1; later < positions->count; later++) {
    loses |= positions->indices.at[later] == positions->indices.at[i];
  }
  return loses ? -1 : i;
}

// Where a listed row lies in the destination and in the source, if it has one position. False if it is not to move.
TL_SHARED bool tl_find_move(const tl_move_problem* p, int64_t i, tl_offsets* at) {
  const int64_t row = p->scatters ? tl_winning_row(p, (int)i) : i;
  if (row < 0) return false;
  const int64_t listed = tl_walk_offsets(&p->listed, 0, row).of[1];
  const int64_t indexed = tl_bounded_at(&p->positions, row) * p->indexed_stride;
  at->of[0] += p->scatters ? indexed : listed, at->of[1] += p->scatters ? listed : indexed;
  return true;
}

TL_SHARED void tl_sum_rows_element(const tl_move_problem* p, int64_t row, tl_offsets at) {
  const tl_walk_operand *out = &p->row.operands[0], *x = out + 1;
  const tl_offsets listed = tl_walk_offsets(&p->listed, 0, row);
  tl_expected total = {0, 0};
  for (int term = 0; term < p->terms; term++) {
    const double weight = tl_operand_get(&p->listed.operands[2], listed.of[2] + term * p->weight_stride);
    const int64_t source = at.of[1] + tl_bounded_at(&p->positions, row * p->terms + term) * p->indexed_stride;
    tl_accumulate(&total, tl_exactly(weight * tl_operand_get(x, source)), TL_F32_ROUNDING * (p->terms + 1.0));
  }
  total = tl_within(total.value, total.slack);
  tl_put(out->data, out->dtype, at.of[0] + listed.of[1], total.value, total.slack);
}

// `index` counts a row's elements first, then the listed rows.
TL_SHARED void tl_move_rows_element(const tl_move_problem* p, int64_t index) {
  const tl_walk_operand *to = &p->row.operands[0], *from = to + 1;
  tl_offsets at = tl_walk_offsets(&p->row, 0, index % p->row.count);
  if (p->sums) {
    tl_sum_rows_element(p, index / p->row.count, at);
  } else if (!tl_find_move(p, index / p->row.count, &at)) {
    return;
  } else if (to->dtype == from->dtype) {
    tl_move_bits(to, from, at);
  } else {
    tl_put(to->data, to->dtype, at.of[0], tl_operand_get(from, at.of[1]), 0);
  }
}
