// Softmax's configs, and what they depend on.
#pragma once

#include "plan/planner.h"

enum { TL_ONLINE, TL_TWO_PASS, TL_TILED, TL_REGISTERS };
enum { TL_VECTOR_BYTES = 16 };  // rows are measured in vectors of x

typedef struct {
  int32_t algorithm;
  int32_t threads_per_row;  // in one block; if sparse, the least, since longer rows get more
  int32_t block_threads;
  int32_t cluster;     // blocks that share a row and meet in distributed shared memory
  int32_t split;       // blocks that share a row and meet between two launches
  int32_t shared_kib;  // the most that a block holds at once; what does not fit is read again
} tl_softmax_config;

typedef struct {
  int64_t rows, columns;
  int64_t vectors;     // that a row reaches into; if sparse, nine tenths of the values lie in rows no longer than this
  int32_t length;      // the elements of a vector
  int32_t alignment;   // a dense row is cut where the result's address is a multiple of this many elements
  int32_t held_bytes;  // the shared memory that one vector takes, with its part of y or of the terms
  int32_t terms, block, nnz;  // the block is 0 if dense
  tl_dtype dtype, out_dtype;
  int32_t sms, most_shared_kib, most_cluster;
  bool scored;    // the scores are more than x times a positive scale
  bool tileable;  // the operands are aligned, contiguous and of one dtype, and there are no terms
  bool loadable;  // the scores are summed, from whole, aligned vectors, and x and the result have one 16-bit dtype
  bool backward, causal, batch_invariant;
} tl_softmax_traits;

extern const tl_configurer tl_softmax_configurer;

int tl_softmax_traits_of(const tl_call* call, const tl_card* card, tl_backend backend, void* traits);

// The "tiled" algorithm, in which a block takes many narrow rows as one run of memory.
bool tl_tiles_preferred(const tl_softmax_traits* t);
int tl_complete_tiles(const tl_softmax_traits* t, tl_softmax_config* c);
void tl_cut_tiles(const tl_softmax_traits* t, const tl_softmax_config* c, tl_softmax_plan* spread);

// The "registers" algorithm, for summed scores that one block's registers hold.
bool tl_registers_preferred(const tl_softmax_traits* t);
int tl_complete_registers(const tl_softmax_traits* t, tl_softmax_config* c);
void tl_order_rows(tl_softmax_problem* p, tl_softmax_plan* spread);

// Deals out a sparse problem's rows.
int tl_deal_sparse_rows(tl_plan* plan, const tl_layout* layout, const tl_softmax_traits* t, const tl_softmax_config* c,
                        tl_softmax_plan* spread);
