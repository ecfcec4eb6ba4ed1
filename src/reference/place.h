// Where an element of the running matrix is, in it and in the matrices that line up with it.
#pragma once

#include "abi/gemm/reference.h"
#include "reference/element.h"

enum { TL_REFERENCE_THREADS = 64 };

typedef struct {
  int32_t outer, inner, row, col;
} tl_place;

TL_SHARED int64_t tl_running_count(const tl_running* r) { return (int64_t)r->outer * r->inner * r->m * r->n; }

TL_SHARED int32_t tl_first_row(const tl_running* r) { return r->rows ? r->rows[0] : 0; }
TL_SHARED int32_t tl_end_row(const tl_running* r) { return r->rows ? r->rows[1] : r->m; }

TL_SHARED tl_place tl_nth_place(const tl_running* r, int64_t index) {
  const int64_t row = index / r->n, batch = row / r->m;
  const tl_place place = {(int32_t)(batch / r->inner), (int32_t)(batch % r->inner), (int32_t)(row % r->m),
                          (int32_t)(index % r->n)};
  return place;
}

// A place in a stored block, as a place in the dense matrix that the blocks stand for.
TL_SHARED tl_place tl_dense_place(const tl_running* r, tl_place at) {
  if (!r->x.blocked) return at;
  const tl_reference_layout* layout = &r->layout;
  const int32_t row = layout->rows[at.inner];
  const tl_place dense = {at.outer, row / layout->block_rows, row % layout->block_rows * layout->block + at.row,
                          layout->columns[at.inner] * layout->block + at.col};
  return dense;
}

TL_SHARED int64_t tl_place_offset(const tl_matrix* m, tl_place at) {
  return at.outer * m->outer + at.inner * m->inner + at.row * m->row + at.col * m->col;
}

TL_SHARED double tl_element_at(const tl_matrix* m, tl_place at) {
  return tl_get(m->data, m->dtype, tl_place_offset(m, at));
}

TL_SHARED tl_expected* tl_running_at(const tl_running* r, tl_place at) {
  return (tl_expected*)r->x.data + tl_place_offset(&r->x, at);
}
