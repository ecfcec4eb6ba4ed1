// The parts of attention's planner.
#pragma once

#include "abi/attention/params.h"
#include "plan/matrix.h"
#include "plan/planner.h"

// ---- What every backend needs of a call

// q, k, v, out or a gradient of one, on batches and heads. A packed tensor is one batch.
tl_matrix tl_heads_of(const tl_tensor* t);

// lse, or another tensor with an element for each query, as matrices of one column.
tl_matrix tl_column_of(const tl_tensor* t);

// Sinks or their gradient, as matrices of one element.
tl_matrix tl_sinks_of(const tl_tensor* t);

int tl_place_sequences(tl_plan* plan, const tl_call* call, tl_sequences* sequences);
int tl_place_blocks(tl_plan* plan, const tl_call* call, tl_blocks* blocks);

// The score chain, with queries for its rows, and its maps by their steps' `which`.
void tl_resolve_scores(const tl_call* call, tl_program* program, struct tl_map* maps[TL_MAX_CHAIN]);

// Whether there is no chain, and a scale that the exponential can take.
bool tl_has_plain_scores(const tl_call* call);

// Whether the chain is a soft cap: tanh between two scalars, of which the second is positive. It gives those.
bool tl_is_soft_cap(const tl_call* call, double* before, double* after);

// ---- Configs

typedef struct {
  int32_t tile_m;            // queries of one head in a tile; other heads of its group fill the rest
  int32_t split, key_split;  // the parts of the longest tile of queries, and of keys
} tl_attention_config;

extern const tl_configurer tl_attention_configurer;

// ---- Our kernels

typedef struct {
  const char *module, *name, *source;
  int32_t sums;  // a bit for each tl_sums that it can do
  int32_t widths[2];
  int32_t rows, step;  // own and other, of a tile
  int32_t threads, shared_bytes;
} tl_attention_kernel;

// The smallest that can do this, or NULL.
const tl_attention_kernel* tl_attention_kernel_for(tl_backend backend, tl_dtype dtype, tl_sums sums,
                                                   const int32_t widths[2]);

// Rows are read and written in units of 16 bytes.
enum { TL_UNIT_ELEMENTS = 8 };

// Decoding has a tile for each key head of each sequence.
static inline int64_t tl_decoding_tiles(const tl_sequences* s) { return (int64_t)s->count * s->heads / s->group; }

// The decoding kernel for a call, or NULL; and whether such a kernel can run this config.
const tl_attention_kernel* tl_decoding_kernel_for(const tl_call* call);
bool tl_can_decode(int64_t tiles, int group, int queries, int tile_m, int split);

// Fills in a schedule whose `sequences` and `by_keys` are set. It may add launches that prepare the masks.
int tl_schedule_attention(tl_plan* plan, const tl_call* call, const tl_attention_kernel* kernel,
                          const tl_attention_config* c, tl_attention_schedule* s);

// A layout's masks and portions, for a schedule whose tiles are known.
int tl_schedule_layout(tl_plan* plan, tl_layout* layout, int split, tl_attention_schedule* s);

// The most blocks in a row of the layout, or -1 without memory.
int tl_longest_row(const tl_layout* layout);

// Rows that are aligned to 16 bytes, with the sizes of their four axes.
typedef struct {
  tl_matrix matrix;
  int64_t batches, heads, rows, width;
} tl_lines;

// `operands` are the other two, and then the own.
int tl_plan_hopper_attention(tl_plan* plan, const tl_attention_kernel* kernel, const tl_lines* const operands[4],
                             const tl_attention_params* params, struct tl_map* const* maps);

// `operands` are q, k and v. Of the schedule in `given`, only the sequences are set.
int tl_plan_decoding(tl_plan* plan, const tl_attention_kernel* kernel, const tl_lines operands[3],
                     const tl_attention_params* given, const tl_attention_config* c);

int tl_plan_attention_kernels(tl_plan* plan, const tl_call* given, const tl_choice* choice);

// ---- The reference

// Its config is whether to allow for the hardware's tanh.
int tl_plan_attention_reference(tl_plan* plan, const tl_call* call, const tl_choice* choice);
