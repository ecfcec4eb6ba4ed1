// Attention in float64, on either device. It takes several passes, each of which fills one result.
#pragma once

#include "abi/attention/blocks.h"
#include "abi/map.h"
#include "abi/program.h"

// The first two fill a TL_EXPECTED with an element for each query, which later passes read.
typedef enum {
  TL_FIND_LSE,
  TL_FIND_DELTA,
  TL_FIND_OUT,
  TL_FIND_DQ,
  TL_FIND_DK,
  TL_FIND_DV,
  TL_FIND_DSINKS
} tl_finding_pass;

// A team takes so many own rows, which then lie in one block, and goes through the others a chunk at a time.
enum { TL_TEAM_SHIFT = 3, TL_TEAM_ROWS = 1 << TL_TEAM_SHIFT, TL_TEAM_CHUNK = 256 };

typedef struct {
  double own[2][TL_MOST_HEAD_WIDTH][TL_TEAM_ROWS];
  tl_expected weights[TL_TEAM_CHUNK][TL_TEAM_ROWS], sums[TL_MOST_HEAD_WIDTH][TL_TEAM_ROWS];
  double totals[TL_TEAM_ROWS];    // of the weights
  int64_t summed[TL_TEAM_CHUNK];  // where each other's row starts in the operand that is summed, or -1 if it is unseen
} tl_team_memory;

typedef struct {
  tl_sequences sequences;
  tl_blocks blocks;
  tl_finding_pass pass;
  int64_t teams;
  int32_t widths[2];
  tl_matrix q, k, v, dout, out, lse, delta, sinks, result;  // lse and delta have one column, and sinks one element
  double scale;
  const tl_node* maps[TL_MAX_USER_STEPS];  // by a step's `which`
  tl_program score;                        // its rows are queries
} tl_attention_problem;
