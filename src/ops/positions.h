// Offsets, gathers and orders. The values are a private copy that is validated on the host, so nothing that later
// happens to the user's list can send a kernel out of bounds. A kernel that reads the tensor instead trusts nothing.
#pragma once

#include "core/table.h"
#include "ops/call.h"

struct tl_positions {
  const tl_tensor* tensor;  // or NULL
  bool unseen;              // there is only the tensor, and the count
  int64_t count, least, greatest;
  int64_t first_fall;      // the first place whose value is below the one before, or `count`
  int64_t rises, longest;  // as offsets: the groups that are not empty, and the longest
  tl_derived derived;
  int64_t at[];
};

// Those of a list have one axis.
tl_dims tl_positions_dims(const tl_positions* p);

// For an op whose kernels read positions through abi/positions.h: makes their tensor an input of the call. `p` may be
// NULL.
int tl_bind_positions(tl_call* call, const char* name, const tl_positions* p, tl_bound_positions* bound);

// Binds positions of which each names one of `bound` things, and vets them if they are seen.
int tl_bind_gather(tl_call* call, const char* name, const tl_positions* p, int64_t bound, tl_bound_positions* binding);

// How many things they name: if they are unseen, the most that they can. -1 without memory.
int64_t tl_positions_reach(const tl_positions* p, int64_t bound);

// The next three refuse unseen positions.

// From 0 to `bound`, never falling.
int tl_vet_offsets(const char* op, const char* name, const tl_positions* p, int64_t bound);

// Each from 0 to below `bound`.
int tl_vet_gather(const char* op, const char* name, const tl_positions* p, int64_t bound);

// A permutation of `bound` batches.
int tl_vet_order(const char* op, const char* name, const tl_positions* p, int64_t bound);

// The values as int32s, for positions that have been vetted.
tl_table* tl_positions_table(const tl_positions* p);

// The places sorted by their values, stably, as int64s: where each of the G distinct values' places begin in this very
// table, and end; those G values; and the places.
tl_table* tl_positions_sorted(const tl_positions* p);

// G, or -1 without memory.
int64_t tl_positions_distinct(const tl_positions* p);
