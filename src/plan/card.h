// All that planning knows of a GPU.
#pragma once

#include "core/types.h"

enum { TL_MAX_CLUSTER = 16 };

typedef struct {
  char name[96];
  int32_t capability;                     // 90 for compute capability 9.0
  int32_t built_for;                      // that of the kernels that it runs, which have no feature of a later one
  int32_t sms, sm_threads;                // multiprocessors, and the threads that one holds
  int32_t shared_bytes, sm_shared_bytes;  // the most that one block can have, and that all on a multiprocessor can
  int64_t l2_bytes, memory_bytes;
  int32_t clusters[TL_MAX_CLUSTER + 1];  // by size: how many run at once when each block fills a multiprocessor
} tl_card;

// "H100", "A100" or "RTX 5090". Any other name fails, in the name of `op`.
const tl_card* tl_card_named(const char* op, const char* name);

// Those names by place, and NULL past the last.
const char* tl_card_name(int place);

// Why the card cannot run kernels that were built for sm_90a alone, or NULL if it can.
const char* tl_why_not_hopper(const tl_card* card);

// How many blocks the card holds at once, in whole clusters, as far as threads and shared memory decide.
int tl_card_holds(const tl_card* card, int threads, int shared_bytes, int cluster);
