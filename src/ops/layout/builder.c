#include "ops/layout/builder.h"

#include <stdlib.h>

#include "core/array.h"
#include "core/error.h"

struct tl_builder {
  const char* op;
  tl_grid grid;
  int32_t* row_lengths;
  int32_t* runs;  // a run is its first column and then, if it has more, minus its end
  int64_t length, capacity;
  int64_t count, row, done;  // the blocks so far, the latest row, and where its latest run ended
};

tl_builder* tl_builder_create(const char* op, const tl_grid* grid) {
  if (tl_layout_vet_grid(op, grid)) return NULL;
  tl_builder* b = malloc(sizeof *b);
  int32_t* row_lengths = calloc((size_t)(grid->heads * grid->block_rows) + 1, sizeof *row_lengths);
  if (!b || !row_lengths) return free(b), free(row_lengths), tl_refuse("%s: out of host memory", op);
  *b = (tl_builder){.op = op, .grid = *grid, .row_lengths = row_lengths};
  return b;
}

void tl_builder_destroy(tl_builder* b) {
  if (b) free(b->row_lengths), free(b->runs);
  free(b);
}

static int make_room(tl_builder* b) {
  int32_t* runs = tl_array_reserve(b->runs, &b->capacity, b->length + 2, sizeof *runs);
  if (!runs) return tl_fail("%s: out of host memory", b->op);
  b->runs = runs;
  return 0;
}

int tl_builder_keep(tl_builder* b, int64_t row, int64_t from, int64_t to) {
  if (row != b->row) b->row = row, b->done = 0;
  from = tl_most(from, b->done), to = tl_least(to, b->grid.block_cols);
  if (from >= to) return 0;
  TL_TRY(tl_layout_vet_count(b->op, (double)(b->count + to - from)));
  TL_TRY(make_room(b));
  b->runs[b->length++] = (int32_t)from;
  if (to - from > 1) b->runs[b->length++] = (int32_t)-to;
  b->row_lengths[row] += (int32_t)(to - from), b->count += to - from, b->done = to;
  return 0;
}

tl_layout* tl_builder_finish(const tl_builder* b) {
  tl_layout* l = tl_layout_allocate(&b->grid, b->count);
  if (!l) return NULL;
  int32_t *starts = (int32_t*)tl_layout_row_starts(l)->data, *columns = (int32_t*)tl_layout_columns(l)->data;
  for (int32_t row = 0; row < l->heads * l->block_rows; row++) starts[row + 1] = starts[row] + b->row_lengths[row];
  for (int64_t i = 0; i < b->length; i++) {
    const int32_t entry = b->runs[i];
    const int32_t from = entry < 0 ? b->runs[i - 1] + 1 : entry, to = entry < 0 ? -entry : entry + 1;
    for (int32_t c = from; c < to; c++) *columns++ = c;
  }
  return l;
}

tl_layout* tl_build_layout(const char* op, const tl_grid* grid, int (*fill)(tl_builder*, const void* subject),
                           const void* subject) {
  tl_builder* b = tl_builder_create(op, grid);
  tl_layout* l = b && fill(b, subject) == 0 ? tl_builder_finish(b) : NULL;
  tl_builder_destroy(b);
  return l;
}
