// A stencil is a plan in which the addresses and factors have been found, so that it serves every call of one
// signature. Filling those in takes a tenth of the time of planning. A context cuts one for each call that it meets
// again and again.
#pragma once

#include "plan/planner.h"
#include "plan/signature.h"

typedef struct {
  void* word;
  uint64_t offset;
  bool is_float;     // a factor that has been rounded. Any other word has 8 bytes.
  int32_t variable;  // that it is an offset from: those are the tensors, the workspace, and then the steps' digits
} tl_hole;

enum { TL_MOST_HOLES = 96, TL_STENCILS = 256 };

typedef struct {
  enum { TL_STENCIL_BLANK, TL_STENCIL_CUT, TL_STENCIL_REFUSED } state;
  int32_t hole_count;
  tl_plan plan;
  tl_signature signature;
  tl_hole holes[TL_MOST_HOLES];
} tl_stencil;

// It starts zeroed. Signatures share its slots by their hashes.
typedef struct {
  struct tl_stencil_slot {
    tl_stencil* stencil;
    uint64_t rival;  // the hash of the latest other signature, and how often that has come in a row
    int32_t streak;
  } slots[TL_STENCILS];
} tl_stencils;

// The one for this call, which may still be blank. NULL unless the call has come a few times.
tl_stencil* tl_find_stencil(tl_stencils* stencils, const tl_call* call, const tl_places* places);

void tl_clear_stencils(tl_stencils* stencils);

// Cuts a blank stencil. It is refused if the plan has anything but precompiled kernels, or goes by its addresses, or
// has padding whose bytes vary.
void tl_cut_stencil(tl_stencil* stencil, const tl_call* call, const tl_card* card, const tl_places* places,
                    const tl_choice* choice);

// Makes its plan that of this call. The workspace may be NULL if it needs none.
void tl_fill_stencil(tl_stencil* stencil, const tl_call* call, char* workspace);
