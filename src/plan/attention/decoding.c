// The decoding kernels, which serve both backends: the calls that they take, and their launch.
#include "abi/attention/decoding.h"

#include <string.h>

#include "core/dtype.h"
#include "plan/attention/parts.h"
#include "plan/variant.h"

#define DECODING(name, dtype, width)                                                              \
  {"attention/decoding",                                                                          \
   #name,                                                                                         \
   "#include \"kernels/attention/decoding.cuh\"\nTL_DECODING(" #name ", " #dtype ", " #width ")", \
   1 << TL_SUMS_OUT,                                                                              \
   {width, width},                                                                                \
   TL_DECODING_ROWS,                                                                              \
   TL_DECODING_ROWS,                                                                              \
   .threads = TL_TEAM_THREADS},

static const tl_attention_kernel KERNELS[] = {TL_DECODING_TABLE(DECODING)};

// A query's bits would depend on how many others there are, so they are not for batch_invariant.
const tl_attention_kernel* tl_decoding_kernel_for(const tl_call* call) {
  const tl_attention_call* a = &call->attention;
  const tl_dtype dtype = call->inputs[TL_INPUT_Q]->dtype;
  if (a->backward || a->block || a->q_offsets.given || call->batch_invariant || !tl_has_plain_scores(call)) return NULL;
  if (tl_dtype_size(dtype) != 2 || (a->widths[0] | a->widths[1]) % TL_UNIT_ELEMENTS != 0) return NULL;
  for (int i = dtype == TL_F16; i < TL_COUNT(KERNELS); i += 2) {
    if (tl_max(a->widths[0], a->widths[1]) <= KERNELS[i].widths[0]) return &KERNELS[i];
  }
  return NULL;
}

// The parts of each tile meet at a counter.
bool tl_can_decode(int64_t tiles, int group, int queries, int tile_m, int split) {
  return queries <= tile_m && (int64_t)group * tile_m <= TL_DECODING_ROWS && (split == 1 || tiles <= TL_COUNTERS);
}

static tl_unit_rows in_units(const tl_matrix* m, int width) {
  return (tl_unit_rows){m->data, m->outer / TL_UNIT_ELEMENTS, m->inner / TL_UNIT_ELEMENTS,
                        (int32_t)(m->row / TL_UNIT_ELEMENTS), width / TL_UNIT_ELEMENTS};
}

// Teams that would share a multiprocessor anyway become one block, which merges them without global memory.
static int teams_a_block(const tl_card* card, int width, int64_t tiles, int split) {
  const int most = TL_DECODING_TEAMS(width);
  if (split <= most && tiles <= card->sms) return split;
  const int64_t sharing = tl_divide_up(tiles * split, card->sms);
  return sharing <= most && split % sharing == 0 ? (int)sharing : 1;
}

int tl_plan_decoding(tl_plan* plan, const tl_attention_kernel* kernel, const tl_lines operands[3],
                     const tl_attention_params* given, const tl_attention_config* c) {
  const tl_sequences* s = &given->schedule.sequences;
  tl_decoding_params p;
  memset(&p, 0, sizeof p);
  p.key_heads = s->heads / s->group, p.shift = __builtin_ctz((unsigned)c->tile_m);
  const int teams = teams_a_block(plan->card, kernel->widths[0], tl_decoding_tiles(s), c->split);
  p.splits = c->split / teams;
  p.by_splits = tl_divisor_of(p.splits), p.by_key_heads = tl_divisor_of(p.key_heads);
  p.factor = given->factor, p.sequences = *s, p.sinks = given->sinks, p.lse = given->lse;
  p.q = in_units(&operands[TL_INPUT_Q].matrix, given->widths[0]);
  p.k = in_units(&operands[TL_INPUT_K].matrix, given->widths[0]);
  p.v = in_units(&operands[TL_INPUT_V].matrix, given->widths[1]);
  p.out = in_units(&given->results[1], given->widths[1]);
  const int64_t blocks = tl_decoding_tiles(s) * p.splits;
  const tl_dims partials = {3, {blocks, s->group << p.shift, TL_PARTIAL_GRAIN + kernel->widths[1]}};
  if (p.splits > 1) p.partials = tl_plan_temporary(plan, TL_F32, partials).data, p.counters = plan->places.counters;
  const int threads = teams * kernel->threads;
  const int shared = (int)(partials.at[1] * partials.at[2] * threads / 32 * (int)sizeof(float));
  const tl_action action = {.launch = {kernel->module, kernel->name, blocks, threads, .shared = shared, .early = true},
                            .used_bytes = sizeof p};
  return tl_add_kernel(plan, &given->score, NULL, (tl_kernel_source){.source = kernel->source}, action, &p, sizeof p);
}
