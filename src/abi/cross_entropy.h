// Cross-entropy and its gradient: the problem that every backend takes, and the kernels' parameters.
#pragma once

#include "abi/positions.h"
#include "abi/rows.h"

typedef struct {
  tl_rows rows;
  tl_row_operand logits, lse;  // lse is written going forward, and read going backward
  tl_row_operand out;          // the loss, or the gradient
  tl_row_operand dloss;
  double scale;  // stands for dloss if that is not there
  tl_indices targets;
  tl_alarm alarm;
  int32_t ignore;
  bool backward;
} tl_cross_entropy_problem;

typedef struct {
  tl_cross_entropy_problem problem;
  tl_row_cut cut;
  float scale;
} tl_cross_entropy_params;

// The column that a target names, or -1 if its row is ignored. A bad target is reported, and then ignored.
TL_SHARED int tl_target_column(const tl_cross_entropy_problem* p, int target) {
  if (target == p->ignore) return -1;
  if (target >= 0 && target < p->rows.columns) return target;
  tl_raise_alarm(&p->alarm, &p->targets);
  return -1;
}
