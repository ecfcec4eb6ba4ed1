// How a Hopper kernel ends a tile: whether TMA stores the result, and whether the chain needs the interpreter.
#include <math.h>

#include "plan/gemm/backends.h"

// Whether each slab of a sparse result is rows of one block.
static bool has_whole_slabs(const tl_product* gemm, const tl_matrix* m) {
  const int cols = TL_LINE_BYTES / 2;
  const bool fits = 1 << gemm->sparsity.shift >= cols && gemm->schedule.tile_n % cols == 0;
  return fits && m->dtype != TL_F32 && m->col == 1 && m->row != 0;
}

// TMA writes whole units of 16 bytes, even at the tensor's edge.
static tl_result_form result_form(const tl_product* gemm, const tl_matrix* m) {
  const tl_schedule* s = &gemm->schedule;
  int gates = 0;
  for (int i = 0; i < gemm->chain.length; i++) {
    gates += tl_is_gate(gemm->chain.steps[i].kind);
    if (gemm->chain.steps[i].kind == TL_STEP_DACT || gemm->chain.steps[i].kind == TL_STEP_QUANTIZE)
      return TL_RESULT_SLOW;
  }
  if (gemm->chain.steps[gemm->chain.length - 1].kind != TL_STEP_STORE) return TL_RESULT_SLOW;
  if (!m->aligned) return TL_RESULT_SLOW;
  if (m->blocked) return has_whole_slabs(gemm, m) && gates == 0 ? TL_RESULT_BLOCKS : TL_RESULT_SLOW;
  const bool in_rows = m->col == 1 && (m->row != 0 || s->m == 1) && (s->n >> gates) * tl_dtype_size(m->dtype) % 16 == 0;
  if (m->dtype == TL_F32 && (gates > 0 || gemm->chain.symmetric)) return TL_RESULT_SLOW;
  if (gemm->chain.symmetric && m->row >= TL_MOST_LINE_STRIDE) return TL_RESULT_SLOW;
  const bool may_turn = gates == 0 && s->shape != TL_SHAPE_M_GROUPS && !gemm->chain.symmetric;
  if (m->row == 1 && (int64_t)s->m * tl_dtype_size(m->dtype) % 16 == 0 && may_turn) return TL_RESULT_COLUMNS;
  return !in_rows || gates > 1 ? TL_RESULT_SLOW : gates ? TL_RESULT_GATED : TL_RESULT_ROWS;
}

// Whether no patch takes the slow way. Shares of one width all have a map for their last slab.
static bool sends_every_patch(const tl_product* gemm) {
  const tl_schedule* s = &gemm->schedule;
  const bool alike = !s->share || (!s->unsplit && s->tile_n % s->share == 0);
  return alike && !gemm->chain.symmetric && s->shape != TL_SHAPE_M_GROUPS;
}

void tl_choose_sender(tl_product* gemm, const tl_hopper_kernel* kernel) {
  tl_instruction* last = &gemm->chain.steps[gemm->chain.length - 1];
  const tl_result_form form = result_form(gemm, &last->operand);
  const bool is_crowded = kernel->rows / 64 * kernel->cols > 256;
  if (form == TL_RESULT_SLOW || (last->operand.dtype == TL_F32 && is_crowded)) return;
  last->kind = TL_STEP_SEND, last->which = 3 * (int)form + (int)last->operand.dtype;
}

bool tl_only_sends(const tl_product* gemm) {
  const tl_instruction* last = &gemm->chain.steps[gemm->chain.length - 1];
  for (const tl_instruction* step = gemm->chain.steps; step < last; step++) {
    if (step->kind == TL_STEP_STORE) return false;
  }
  return last->kind == TL_STEP_SEND && sends_every_patch(gemm);
}

// Whether the step adds a number for each column, or if `turned`, for each row.
static bool is_bias(const tl_instruction* step, bool turned) {
  const tl_matrix* m = &step->operand;
  const bool adds =
      step->kind == TL_STEP_STAGED_ADD || (step->kind == TL_STEP_ADD && !step->weight && (float)step->a != 0);
  return adds && (turned ? m->row && !m->col : m->col && !m->row);
}

// A stream halves a GELU's input with the bias, which is exact but for the least numbers of f32.
static bool is_streamed(const tl_instruction* step, const tl_instruction* bias, tl_result_form form) {
  if (step->kind == TL_STEP_SILU) return form == TL_RESULT_ROWS;
  if (step->kind != TL_STEP_COARSE_GELU) return step->kind == TL_STEP_RELU || step->kind == TL_STEP_SWIGLU;
  return step->which == TL_HALVED || !bias || (bias->a == 1 && bias->operand.dtype != TL_F32);
}

// The quick way and the streams are only for a dense result in bf16.
static bool is_usual(const tl_instruction* send) { return send->operand.dtype == TL_BF16 && !send->operand.blocked; }

tl_ending tl_stream_of(const tl_hopper_params* p, const tl_hopper_kernel* kernel) {
  const tl_program* chain = &p->common.gemm.chain;
  const tl_instruction *step = chain->steps, *last = &chain->steps[chain->length - 1];
  const tl_result_form form = last->which / 3;
  tl_ending e = {
      .function = TL_STEP_RELU, .has_bias = is_bias(step, form == TL_RESULT_COLUMNS), .scale = 1, .floor = -INFINITY};
  if (e.has_bias) e.scale = (float)step++->b;
  if (is_streamed(step, e.has_bias ? chain->steps : NULL, form)) e.function = step++->kind, e.floor = 0;
  e.has_factors = form == TL_RESULT_ROWS && (step->kind == TL_STEP_STAGED_MUL || tl_is_plain_row(step, TL_STEP_MUL));
  if (e.has_factors) e.addend = (float)step++->b;
  const bool clamps = form == TL_RESULT_ROWS && step->kind == TL_STEP_CLAMP;
  e.low = clamps ? (float)step->a : -INFINITY, e.high = clamps ? (float)step++->b : INFINITY;
  e.has_more = e.has_factors || clamps;
  if (step->kind != TL_STEP_SEND || !sends_every_patch(&p->common.gemm)) return e;
  const bool can_stream = is_usual(last) && p->common.slabs >= tl_most(kernel->rows / 64, 2);
  e.way = step == chain->steps ? TL_WAY_SEND : can_stream ? TL_WAY_STREAM : TL_WAY_CHAIN;
  return e;
}

static void halve_input(tl_ending* e, tl_instruction* steps) {
  if (e->function != TL_STEP_COARSE_GELU || steps[e->has_bias].which == TL_HALVED) return;
  e->scale /= 2;
  if (e->has_bias) steps->a /= 2;
}

void tl_describe_ending(tl_hopper_params* p, const tl_hopper_kernel* kernel) {
  tl_program* chain = &p->common.gemm.chain;
  const tl_instruction* last = &chain->steps[chain->length - 1];
  const tl_result_form form = last->which / 3;
  tl_ending* e = &p->ending;
  *e = tl_stream_of(p, kernel), e->slabs = p->common.slabs;
  e->by_inner = last->operand.inner, e->by_outer = last->operand.outer;
  if (tl_feeds_gradient(p)) e->way = TL_WAY_GRADIENT;
  if (last->kind != TL_STEP_SEND) return;
  if (p->staged_rows < e->has_bias + e->has_factors) e->way = TL_WAY_CHAIN;
  if (e->way == TL_WAY_SEND && is_usual(last) && !p->has_parts) e->way = TL_WAY_QUICK;
  if (e->way == TL_WAY_STREAM) halve_input(e, chain->steps);
  e->which = last->which, e->gates = form == TL_RESULT_GATED;
  e->slab_cols = TL_LINE_BYTES / tl_dtype_size(last->operand.dtype), e->n = p->common.gemm.schedule.n;
  e->symmetric = chain->symmetric;
}
