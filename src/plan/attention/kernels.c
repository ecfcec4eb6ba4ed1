// Attention on our kernels. Going forward it is one launch. The gradient takes one for what it needs of each query, one
// that sums over keys for dq, and one or two that sum over queries for dk and dv; so no two blocks add to one element,
// and the bits never vary. That works out the scores twice. If bits may vary, one launch sums all three instead. A
// launch whose tiles are split is followed by one that merges them, except in decoding.
#include <string.h>

#include "plan/attention/parts.h"
#include "plan/glue.h"
#include "plan/matrix.h"
#include "plan/variant.h"

enum { DQ_GRAIN = 64 };  // the sums of dq are padded to this, which is too wasteful for half as many columns

static const double LOG2_E = 1.4426950408889634;

typedef struct {
  tl_plan* plan;
  const tl_call* call;
  tl_backend backend;
  const tl_attention_config* config;
  tl_lines operands[TL_INPUT_LSE];
  struct tl_map* maps[TL_MAX_CHAIN];
  tl_attention_params params;  // what all launches have in common
} errand;

static tl_lines lines_in(const tl_tensor* t) {
  const tl_dims dims = tl_dims_of(t);
  const int heads_axis = t->rank == 3 ? 1 : 2;
  return (tl_lines){tl_heads_of(t), tl_from_end(&dims, 3), tl_from_end(&dims, heads_axis),
                    tl_from_end(&dims, 3 - heads_axis), tl_from_end(&dims, 0)};
}

static bool is_aligned(const tl_lines* o) {
  const tl_matrix* m = &o->matrix;
  return (m->col == 1 || o->width == 1) && (m->row > 0 || o->rows == 1) && m->row < TL_MOST_LINE_STRIDE &&
         tl_lines_aligned(m, m->row);
}

// A temporary of t's shape, whose rows are padded.
static tl_tensor padded_like(tl_plan* plan, const tl_tensor* t) {
  const int64_t width = t->shape[t->rank - 1],
                padded_width = tl_round_up(width, TL_UNIT_BYTES / tl_dtype_size(t->dtype));
  tl_tensor padded = tl_plan_temporary(plan, t->dtype, tl_extended(tl_leading(tl_dims_of(t), 1), padded_width));
  padded.shape[t->rank - 1] = width;
  return padded;
}

// What is not aligned is copied. So are queries that are broadcast over the heads that a tile may hold. One element of
// 0 stands for an operand that has none.
static int read_lines(errand* e, int input) {
  const tl_tensor* t = e->call->inputs[input];
  tl_lines* o = &e->operands[input];
  *o = lines_in(t);
  const bool is_by_query = input != TL_INPUT_K && input != TL_INPUT_V, is_empty = tl_count_of(t) == 0;
  if (!is_empty && is_aligned(o) && (!is_by_query || o->matrix.inner || o->heads == 1)) return 0;
  tl_tensor least = *t;
  for (int axis = 0; axis < t->rank; axis++) least.shape[axis] = tl_most(t->shape[axis], 1);
  const tl_tensor copy = padded_like(e->plan, &least);
  *o = lines_in(&copy);
  return tl_plan_copy(e->plan, &copy, is_empty ? NULL : t, 0);
}

// Kernels store whole units.
static tl_tensor writable(tl_plan* plan, const tl_tensor* t) {
  const tl_lines lines = lines_in(t);
  return is_aligned(&lines) && lines.width * tl_dtype_size(t->dtype) % TL_UNIT_BYTES == 0 ? *t : padded_like(plan, t);
}

static void describe_scores(errand* e) {
  const tl_attention_call* a = &e->call->attention;
  tl_attention_params* p = &e->params;
  double before = 0, after = 0;
  tl_resolve_scores(e->call, &p->score, e->maps);
  p->scale = (float)a->scale;
  if (tl_has_plain_scores(e->call)) {
    p->scoring = TL_SCORES_PLAIN, p->factor = (float)(a->scale * LOG2_E);
  } else if (e->backend == TL_HOPPER && tl_is_soft_cap(e->call, &before, &after)) {
    p->scoring = TL_SCORES_CAPPED, p->before = (float)(a->scale * before), p->factor = (float)(after * LOG2_E);
    p->cap_slope = (float)(before * after);
  } else {
    p->scoring = TL_SCORES_CHAINED, p->before = (float)a->scale, p->factor = 1;
  }
}

static void make_room_for_parts(tl_plan* plan, tl_attention_params* p) {
  const tl_attention_schedule* s = &p->schedule;
  const int64_t slots = s->portions     ? (int64_t)s->sequences.count * tl_units_a_sequence(s) * s->slot_count
                        : s->splits > 1 ? s->size
                                        : 0;
  if (slots == 0) return;
  p->partial_rows = s->tile_heads << s->shift;
  p->partial_second =
      (int32_t)tl_round_up(p->results[0].data ? p->widths[0] : p->sums == TL_SUMS_OUT, TL_PARTIAL_GRAIN);
  p->partial_pitch = p->partial_second + (int32_t)tl_round_up(p->results[1].data ? p->widths[1] : 0, TL_PARTIAL_GRAIN);
  p->partials = tl_plan_temporary(plan, TL_F32, (tl_dims){3, {slots, p->partial_rows, p->partial_pitch}}).data;
}

static int plan_merge(tl_plan* plan, const tl_attention_params* p) {
  const tl_attention_schedule* s = &p->schedule;
  const int64_t tiles =
      s->portions ? (int64_t)s->sequences.count * tl_units_a_sequence(s) * s->slot_count : s->size / s->splits;
  const tl_launch launch = {"attention/passes", "merge_parts", tiles * tl_ceil_div(p->partial_rows, TL_MERGED_ROWS),
                            TL_ROW_PASS_THREADS, .early = true};
  return tl_plan_add(plan, (tl_action){.launch = launch, .used_bytes = (int32_t)tl_bytes_in_use(&p->score, sizeof *p)},
                     p, sizeof *p);
}

static int plan_portable(const errand* e, const tl_attention_kernel* kernel, const tl_lines* const operands[4],
                         const tl_attention_params* params) {
  tl_portable_attention_params p = {0};
  memcpy(&p.common, params, tl_bytes_in_use(&params->score, sizeof *params));
  for (int i = 0; i < 4 && operands[i]; i++) (i < 2 ? p.other : p.own)[i % 2] = operands[i]->matrix;
  const tl_action action = {.launch = {kernel->module, kernel->name, params->schedule.size, kernel->threads,
                                       .shared = kernel->shared_bytes, .early = true}};
  return tl_add_kernel(e->plan, &params->score, e->maps, (tl_kernel_source){kernel->source, .scores = true}, action, &p,
                       sizeof p);
}

static const tl_attention_kernel* decoding_kernel(const errand* e) {
  const tl_sequences* s = &e->call->attention.sequences;
  const bool fits = tl_can_decode(tl_decoding_tiles(s), s->group, s->queries, e->config->tile_m, e->config->split);
  return fits ? tl_decoding_kernel_for(e->call) : NULL;
}

static int plan_launch(const errand* e, const tl_attention_kernel* kernel, tl_attention_params* p) {
  const tl_lines *q = &e->operands[TL_INPUT_Q], *k = &e->operands[TL_INPUT_K], *v = &e->operands[TL_INPUT_V];
  const tl_lines* dout = e->call->attention.backward ? &e->operands[TL_INPUT_DOUT] : NULL;
  const bool by_keys = p->schedule.by_keys = p->sums > TL_SUMS_DQ;
  const tl_lines* const operands[] = {by_keys ? q : k, by_keys ? dout : v, by_keys ? k : q, by_keys ? v : dout};
  for (int i = 0; by_keys && i < p->score.length; i++)
    p->score.steps[i].operand = tl_transposed(p->score.steps[i].operand);
  TL_TRY(tl_schedule_attention(e->plan, e->call, kernel, e->config, &p->schedule));
  make_room_for_parts(e->plan, p);
  TL_TRY(e->backend == TL_HOPPER ? tl_plan_hopper_attention(e->plan, kernel, operands, p, e->maps)
                                 : plan_portable(e, kernel, operands, p));
  return p->partials ? plan_merge(e->plan, p) : 0;
}

// Either result may be NULL.
static int plan_sums(const errand* e, tl_sums sums, const tl_tensor* first, const tl_tensor* second) {
  const tl_tensor* results[] = {first, second};
  const int64_t taken = e->plan->workspace_taken;
  tl_attention_params p;
  tl_tensor written[2];
  memcpy(&p, &e->params, tl_bytes_in_use(&e->params.score, sizeof p));
  p.sums = sums;
  for (int i = 0; i < 2; i++) {
    if (results[i] && tl_count_of(results[i]) == 0) results[i] = NULL;
    if (results[i]) written[i] = writable(e->plan, results[i]), p.results[i] = tl_heads_of(&written[i]);
  }
  if (sums != TL_SUMS_OUT && !results[0] && !results[1]) return 0;
  const tl_attention_kernel* decoding = decoding_kernel(e);
  TL_TRY(decoding ? tl_plan_decoding(e->plan, decoding, e->operands, &p, e->config)
                  : plan_launch(e, tl_attention_kernel_for(e->backend, p.dtype, sums, p.widths), &p));
  for (int i = 0; i < 2; i++) {
    if (results[i] && written[i].data != results[i]->data) TL_TRY(tl_plan_copy(e->plan, results[i], &written[i], 0));
  }
  e->plan->workspace_taken = taken;
  return 0;
}

static tl_query_params describe_queries(errand* e) {
  const tl_tensor* given = e->call->inputs[TL_INPUT_LSE];
  const tl_lines *dout = &e->operands[TL_INPUT_DOUT], *out = &e->operands[TL_INPUT_OUT];
  tl_query_params p = {dout->matrix, out->matrix, tl_column_of(given), .sinks = e->params.sinks};
  p.batches = (int32_t)out->batches, p.heads = (int32_t)out->heads;
  p.rows = (int32_t)out->rows, p.width = (int32_t)out->width;
  p.lse = e->params.lse = tl_plan_temporary(e->plan, TL_F32, tl_dims_of(given)).data;
  p.delta = e->params.delta = tl_plan_temporary(e->plan, TL_F32, tl_dims_of(given)).data;
  p.dsinks = p.sinks.data ? e->call->outputs[3]->data : NULL;
  return p;
}

static int plan_pass(tl_plan* plan, const char* kernel, int64_t threads, const tl_query_params* p) {
  const int64_t grid = tl_divide_up(threads, TL_ROW_PASS_THREADS);
  const tl_launch launch = {"attention/passes", kernel, grid, TL_ROW_PASS_THREADS, .early = true};
  return TL_PLAN_KERNEL(plan, launch, p);
}

static int64_t count_queries(const tl_query_params* p) { return (int64_t)p->batches * p->heads * p->rows; }

static int plan_deltas(tl_plan* plan, const tl_query_params* p) {
  TL_TRY(plan_pass(plan, "find_deltas", count_queries(p) * TL_LANES_A_QUERY, p));
  return plan_pass(plan, "sum_dsinks", p->dsinks ? (int64_t)p->heads * TL_ROW_PASS_THREADS : 0, p);
}

static int plan_all_sums(errand* e, tl_query_params p) {
  const tl_tensor* const* gradients = e->call->outputs;
  const tl_tensor *dq = gradients[TL_INPUT_Q], written = writable(e->plan, dq);
  p.dq = tl_heads_of(&written), p.dq_width = e->params.widths[0], p.scale = e->params.scale;
  p.sums.cols = (int32_t)tl_round_up(tl_max(p.dq_width, e->params.widths[1]), DQ_GRAIN);
  p.sums.data = tl_plan_temporary(e->plan, TL_F32, (tl_dims){2, {count_queries(&p), p.sums.cols}}).data;
  p.sums.plane = count_queries(&p) * TL_DQ_RUN, e->params.dq = p.sums;
  TL_TRY(plan_deltas(e->plan, &p));
  TL_TRY(plan_sums(e, TL_SUMS_ALL, gradients[TL_INPUT_K], gradients[TL_INPUT_V]));
  TL_TRY(plan_pass(e->plan, "round_dq", count_queries(&p) * p.sums.cols / TL_UNIT_ELEMENTS, &p));
  return written.data == dq->data ? 0 : tl_plan_copy(e->plan, dq, &written, 0);
}

static bool can_sum(const errand* e, tl_sums sums) {
  return tl_attention_kernel_for(e->backend, e->params.dtype, sums, e->params.widths);
}

static int plan_backward(errand* e) {
  const tl_tensor *dq = e->call->outputs[TL_INPUT_Q], *dk = e->call->outputs[TL_INPUT_K];
  const tl_tensor* dv = e->call->outputs[TL_INPUT_V];
  const tl_query_params queries = describe_queries(e);
  const bool may_vary = !e->call->attention.deterministic && !e->call->batch_invariant;
  const bool suits = can_sum(e, TL_SUMS_ALL) && e->params.widths[0] > DQ_GRAIN / 2 && tl_count_of(dk) > 0;
  if (may_vary && suits) return plan_all_sums(e, queries);
  TL_TRY(plan_deltas(e->plan, &queries));
  TL_TRY(plan_sums(e, TL_SUMS_DQ, dq, NULL));
  if (can_sum(e, TL_SUMS_DK_AND_DV)) return plan_sums(e, TL_SUMS_DK_AND_DV, dk, dv);
  TL_TRY(plan_sums(e, TL_SUMS_DK, dk, NULL));
  return plan_sums(e, TL_SUMS_DV, NULL, dv);
}

static int plan_rounded(tl_plan* plan, const tl_call* call, const tl_choice* choice) {
  const tl_attention_call* a = &call->attention;
  errand e = {plan, call, choice->backend, (const tl_attention_config*)choice->config.at,
              .params = {.dtype = call->inputs[TL_INPUT_Q]->dtype, .widths = {a->widths[0], a->widths[1]}}};
  for (int i = 0; i <= (a->backward ? TL_INPUT_OUT : TL_INPUT_V); i++) TL_TRY(read_lines(&e, i));
  TL_TRY(tl_place_sequences(plan, call, &e.params.schedule.sequences));
  describe_scores(&e);
  if (a->sinks >= 0) e.params.sinks = tl_sinks_of(call->inputs[a->sinks]);
  if (a->backward) return plan_backward(&e);
  e.params.lse = call->outputs[1]->data;
  return plan_sums(&e, TL_SUMS_OUT, NULL, call->outputs[0]);
}

// Scores are f32, so kernels read f64 operands from a rounded copy. A call is large, and copied only for that.
int tl_plan_attention_kernels(tl_plan* plan, const tl_call* given, const tl_choice* choice) {
  bool rounds = false;
  for (int i = 0; i < given->input_count; i++) rounds |= given->inputs[i]->dtype == TL_F64;
  if (!rounds) return plan_rounded(plan, given, choice);
  tl_call call = *given;
  tl_tensor copies[TL_MAX_INPUTS];
  TL_TRY(tl_plan_rounded_inputs(plan, &call, copies));
  return plan_rounded(plan, &call, choice);
}
