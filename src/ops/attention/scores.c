// What goes into attention's softmax beside q and k: the scale, the score chain and the sinks.
#include <math.h>
#include <string.h>

#include "ops/attention/parts.h"
#include "ops/chain.h"
#include "ops/vet.h"

static int add_input(tl_call* call, const char* name, const tl_tensor* t, int8_t* place) {
  TL_TRY(tl_vet_dense(call->name, name, t));
  TL_TRY(tl_vet_float(call->name, name, t));
  TL_TRY(tl_vet_device(call, name, t));
  *place = (int8_t)tl_add_input(call, t);
  return 0;
}

static int vet_broadcast(const tl_call* call, const tl_tensor* t) {
  const tl_sequences* s = &call->attention.sequences;
  const tl_dims dims = tl_dims_of(t), onto = call->attention.q_offsets.given
                                                 ? (tl_dims){3, {s->heads, 1, 1}}
                                                 : (tl_dims){4, {s->count, s->heads, s->queries, s->keys}};
  if (tl_broadcasts_to(&dims, &onto)) return 0;
  return tl_fail("%s: a tensor of the score chain has the shape %s, which does not broadcast to %s", call->name,
                 tl_dims_text(dims).s, tl_dims_text(onto).s);
}

static int bind_step(tl_call* call, tl_step step) {
  tl_bound_step* bound = &call->attention.steps[call->attention.step_count++];
  *bound = (tl_bound_step){step, .input = -1, .weight = -1, .output = -1};
  if (step.position) TL_TRY(tl_bind_axis(call->name, 4, &bound->step));
  if (step.operand) TL_TRY(add_input(call, "a tensor of the score chain", step.operand, &bound->input));
  if (step.operand) TL_TRY(vet_broadcast(call, step.operand));
  return step.weight ? add_input(call, "add's w", step.weight, &bound->weight) : 0;
}

static int bind_chain(tl_call* call, const tl_chain* chain) {
  TL_TRY(tl_vet_chain(call->name, chain));
  for (const tl_step* step = chain->steps; step < chain->steps + chain->length; step++) {
    const bool stores = step->kind >= TL_STEP_STORE && step->kind != TL_STEP_MAP;
    if (stores || tl_is_gate(step->kind) || strcmp(step->name, "bias") == 0) {
      return tl_fail("%s: the score chain has the step %s; it can have mul, add, clamp, activations and map",
                     call->name, step->name);
    }
    TL_TRY(bind_step(call, *step));
    for (int i = 0; i < step->argument_count; i++) TL_TRY(bind_step(call, tl_argument_step(&step->arguments[i])));
  }
  return 0;
}

static int bind_sinks(tl_call* call, const tl_tensor* sinks) {
  const int heads = call->attention.sequences.heads;
  TL_TRY(add_input(call, "sinks", sinks, &call->attention.sinks));
  if (sinks->rank == 1 && sinks->shape[0] == heads) return 0;
  return tl_fail("%s: sinks has the shape %s; it must be (%d), one for each of q's heads", call->name,
                 tl_shape_text(sinks).s, heads);
}

int tl_bind_scores(tl_call* call, const tl_attention_options* o) {
  tl_attention_call* a = &call->attention;
  a->scale = o->scale ? *o->scale : 1 / sqrt(fmax(a->widths[0], 1)), a->sinks = -1;
  TL_TRY(tl_vet_scale(call->name, a->scale));
  if (o->sinks) TL_TRY(bind_sinks(call, o->sinks));
  return o->score ? bind_chain(call, o->score) : 0;
}
