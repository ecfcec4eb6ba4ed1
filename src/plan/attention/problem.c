// A call of attention, resolved to what kernels and the reference read.
#include "ops/chain.h"
#include "ops/layout/layout.h"
#include "plan/attention/parts.h"
#include "plan/glue.h"

tl_matrix tl_heads_of(const tl_tensor* t) {
  tl_matrix m = tl_matrix_of(t, false, false);
  if (t->rank == 3) m.row = tl_stride_from_end(t, 2), m.inner = tl_stride_from_end(t, 1);
  return m;
}

tl_matrix tl_column_of(const tl_tensor* t) { return tl_transposed(tl_matrix_of(t, false, true)); }

tl_matrix tl_sinks_of(const tl_tensor* t) { return (tl_matrix){t->data, .inner = t->strides[0], .dtype = t->dtype}; }

int tl_place_sequences(tl_plan* plan, const tl_call* call, tl_sequences* s) {
  const tl_attention_call* a = &call->attention;
  *s = a->sequences, s->alarm = tl_alarm_of(plan, call);
  TL_TRY(tl_plan_positions(plan, call, &a->q_offsets, &s->q_offsets));
  TL_TRY(tl_plan_positions(plan, call, &a->kv_offsets, &s->kv_offsets));
  TL_TRY(tl_plan_positions(plan, call, &a->kv_lengths, &s->kv_lengths));
  return tl_plan_positions(plan, call, &a->pages, &s->pages);
}

int tl_place_blocks(tl_plan* plan, const tl_call* call, tl_blocks* b) {
  const tl_attention_call* a = &call->attention;
  *b = (tl_blocks){a->block, .batches = a->index_batches, .heads = a->index_heads, .length = a->index_length};
  if (!a->block) return 0;
  b->rows = tl_ceil_div(a->sequences.queries, a->block), b->cols = tl_ceil_div(a->sequences.keys, a->block);
  if (!call->layout) return tl_plan_positions(plan, call, &a->block_indices, &b->indices);
  b->batches = 1, b->heads = call->layout->heads;
  TL_TRY(tl_plan_table(plan, tl_layout_row_starts(call->layout), (void*)&b->row_starts));
  return tl_plan_table(plan, tl_layout_columns(call->layout), (void*)&b->columns);
}

void tl_resolve_scores(const tl_call* call, tl_program* program, tl_map* maps[TL_MAX_CHAIN]) {
  program->length = call->attention.step_count;
  for (int i = 0, map_count = 0; i < program->length; i++) {
    const tl_bound_step* bound = &call->attention.steps[i];
    const int axis = bound->step.axis;
    tl_instruction* step = &program->steps[i];
    *step = (tl_instruction){(uint8_t)bound->step.kind, .a = bound->step.a, .b = bound->step.b};
    if (bound->input >= 0) step->operand = tl_matrix_of(call->inputs[bound->input], false, false);
    if (bound->step.position)
      step->which = TL_BY_POSITION,
      step->operand = (tl_matrix){NULL, axis == 3, axis == 2, axis == 1, .col = axis == 0};
    if (bound->weight >= 0)
      step->weight = call->inputs[bound->weight]->data, step->weight_dtype = call->inputs[bound->weight]->dtype;
    if (bound->step.map) maps[step->which = map_count++] = bound->step.map;
  }
}

bool tl_has_plain_scores(const tl_call* call) {
  const tl_attention_call* a = &call->attention;
  return a->step_count == 0 && a->scale > 0 && a->scale < 0x1p126;
}

static bool take_scalar(const tl_bound_step** next, const tl_bound_step* end, double* scalar) {
  const bool is_scalar = *next < end && (*next)->step.kind == TL_STEP_AFFINE && (*next)->step.b == 0;
  *scalar = is_scalar ? (*next)++->step.a : 1;
  return *scalar >= 0x1p-60 && *scalar <= 0x1p60;
}

bool tl_is_soft_cap(const tl_call* call, double* before, double* after) {
  const tl_bound_step *next = call->attention.steps, *end = next + call->attention.step_count;
  if (!take_scalar(&next, end, before) || next == end || next++->step.kind != TL_STEP_TANH) return false;
  return take_scalar(&next, end, after) && next == end;
}
