// What a build of a kernel holds. The precompiled ones hold everything but maps. A build for a chain with a map defines
// these first, to leave out what that call does not use, and so compiles in seconds.
#pragma once

#include "abi/program.h"
#include "kernels/ptx/common.cuh"

#ifndef TL_MAPS
#define TL_MAPS 0            // how many specialisations of Map there are
#define TL_STEP_KINDS ~0ull  // a bit for each tl_step_kind
#define TL_DACT_KINDS ~0ull  // a bit for each activation of TL_STEP_DACT
#define TL_FORMS ~0u         // a bit for each form of main loop
#define TL_TILE_WIDTHS ~0u   // a bit for each width of main loop, from the widest down
#define TL_DTYPES ~0u        // a bit for each dtype of a matrix that a step adds, multiplies by or stores
#define TL_OPERANDS ~0u      // a bit for each OperandForm
#define TL_SENDERS ~0u       // a bit for each `which` of TL_STEP_SEND
#define TL_GATHERS true
#define TL_MERGES true
#define TL_ONLY_SENDS false  // TMA takes all that is stored; the slow store is a quarter of the time to compile
#define TL_ONLY_PLAIN false  // a product is dense, with its batches in order
#endif

static_assert(TL_STEP_SEND < 64, "every kind of step needs a bit");

TL_DEVICE constexpr bool selected(uint64_t bits, int index) { return bits >> index & 1; }

constexpr bool kHasGates = TL_STEP_KINDS & ((1ull << TL_FUNCTIONS) - (1ull << TL_ACTIVATIONS));

enum OperandForm { kByRow, kByColumn, kByElement };

// A user's function, as plan/variant.c writes it: what its arguments are, and at(x, arguments).
template <int Which>
struct Map;
