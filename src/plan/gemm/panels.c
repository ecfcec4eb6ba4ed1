// Whether a Hopper kernel's loaders fetch the matrix of the chain's first step.
#include <string.h>

#include "plan/gemm/backends.h"

enum { PANEL_COLS = TL_LINE_BYTES / 2 };

static bool suits_tma(const tl_matrix* m) { return m->plain && m->row > 0 && m->dtype == TL_BF16; }

static bool adds_matrix(const tl_instruction* step) {
  return step->kind == TL_STEP_ADD && (float)step->a != 0 && !step->weight && suits_tma(&step->operand);
}

// In ping-pong the panels would hold up the other warpgroup's stages, and that hides the interpreter's wait anyway.
static bool has_ring_to_spare(const tl_hopper_params* p, const tl_launch* launch) {
  const bool is_dense = p->feeds[0].dense && p->feeds[1].dense;
  const int rows = p->common.gemm.schedule.tile_m, strips = rows / (p->pingpong ? 64 : 128);
  const bool has_room = rows * TL_LINE_BYTES <= p->stage_bytes && strips <= TL_MOST_PANEL_STRIPS;
  return is_dense && has_room && !p->has_parts && (!p->pingpong || tl_has_lone_tiles(p, launch));
}

static tl_matrix feed_panels(tl_hopper_params* p, const tl_matrix* m, int widening) {
  const tl_schedule* s = &p->common.gemm.schedule;
  tl_panel_feed* feed = &p->common.gemm.panel_feed;
  feed->panels_a_stage = (uint8_t)(p->stage_bytes / (s->tile_m * TL_LINE_BYTES));
  feed->widening = (uint8_t)widening, feed->by_inner = m->inner, feed->by_outer = m->outer;
  feed->read_once = (m->inner || s->inner == 1 || s->shape == TL_SHAPE_M_GROUPS) && (m->outer || s->outer == 1);
  p->panels = (uint8_t)tl_ceil_div(s->tile_n << widening, PANEL_COLS);
  return *m;
}

static bool streams_gradient(const tl_hopper_params* p, const tl_hopper_kernel* kernel) {
  const tl_schedule* s = &p->common.gemm.schedule;
  const tl_instruction* steps = p->common.gemm.chain.steps;
  if (steps->kind != TL_STEP_DACT || steps->which != TL_STEP_SWIGLU) return false;
  return tl_can_feed_gradient(kernel, s->shape, s->tile_n) && s->n % 8 == 0 && suits_tma(&steps[0].operand) &&
         suits_tma(&steps[1].operand) && suits_tma(&steps[2].operand);
}

// A factor or a bias may come before a matrix that is added, unless the order of the roundings must hold.
static tl_matrix take_addend(tl_hopper_params* p, bool batch_invariant) {
  tl_product* gemm = &p->common.gemm;
  tl_instruction *first = gemm->chain.steps, *end = first + gemm->chain.length;
  const bool scales = !batch_invariant && first->kind == TL_STEP_AFFINE && first->b == 0;
  const bool biases = !batch_invariant && tl_is_plain_row(first, TL_STEP_ADD);
  const tl_instruction* step = first + (scales || biases);
  if (!adds_matrix(step)) return (tl_matrix){0};
  const tl_matrix matrix = feed_panels(p, &step->operand, 0);
  gemm->panel_feed.scale = (float)(scales ? first->a : first->b), gemm->panel_feed.weight = (float)step->a;
  if (biases) first++->b = 1;
  memmove(first, step + 1, (size_t)(end - step - 1) * sizeof *step);
  gemm->chain.length -= (int)(step + 1 - first);
  tl_count_slabs(&p->common);
  return matrix;
}

tl_matrix tl_take_panels(tl_hopper_params* p, const tl_hopper_kernel* kernel, const tl_launch* launch,
                         bool batch_invariant) {
  if (!has_ring_to_spare(p, launch)) return (tl_matrix){0};
  if (!streams_gradient(p, kernel)) return take_addend(p, batch_invariant);
  p->common.slabs = 2;
  return feed_panels(p, &p->common.gemm.chain.steps->operand, 1);
}
