// The rules by which a query sees a key: a window about the diagonal, and blocks.
#include <math.h>
#include <stdlib.h>

#include "ops/attention/parts.h"
#include "ops/layout/layout.h"
#include "ops/positions.h"
#include "ops/vet.h"

static int bind_window(tl_call* call, const tl_attention_options* o) {
  tl_sequences* s = &call->attention.sequences;
  int32_t* const sides[] = {&s->left, &s->right};
  int corner = -1;
  for (int i = 0; i < 2; i++) {
    const double side = o->window ? o->window[i] : INFINITY;
    if (!(side >= 0 && side == floor(side))) {
      return tl_fail("%s: a window's sides are whole numbers of at least 0, got %s; math.huge leaves a side open",
                     call->name, tl_number_text(side).s);
    }
    *sides[i] = (int32_t)fmin(side, TL_OPEN_SIDE);
  }
  TL_TRY(tl_pick(call->name, "causal", o->causal, tl_corner_names, &corner));
  if (o->causal) s->right = 0, s->top_left = corner == 0;
  return 0;
}

static int bind_layout(tl_call* call, tl_layout* l) {
  const tl_sequences* s = &call->attention.sequences;
  const int rows = tl_ceil_div(s->queries, l->block), cols = tl_ceil_div(s->keys, l->block);
  if (l->block_rows != rows || l->block_cols != cols) {
    return tl_fail("%s: the layout has %s, but %d queries and %d keys need %d x %d", call->name, tl_layout_text(l).s,
                   s->queries, s->keys, rows, cols);
  }
  if (l->heads != 1 && l->heads != s->heads) {
    return tl_fail("%s: the layout has %d heads; it must have 1, or q's %d", call->name, l->heads, s->heads);
  }
  call->layout = l, call->attention.block = l->block;
  return 0;
}

// The place of the first index that repeats another in its row or is no block, or else the count.
static void* find_bad_index(const void* subject, const int64_t* settings) {
  const tl_positions* p = subject;
  const int64_t length = settings[0], blocks = settings[1];
  int64_t* last_seen = calloc((size_t)blocks + 1, sizeof *last_seen);  // the place after
  tl_table* found = last_seen ? tl_table_create(1, sizeof(int64_t)) : tl_refuse("out of host memory");
  int64_t place = 0;
  for (; found && place < p->count; place++) {
    const int64_t index = p->at[place];
    if (index < -1 || index >= blocks || (index >= 0 && last_seen[index] > place - place % length)) break;
    if (index >= 0) last_seen[index] = place + 1;
  }
  if (found) *(int64_t*)found->data = place;
  free(last_seen);
  return found;
}

static int vet_indices(const tl_call* call, const tl_positions* p, const int64_t* shape) {
  const long long blocks = tl_ceil_div(call->attention.sequences.keys, call->attention.block);
  const tl_table* found = tl_derive(&p->derived, p, &(tl_recipe){find_bad_index, tl_table_drop, {shape[3], blocks}});
  if (!found) return -1;
  const int64_t place = *(const int64_t*)found->data;
  if (place == p->count) return 0;
  const int64_t row = place / shape[3];
  const tl_dims where = {4, {row / shape[2] / shape[1], row / shape[2] % shape[1], row % shape[2], place % shape[3]}};
  return tl_fail("%s: block_indices holds %lld at %s; a row names blocks from 0 to below %lld, none twice, or -1",
                 call->name, (long long)p->at[place], tl_dims_text(where).s, blocks);
}

static int bind_indices(tl_call* call, const tl_positions* p, int64_t block) {
  tl_attention_call* a = &call->attention;
  const tl_sequences* s = &a->sequences;
  if (!block) return tl_fail("%s: block_indices needs `block`, the size of a block", call->name);
  TL_TRY(tl_layout_vet_block(call->name, block));
  TL_TRY(tl_bind_positions(call, "block_indices", p, &a->block_indices));
  a->block = (int32_t)block;
  const tl_dims dims = tl_positions_dims(p);
  const int rows = tl_ceil_div(s->queries, a->block), key_heads = s->heads / s->group;
  const bool fits = dims.rank == 4 && (dims.at[0] == 1 || dims.at[0] == s->count) && dims.at[2] == rows &&
                    (dims.at[1] == 1 || dims.at[1] == key_heads || dims.at[1] == s->heads) && dims.at[3] <= INT32_MAX;
  a->index_batches = (int32_t)dims.at[0], a->index_heads = (int32_t)dims.at[1], a->index_length = (int32_t)dims.at[3];
  if (fits) return p->unseen ? 0 : vet_indices(call, p, dims.at);
  return tl_fail("%s: block_indices has the shape %s; it must be (%d or 1, %d or %d or 1, %d, n)", call->name,
                 tl_dims_text(dims).s, s->count, s->heads, key_heads, rows);
}

int tl_bind_rules(tl_call* call, const tl_attention_options* o) {
  TL_TRY(bind_window(call, o));
  if (o->layout && o->block_indices) return tl_fail("%s: layout and block_indices exclude each other", call->name);
  if (o->block_indices) return bind_indices(call, o->block_indices, o->block);
  if (o->block) return tl_fail("%s: `block` goes with block_indices; a layout has a block size of its own", call->name);
  return o->layout ? bind_layout(call, o->layout) : 0;
}
