// A stable sort of positions by their values. It gives entries: each is a value, above the place where that stood.
#pragma once

#include "abi/positions.h"

enum { TL_SORT_BITS = 8, TL_SORT_DIGITS = 1 << TL_SORT_BITS, TL_SORT_THREADS = TL_SORT_DIGITS };
enum { TL_SORT_BATCH = 8 };  // the entries that a thread has in flight

// Positions that must be at least 0 and below `bound`, which is positive.
typedef struct {
  tl_indices indices;
  tl_alarm alarm;
  int32_t count, bound;
} tl_bounded_positions;

// One pass, by the digit at `shift`. The reference sorts by whole values at once.
typedef struct {
  tl_bounded_positions positions;
  const uint64_t* from;  // NULL in the first pass, which reads the positions
  uint64_t* to;
  int32_t* counts;  // (blocks, digits), or NULL if there is one block
  int32_t shift;
  int32_t warp_share;  // the neighbouring entries that a warp takes: whole batches
} tl_sort_pass;

TL_SHARED int tl_bounded_at(const tl_bounded_positions* p, int64_t place) {
  return tl_position_within(&p->alarm, &p->indices, place, 0, p->bound - 1);
}

TL_SHARED uint64_t tl_entry_of(int value, int64_t place) { return (uint64_t)value << 32 | (uint64_t)place; }
TL_SHARED int tl_entry_value(uint64_t entry) { return (int)(entry >> 32); }
TL_SHARED int tl_entry_place(uint64_t entry) { return (int)(uint32_t)entry; }
