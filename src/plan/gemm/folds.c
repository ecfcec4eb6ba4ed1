// A chain's reductions on our kernels: each patch leaves a partial result, and one more launch combines them.
#include "abi/gemm/folds.h"

#include "abi/integers.h"
#include "plan/gemm/backends.h"

bool tl_reduces_across(const tl_program* program) {
  for (int i = 0; i < program->length; i++) {
    if (program->steps[i].kind == TL_STEP_REDUCE && program->steps[i].which < TL_DOWN) return true;
  }
  return false;
}

// Group g's patches start at rows that are not multiples of 16, so their partial results are moved on by g.
static tl_folding divert_down(tl_plan* plan, const tl_schedule* s, int width, tl_instruction* step) {
  const bool grouped = s->shape == TL_SHAPE_M_GROUPS;
  const int count = tl_ceil_div(s->m, TL_SLAB_ROWS) + (grouped ? s->inner : 0);
  const tl_tensor t = tl_plan_temporary(plan, TL_F32, (tl_dims){4, {s->outer, grouped ? 1 : s->inner, count, width}});
  const tl_matrix result = step->operand;
  step->operand = tl_matrix_of(&t, false, false);
  if (grouped) step->operand.inner = step->operand.row;
  return (tl_folding){step->which - TL_DOWN,      step->operand, result, s->inner, width, count,
                      grouped ? s->offsets : NULL};
}

static tl_folding divert_across(tl_plan* plan, const tl_schedule* s, int patch_cols, tl_instruction* step) {
  const int inner = s->shape == TL_SHAPE_M_GROUPS ? 1 : s->inner, each = tl_ceil_div(s->tile_n, patch_cols);
  const int count = s->n / s->tile_n * each + tl_ceil_div(s->n % s->tile_n, patch_cols);
  const tl_tensor t = tl_plan_temporary(plan, TL_F32, (tl_dims){4, {s->outer, inner, count, s->m}});
  const tl_matrix result = tl_transposed(step->operand), partials = tl_matrix_of(&t, false, false);
  step->operand = tl_transposed(partials), step->a = s->tile_n, step->b = each;
  return (tl_folding){step->which, partials, result, inner, s->m, count, .offsets = NULL};
}

void tl_divert_folds(tl_plan* plan, tl_program* program, const tl_schedule* s, int patch_cols, tl_folds* folds) {
  folds->count = 0, folds->outer = s->outer;
  for (int i = 0, width = s->n; i < program->length; i++) {
    tl_instruction* step = &program->steps[i];
    width >>= tl_is_gate(step->kind);
    if (step->kind != TL_STEP_REDUCE) continue;
    folds->at[folds->count++] =
        step->which >= TL_DOWN ? divert_down(plan, s, width, step) : divert_across(plan, s, patch_cols, step);
  }
}

int tl_plan_folds(tl_plan* plan, const tl_folds* folds) {
  for (const tl_folding* f = folds->at; f < folds->at + folds->count; f++) {
    const int64_t grid = (int64_t)folds->outer * f->inner * tl_ceil_div(f->lines, 32);
    const tl_launch launch = {"gemm/folds", "fold", grid, 32 * TL_FOLDING_WARPS, .early = true};
    TL_TRY(TL_PLAN_KERNEL(plan, launch, f));
  }
  return 0;
}
