// Attention's sequences: where each lies in the tensors, and which of its keys each of its queries may see.
//
// A gradient is summed over keys for dq, and over queries for dk and dv. So that one piece of code serves both, it
// speaks of its *own* rows, for which it holds sums, and of the *others*, which it goes through.
#pragma once

#include "abi/integers.h"
#include "abi/positions.h"

// The most rows of a tensor, and the side of a window that is open. Sums of a few of these fit 32 bits.
enum { TL_MOST_ROWS = 1 << 28, TL_OPEN_SIDE = 1 << 29, TL_MOST_HEAD_WIDTH = 256 };

typedef struct {
  int32_t count;
  int32_t heads, group;   // query heads: in all, and for each key head
  int32_t queries, keys;  // that a sequence has room for; or if they are packed, that all have
  int32_t left, right;    // the window. Causal is a right side of 0.
  bool top_left;
  int32_t page, pool;  // the keys in a page, or 0; and how many pages there are
  tl_indices q_offsets, kv_offsets, kv_lengths, pages;
  tl_alarm alarm;
} tl_sequences;

// A sequence's rows in a tensor. Results cover all its room, though only the first `size` rows count.
typedef struct {
  int32_t start, size, room;
} tl_span;

typedef struct {
  int32_t number, batch;  // its place on the tensors' batch axis, which is 0 if they are packed
  tl_span own, other;
  int32_t low, high;  // own row i and other row j see each other if j - i is from low to high
} tl_sequence;

#ifndef TL_FFI
TL_SHARED tl_span tl_packed_span(const tl_sequences* s, const tl_indices* offsets, int number, int rows) {
  const int start = tl_position_within(&s->alarm, offsets, number, 0, number == 0 ? 0 : rows);
  const int end = tl_position_within(&s->alarm, offsets, number + 1, number + 1 == s->count ? rows : start, rows);
  const tl_span span = {start, end - start, end - start};
  return span;
}

// With its queries as its own rows.
TL_SHARED tl_sequence tl_sequence_of(const tl_sequences* s, int number, int batch, tl_span queries, tl_span keys) {
  const int diagonal = s->top_left ? 0 : keys.size - queries.size;
  const tl_sequence sequence = {number, batch, queries, keys, diagonal - s->left, diagonal + s->right};
  return sequence;
}

TL_SHARED tl_sequence tl_sequence_at(const tl_sequences* s, int number, bool by_keys) {
  tl_span queries = {0, s->queries, s->queries}, keys = {0, s->keys, s->keys};
  if (s->q_offsets.at) {
    queries = tl_packed_span(s, &s->q_offsets, number, s->queries);
    keys = tl_packed_span(s, &s->kv_offsets, number, s->keys);
  }
  if (s->kv_lengths.at) keys.size = tl_position_within(&s->alarm, &s->kv_lengths, number, 0, s->keys);
  const tl_sequence seen = tl_sequence_of(s, number, s->q_offsets.at ? 0 : number, queries, keys);
  const tl_sequence turned = {number, seen.batch, keys, queries, -seen.high, -seen.low};
  return by_keys ? turned : seen;
}

// The others that own rows [first, first + count) see, at most. It is empty if `size` is not above 0.
TL_SHARED tl_span tl_others_seen(const tl_sequence* s, int first, int count) {
  const int end = tl_min(first + count, s->own.size), start = tl_max(first + s->low, 0);
  const int size = end > first ? tl_min(end + s->high, s->other.size) - start : 0;
  const tl_span span = {start, size, size};
  return span;
}

// Where one of a sequence's other rows lies.
typedef struct {
  int32_t batch, row;
} tl_home;

TL_SHARED tl_home tl_home_of(const tl_sequences* s, const tl_sequence* sequence, int other) {
  tl_home home = {sequence->batch, sequence->other.start + other};
  if (!s->page) return home;
  const int64_t place = (int64_t)sequence->number * (s->keys / s->page) + other / s->page;
  home.batch = tl_position_within(&s->alarm, &s->pages, place, 0, s->pool - 1), home.row = other % s->page;
  return home;
}

// Packed sequences are cut into tiles of 2^shift own rows without a table: sequence n's are numbered from its start,
// in tiles, plus n. That leaves room for all of them, and a few numbers that stand for none.
TL_SHARED int tl_first_packed_tile(const tl_sequences* s, bool by_keys, int number, int shift) {
  const int start = (by_keys ? s->kv_offsets : s->q_offsets).at[number];
  return (tl_clamp(start, 0, by_keys ? s->keys : s->queries) >> shift) + number;
}

// The sequence that has such a tile. Among bad offsets a search may pass over the sequence that shows them, so each
// tile vets another too.
TL_SHARED int tl_owner_of_packed_tile(const tl_sequences* s, bool by_keys, int tile, int shift) {
  int number = 0;
  if (tile < s->count) tl_sequence_at(s, tile, by_keys);
  for (int past = s->count; past - number > 1;) {
    const int middle = number + (past - number) / 2;
    const bool reached = tl_first_packed_tile(s, by_keys, middle, shift) <= tile;
    number = reached ? middle : number, past = reached ? past : middle;
  }
  return number;
}
#endif
