// The kernel for a chain that has maps, or for a timeline: the same source as the precompiled one, with the traced
// functions written out in CUDA and everything that the call does not use left out.
#pragma once

#include "ops/chain.h"
#include "plan/plan.h"

typedef struct {
  const char* source;
  int32_t form, narrower;  // pick a product's main loop
  int32_t wgmma_width;     // if all of that loop have the same, or else 0
  uint32_t senders;        // as TL_SENDERS
  bool gathers, merges;
  bool only_sends;  // as TL_ONLY_SENDS
  bool plain;       // the product is dense, with its batches in order
  bool scores;      // it is attention's, whose maps also have slopes, and know along which axes their arguments vary
  bool unmarked;    // it has nothing to show in a timeline
} tl_kernel_source;

// Of parameters that end with a copy of this program, the bytes up to its last step and one more. The rest is most of
// them, and would cost the driver half a microsecond at each launch.
static inline size_t tl_bytes_in_use(const tl_program* program, size_t bytes) {
  return bytes - (size_t)tl_most(TL_MAX_STEPS - program->length - 1, 0) * sizeof *program->steps;
}

// Appends a kernel that is compiled from `source` if need be. Its parameters are such, unless the action has its
// `used_bytes`. The maps are listed by a step's `which`.
int tl_add_kernel(tl_plan* plan, const tl_program* program, tl_map* const* maps, tl_kernel_source source,
                  tl_action action, const void* params, size_t bytes);
