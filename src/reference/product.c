// A product on the CPU. Each element adds its terms one by one, in order, as on the GPU. The speed comes from taking a
// tile of elements at a time: their factors are widened once, and neighbouring sums share vector instructions.
#include "reference/product.h"

#include <string.h>

#include "reference/host.h"

// A tile has at most TILE rows and columns, and takes DEPTH terms at a time. A strip is STRIP elements of one row.
enum { TILE = 64, DEPTH = 64, STRIP = 8 };
_Static_assert(TILE % STRIP == 0 && TL_DOT_RUN % DEPTH == 0, "a strip ends with its tile, and a panel with its run");

// Factors by term, then by row of a or column of b. The spare strip spreads a line over the cache's sets.
typedef double panel[DEPTH][TILE + STRIP];

typedef struct {
  tl_place corner;  // in the running matrix
  int rows, cols;
} tile;

// Where a panel's factors lie in their matrix: each at its term's offset in the first line, plus its line's from
// there. Lines past the last have the offset 0, so they fill the last strip with copies of the first.
typedef struct {
  int64_t of_line[TILE], of_term[DEPTH];
  int lines, terms;
} offsets;

static int at_most(int limit, int64_t count) { return count < limit ? (int)count : limit; }

static inline void widen_from(const void* data, tl_dtype dtype, const offsets* at, panel to) {
  for (int first = 0; first < at->lines; first += STRIP) {
    for (int t = 0; t < at->terms; t++) {
#pragma GCC unroll 8
      for (int j = 0; j < STRIP; j++) to[t][first + j] = tl_get(data, dtype, at->of_line[first + j] + at->of_term[t]);
    }
  }
}

// A constant dtype takes tl_get's switch out of the loops.
static void widen(const tl_matrix* m, const offsets* at, panel to) {
  switch (m->dtype) {
    case TL_BF16: widen_from(m->data, TL_BF16, at, to); break;
    case TL_F16: widen_from(m->data, TL_F16, at, to); break;
    case TL_F32: widen_from(m->data, TL_F32, at, to); break;
    default: widen_from(m->data, m->dtype, at, to);
  }
}

static void load_left(const tl_reference_product* p, tl_place top, int rows, int64_t first, int terms, panel to) {
  offsets at = {.lines = rows, .terms = terms};
  for (int t = 0; t < terms; t++) at.of_term[t] = tl_left_offset(p, top, first + t);
  for (int i = 0; i < rows; i++, top.row++) at.of_line[i] = tl_left_offset(p, top, first) - at.of_term[0];
  widen(&p->a, &at, to);
}

static void load_right(const tl_reference_product* p, tl_place top, int cols, int64_t first, int terms, panel to) {
  offsets at = {.lines = cols, .terms = terms};
  for (int t = 0; t < terms; t++) {
    top.row = tl_term_k(p, first + t);
    at.of_term[t] = tl_place_offset(&p->b, top);
  }
  for (int j = 0; j < cols; j++) at.of_line[j] = j * p->b.col;
  widen(&p->b, &at, to);
}

// The sums are held field by field, and the loop over them is unrolled, so that they stay in vector registers. The
// pragma counts pairs: GCC makes this half as fast if it may unroll the whole strip before it vectorizes.
static void add_to_strip(tl_dot dots[STRIP], panel left, int row, panel right, int col, int terms) {
  double sum[STRIP], magnitudes[STRIP], peak[STRIP];
  for (int j = 0; j < STRIP; j++) sum[j] = dots[j].sum, magnitudes[j] = dots[j].magnitudes, peak[j] = dots[j].peak;
  for (int t = 0; t < terms; t++) {
#pragma GCC unroll 4
    for (int j = 0; j < STRIP; j++) tl_add_term(&sum[j], &magnitudes[j], &peak[j], left[t][row], right[t][col + j]);
  }
  for (int j = 0; j < STRIP; j++) dots[j].sum = sum[j], dots[j].magnitudes = magnitudes[j], dots[j].peak = peak[j];
}

static void add_values_to_strip(tl_dot dots[STRIP], panel left, int row, panel right, int col, int terms) {
  double sum[STRIP];
  for (int j = 0; j < STRIP; j++) sum[j] = dots[j].sum;
  for (int t = 0; t < terms; t++) {
#pragma GCC unroll 8
    for (int j = 0; j < STRIP; j++) sum[j] += left[t][row] * right[t][col + j];
  }
  for (int j = 0; j < STRIP; j++) dots[j].sum = sum[j];
}

static void multiply_tile(const tl_reference_product* p, tile part) {
  const tl_place top = tl_dense_place(&p->running, part.corner);
  const tl_terms terms = tl_terms_of(p, top);
  tl_dot dots[TILE][TILE];
  panel left, right;
  memset(dots, 0, part.rows * sizeof dots[0]);
  for (int64_t first = terms.begin; first < terms.end; first += DEPTH) {
    const int count = at_most(DEPTH, terms.end - first);
    const bool ends_run = (first + count - terms.begin) % TL_DOT_RUN == 0;
    load_left(p, top, part.rows, first, count, left);
    load_right(p, top, part.cols, first, count, right);
    for (int i = 0; i < part.rows; i++) {
      for (int j = 0; j < part.cols; j += STRIP) {
        (p->values_only ? add_values_to_strip : add_to_strip)(&dots[i][j], left, i, right, j, count);
      }
      for (int j = 0; ends_run && j < part.cols; j++) tl_dot_end_run(&dots[i][j]);
    }
  }
  for (int i = 0; i < part.rows; i++) {
    for (int j = 0; j < part.cols; j++) {
      const tl_place at = {part.corner.outer, part.corner.inner, part.corner.row + i, part.corner.col + j};
      *tl_running_at(&p->running, at) = tl_dot_result(p, dots[i][j], terms);
    }
  }
}

void tl_product_on_cpu(const void* params) {
  const tl_reference_product* p = params;
  const tl_running* r = &p->running;
  // A tile's rows share their terms, so they lie in one row of a sparse a's blocks.
  const int height = p->a.blocked ? at_most(TILE, r->layout.block) : TILE;
  for (int64_t batch = 0; batch < (int64_t)r->outer * r->inner; batch++) {
    for (int64_t row = tl_first_row(r); row < tl_end_row(r); row += height) {
      for (int64_t col = 0; col < r->n; col += TILE) {
        const tl_place corner = {(int32_t)(batch / r->inner), (int32_t)(batch % r->inner), (int32_t)row, (int32_t)col};
        multiply_tile(p, (tile){corner, at_most(height, tl_end_row(r) - row), at_most(TILE, r->n - col)});
      }
    }
  }
}
