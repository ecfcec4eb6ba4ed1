// Attention's reference backend: a pass for each result, on the tensors' own device.
#include "abi/attention/reference.h"

#include "ops/chain.h"
#include "plan/attention/parts.h"
#include "reference/host.h"

static const float COARSE_TANH_ERROR = 0x1p-11F;

static int add_pass(tl_plan* plan, tl_attention_problem* p, tl_finding_pass pass, tl_matrix result) {
  const tl_sequences* s = &p->sequences;
  const bool by_keys = pass == TL_FIND_DK || pass == TL_FIND_DV;
  const int64_t rows = by_keys ? s->keys : s->queries;
  const int64_t tiles = s->q_offsets.at ? rows / TL_TEAM_ROWS + s->count : s->count * tl_divide_up(rows, TL_TEAM_ROWS);
  p->pass = pass, p->result = result;
  p->teams = pass == TL_FIND_DSINKS ? s->heads : tiles * (by_keys ? s->heads / s->group : s->heads);
  if (!plan->card) return TL_PLAN_ON_CPU(plan, tl_attention_on_cpu, p);
  const tl_launch launch = {"reference/attention", "attention_f64", p->teams, TL_TEAM_CHUNK,
                            .shared = sizeof(tl_team_memory)};
  return TL_PLAN_KERNEL(plan, launch, p);
}

static int describe_scores(tl_plan* plan, const tl_call* call, bool coarse_tanh, tl_attention_problem* p) {
  tl_map* maps[TL_MAX_CHAIN];
  tl_resolve_scores(call, &p->score, maps);
  for (tl_instruction* step = p->score.steps; step < p->score.steps + p->score.length; step++) {
    if (step->kind == TL_STEP_TANH && coarse_tanh) step->allowance = COARSE_TANH_ERROR;
    if (step->kind == TL_STEP_MAP) TL_TRY(tl_plan_table(plan, maps[step->which]->nodes, (void*)&p->maps[step->which]));
  }
  return 0;
}

static int plan_forward(tl_plan* plan, const tl_call* call, tl_attention_problem* p) {
  const tl_tensor lse = tl_plan_temporary(plan, TL_EXPECTED, tl_dims_of(call->outputs[1]));
  p->lse = tl_column_of(&lse);
  TL_TRY(add_pass(plan, p, TL_FIND_LSE, tl_column_of(call->outputs[1])));
  return add_pass(plan, p, TL_FIND_OUT, tl_heads_of(call->outputs[0]));
}

static int plan_backward(tl_plan* plan, const tl_call* call, tl_attention_problem* p) {
  const tl_tensor delta = tl_plan_temporary(plan, TL_EXPECTED, tl_dims_of(call->inputs[TL_INPUT_LSE]));
  p->dout = tl_heads_of(call->inputs[TL_INPUT_DOUT]), p->out = tl_heads_of(call->inputs[TL_INPUT_OUT]);
  p->lse = tl_column_of(call->inputs[TL_INPUT_LSE]), p->delta = tl_column_of(&delta);
  TL_TRY(add_pass(plan, p, TL_FIND_DELTA, p->delta));
  for (int i = 0; i < 3; i++) TL_TRY(add_pass(plan, p, TL_FIND_DQ + i, tl_heads_of(call->outputs[i])));
  return p->sinks.data ? add_pass(plan, p, TL_FIND_DSINKS, tl_sinks_of(call->outputs[3])) : 0;
}

int tl_plan_attention_reference(tl_plan* plan, const tl_call* call, const tl_choice* choice) {
  const tl_attention_call* a = &call->attention;
  tl_attention_problem p = {.widths = {a->widths[0], a->widths[1]}, .scale = a->scale};
  p.q = tl_heads_of(call->inputs[TL_INPUT_Q]), p.k = tl_heads_of(call->inputs[TL_INPUT_K]);
  p.v = tl_heads_of(call->inputs[TL_INPUT_V]);
  if (a->sinks >= 0) p.sinks = tl_sinks_of(call->inputs[a->sinks]);
  TL_TRY(tl_place_sequences(plan, call, &p.sequences));
  TL_TRY(tl_place_blocks(plan, call, &p.blocks));
  TL_TRY(describe_scores(plan, call, choice->config.at[0], &p));
  return a->backward ? plan_backward(plan, call, &p) : plan_forward(plan, call, &p);
}
