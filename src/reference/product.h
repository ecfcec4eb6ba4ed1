// One element of a product in float64, with a bound on what f32 accumulation can do to it.
#pragma once

#include "reference/place.h"

#ifndef __CUDACC__
#include <math.h>
#endif

// On the GPU a warp takes a patch. Its rows lie in one row of sparse blocks.
enum { TL_PATCH_ROWS = 16, TL_PATCH_COLS = 32 };

TL_SHARED int32_t tl_patches(int32_t size, int32_t patch) { return (size + patch - 1) / patch; }

// The terms of a sum are numbered by k, or for a sparse a through all the blocks of its layout.
typedef struct {
  int64_t begin, end;
} tl_terms;

TL_SHARED tl_terms tl_terms_of(const tl_reference_product* p, tl_place dense) {
  const tl_reference_layout* layout = &p->running.layout;
  tl_terms terms = {0, p->k};
  if (p->terms) terms.begin = p->terms[0], terms.end = p->terms[1] > terms.begin ? p->terms[1] : terms.begin;
  if (p->a.blocked) {
    const int32_t row = (layout->heads > 1 ? dense.inner : 0) * layout->block_rows + dense.row / layout->block;
    terms.begin = (int64_t)layout->row_starts[row] * layout->block;
    terms.end = (int64_t)layout->row_starts[row + 1] * layout->block;
  }
  return terms;
}

TL_SHARED int32_t tl_term_k(const tl_reference_product* p, int64_t term) {
  const tl_reference_layout* layout = &p->running.layout;
  if (!p->a.blocked) return (int32_t)term;
  return layout->columns[term / layout->block] * layout->block + (int32_t)(term % layout->block);
}

TL_SHARED int64_t tl_left_offset(const tl_reference_product* p, tl_place at, int64_t term) {
  const tl_reference_layout* layout = &p->running.layout;
  if (p->a.blocked) {
    const int32_t block = (int32_t)(term / layout->block);
    at.inner = layout->numbers ? layout->numbers[block] : block;
    at.row %= layout->block;
    at.col = (int32_t)(term % layout->block);
  } else {
    at.row = p->gather_rows ? p->gather_rows[at.row] : at.row;
    at.col = p->gather_columns ? p->gather_columns[term] : (int32_t)term;
  }
  return tl_place_offset(&p->a, at);
}

TL_SHARED double tl_left_factor(const tl_reference_product* p, tl_place at, int64_t term) {
  return tl_get(p->a.data, p->a.dtype, tl_left_offset(p, at, term));
}

TL_SHARED double tl_right_factor(const tl_reference_product* p, tl_place at, int32_t k) {
  at.row = k;
  return tl_element_at(&p->b, at);
}

typedef struct {
  double sum, magnitudes;
  double peak;                     // of |sum| so far
  float before_run, heaviest_run;  // the magnitudes before this run of terms, and the most in any earlier run
} tl_dot;

enum { TL_DOT_RUN = 2048 };

TL_SHARED void tl_dot_end_run(tl_dot* dot) {
  dot->heaviest_run = fmaxf(dot->heaviest_run, (float)dot->magnitudes - dot->before_run);
  dot->before_run = (float)dot->magnitudes;
}

// Takes the fields of a tl_dot one by one, since the CPU holds each in a vector of its own.
TL_SHARED void tl_add_term(double* sum, double* magnitudes, double* peak, double a, double b) {
  *sum += a * b;
  *magnitudes += fabs(a) * fabs(b);
  *peak = fabs(*sum) > *peak ? fabs(*sum) : *peak;
}

TL_SHARED void tl_dot_add(tl_dot* dot, double a, double b) {
  tl_add_term(&dot->sum, &dot->magnitudes, &dot->peak, a, b);
}

// Each addition may cost half an f32 ulp of the running sum, which a split keeps to the weight of TL_MOST_TERMS terms.
// Its parts, at most 256 unless there must be more, are then added up.
TL_SHARED double tl_dot_drift(const tl_reference_product* p, tl_dot dot, double count) {
  const double whole = (count + 8) * dot.peak;
  if (p->unsplit || count <= TL_MOST_TERMS) return 0x1p-24 * whole;
  const double part = ((double)TL_MOST_TERMS / TL_DOT_RUN + 2) * dot.heaviest_run;
  return 0x1p-24 * fmin(whole, count * part + (256 + count / TL_MOST_TERMS) * dot.peak);
}

// Tensor cores also truncate small terms against large ones, and TF32 rounds both factors to 11 bits.
TL_SHARED tl_expected tl_dot_result(const tl_reference_product* p, tl_dot dot, tl_terms terms) {
  const double count = (double)(terms.end - terms.begin);
  tl_dot_end_run(&dot);
  const double slack = tl_dot_drift(p, dot, count) + (p->tf32 ? 0x1.01p-10 : 0x1p-20) * dot.magnitudes;
  const tl_expected result = {dot.sum, !isfinite(dot.sum)    ? 0
                                       : dot.peak >= 0x1p127 ? INFINITY
                                                             : slack + count * 0x1p-126};
  return result;
}
