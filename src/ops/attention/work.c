// The work that attention's inputs call for. Positions that the host has not seen count as the most that they could
// ask, but packed sequences as if they were all alike.
#include <math.h>

#include "core/error.h"
#include "ops/attention/parts.h"
#include "ops/layout/layout.h"
#include "ops/positions.h"

// Of `rows` queries and `cols` keys, where the window is counted from the first of each.
static double pairs_within(int64_t rows, int64_t cols, int64_t low, int64_t high) {
  return tl_lower_part(rows, cols, high) - tl_lower_part(rows, cols, low - 1);
}

// The settings of the recipes below.
enum { SIZES, LOW, HIGH, BLOCK };

static double pairs_in_block(const int64_t* settings, int64_t block, int64_t row, int64_t col) {
  const int64_t queries = settings[SIZES] / TL_OPEN_SIDE, keys = settings[SIZES] % TL_OPEN_SIDE;
  const int64_t above = (col - row) * block;
  return pairs_within(tl_least(queries - row * block, block), tl_least(keys - col * block, block),
                      settings[LOW] - above, settings[HIGH] - above);
}

// Of one head of one sequence, on average.
typedef struct {
  double pairs, keys;
} work;

// Adds a block of one of so many lists. `met` has for each column the last list that reached it, counting from 1.
static void add_block(work* w, const int64_t* settings, int64_t* met, int64_t list, int64_t lists, int64_t row,
                      int64_t col) {
  const int64_t block = settings[BLOCK];
  const double pairs = pairs_in_block(settings, block, row, col);
  w->pairs += pairs / (double)lists;
  if (pairs == 0 || met[col] > list) return;
  w->keys += (double)tl_least(settings[SIZES] % TL_OPEN_SIDE - col * block, block) / (double)lists, met[col] = list + 1;
}

static tl_table* table_of_columns(const int64_t* settings) {
  return tl_table_create(tl_divide_up(settings[SIZES] % TL_OPEN_SIDE, settings[BLOCK]) + 1, sizeof(int64_t));
}

static void* count_layout(const void* subject, const int64_t* settings) {
  const tl_layout* l = subject;
  tl_table *met = table_of_columns(settings), *count = met ? tl_table_create(1, sizeof(work)) : NULL;
  for (int row = 0; count && row < l->heads * l->block_rows; row++) {
    for (int i = l->row_starts[row]; i < l->row_starts[row + 1]; i++) {
      add_block((work*)count->data, settings, (int64_t*)met->data, row / l->block_rows, l->heads, row % l->block_rows,
                l->columns[i]);
    }
  }
  tl_table_drop(met);
  return count;
}

static void* count_indices(const void* subject, const int64_t* settings) {
  const tl_positions* p = subject;
  const int64_t* shape = p->tensor->shape;
  tl_table *met = table_of_columns(settings), *count = met ? tl_table_create(1, sizeof(work)) : NULL;
  for (int64_t i = 0; count && i < p->count; i++) {
    const int64_t row = i / shape[3];
    if (p->at[i] >= 0)
      add_block((work*)count->data, settings, (int64_t*)met->data, row / shape[2], shape[0] * shape[1], row % shape[2],
                p->at[i]);
  }
  tl_table_drop(met);
  return count;
}

// The most that the blocks leave.
static int count_blocks(const tl_call* call, work* most) {
  const tl_attention_call* a = &call->attention;
  const tl_sequences* s = &a->sequences;
  const tl_positions* indices = a->block_indices.given;
  const double listed = indices ? (double)a->index_length * a->block : INFINITY;
  *most = (work){listed * tl_max(s->queries, 1), indices ? listed * tl_ceil_div(s->queries, a->block) : INFINITY};
  if (!a->block || (indices && indices->unseen)) return 0;
  const tl_sequence whole = tl_sequence_of(s, 0, 0, (tl_span){.size = s->queries}, (tl_span){.size = s->keys});
  const bool diagonal_moves = a->kv_lengths.given && !s->top_left;
  const tl_recipe recipe = {
      indices ? count_indices : count_layout,
      tl_table_drop,
      {(int64_t)s->queries * TL_OPEN_SIDE + s->keys, diagonal_moves ? -TL_OPEN_SIDE : whole.low, whole.high, a->block}};
  const tl_table* count =
      indices ? tl_derive(&indices->derived, indices, &recipe) : tl_layout_derive(call->layout, &recipe);
  if (count) *most = *(const work*)count->data;
  return count ? 0 : -1;
}

static tl_span span_of(const tl_positions* offsets, const tl_positions* lengths, int number, int rows) {
  if (offsets && offsets->unseen) return (tl_span){.size = tl_ceil_div(rows, (int)offsets->count - 1)};
  if (offsets) return (tl_span){.size = (int32_t)(offsets->at[number + 1] - offsets->at[number])};
  return (tl_span){.size = lengths && !lengths->unseen ? (int32_t)lengths->at[number] : rows};
}

int tl_count_attention(tl_call* call) {
  tl_attention_call* a = &call->attention;
  const tl_sequences* s = &a->sequences;
  const int alike = a->q_offsets.given || a->kv_lengths.given ? 1 : s->count;
  double keys = 0;
  work most;
  TL_TRY(count_blocks(call, &most));
  for (int number = 0; number < s->count; number += alike) {
    const tl_sequence one = tl_sequence_of(s, 0, 0, span_of(a->q_offsets.given, NULL, number, s->queries),
                                           span_of(a->kv_offsets.given, a->kv_lengths.given, number, s->keys));
    const double pairs = fmin(pairs_within(one.own.size, one.other.size, one.low, one.high), most.pairs);
    a->pairs += pairs * alike * s->heads;
    keys += fmin(tl_max(tl_others_seen(&one, 0, one.own.size).size, 0), fmin(pairs, most.keys)) * alike * s->heads /
            s->group;
  }
  a->pairs = round(a->pairs);
  call->flops = 2 * a->pairs * (a->backward ? 3 * a->widths[0] + 2 * a->widths[1] : a->widths[0] + a->widths[1]);
  call->bytes = round(keys) * (a->widths[0] + a->widths[1]) * tl_dtype_size(call->inputs[TL_INPUT_K]->dtype);
  for (int i = 0; i < call->output_count; i++) call->bytes += tl_bytes_of(call->outputs[i]);
  for (int i = 0; i < call->input_count; i++) {
    const tl_tensor* t = call->inputs[i];
    if (i != TL_INPUT_K && i != TL_INPUT_V) call->bytes += tl_bytes_of(t);
  }
  return 0;
}
