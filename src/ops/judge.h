// The checker's passes over tensors. Each runs on the device that holds the data.
#pragma once

#include "core/types.h"

// All four views have one shape. If `want` holds tl_expected, each element brings its own slack. Otherwise the slack is
// rtol * |want| + atol * scale, where the scale is 1 if `rows` has no data, and else the root of the largest of
// `mean_square`, `rows` and `columns`.
typedef struct {
  tl_view got, want;
  tl_view rows, columns;  // f64: the mean square of each element's row and column
  double mean_square, rtol, atol;
  bool rounds;  // whether the bound adds the rounding to got's dtype to the slack
} tl_comparison;

// The count of wrong elements, and the worst one.
typedef struct {
  int64_t wrong;
  int64_t index;  // in row-major order; -1 if there are no elements
  double ratio;   // the error over the bound
  double got, want, bound;
} tl_finding;

int tl_judge(const tl_comparison* comparison, tl_finding* finding);

// Copies bit for bit between views of one shape and dtype. With `poison`, leaves every bit of `from` set.
int tl_move(const tl_view* to, const tl_view* from, bool poison);

// Writes the squares of `from` to the f64 view `to`, with 0 for an infinity or a NaN.
int tl_finite_squares(const tl_view* to, const tl_view* from);
