// Whether a Hopper kernel's loaders fetch the matrix that the chain starts by adding.
#include <string.h>

#include "plan/gemm/backends.h"

static bool adds_matrix(const tl_instruction* step) {
  const tl_matrix* m = &step->operand;
  return step->kind == TL_STEP_ADD && (float)step->a != 0 && !step->weight && m->plain && m->row > 0 &&
         m->dtype == TL_BF16;
}

// In ping-pong the panels would hold up the other warpgroup's stages, and that hides the interpreter's wait anyway.
static bool has_ring_to_spare(const tl_hopper_params* p, const tl_launch* launch) {
  const bool is_dense = p->feeds[0].dense && p->feeds[1].dense;
  const int rows = p->common.gemm.schedule.tile_m, strips = rows / (p->pingpong ? 64 : 128);
  const bool has_room = rows * TL_LINE_BYTES <= p->stage_bytes && strips <= TL_MOST_ADDEND_STRIPS;
  return is_dense && has_room && !p->has_parts && (!p->pingpong || tl_has_lone_tiles(p, launch));
}

// A factor or a bias may come first, unless the order of the roundings must hold.
tl_matrix tl_take_addend(tl_hopper_params* p, const tl_launch* launch, bool batch_invariant) {
  tl_product* gemm = &p->common.gemm;
  tl_instruction *first = gemm->chain.steps, *end = first + gemm->chain.length;
  const bool scales = !batch_invariant && first->kind == TL_STEP_AFFINE && first->b == 0;
  const bool biases = !batch_invariant && tl_is_plain_row(first, TL_STEP_ADD);
  const tl_instruction* step = first + (scales || biases);
  if (!adds_matrix(step) || !has_ring_to_spare(p, launch)) return (tl_matrix){0};
  const tl_matrix matrix = step->operand;
  gemm->addend.scale = (float)(scales ? first->a : first->b), gemm->addend.weight = (float)step->a;
  gemm->addend.panels_a_stage = (uint8_t)(p->stage_bytes / (gemm->schedule.tile_m * TL_LINE_BYTES));
  gemm->addend.by_inner = matrix.inner, gemm->addend.by_outer = matrix.outer;
  p->addend_panels = (uint8_t)tl_ceil_div(gemm->schedule.tile_n, TL_LINE_BYTES / 2);
  if (biases) first++->b = 1;
  memmove(first, step + 1, (size_t)(end - step - 1) * sizeof *step);
  gemm->chain.length -= (int)(step + 1 - first);
  tl_count_slabs(&p->common);
  return matrix;
}
