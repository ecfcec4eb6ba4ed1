// What an instrumented kernel records. Each warp of the grid has a *track* in global memory: a head, and then marks.
#pragma once

#include "core/types.h"

// From this cycle on, the warp does what the name says.
typedef struct {
  uint32_t cycle;
  uint32_t name;  // the low half of a string's address; the role's address has the rest
} tl_mark;

// The nanoseconds are the whole card's, but coarse. The cycles are exact, but one multiprocessor's.
typedef struct {
  uint64_t ns, cycles;
} tl_moment;

typedef struct {
  const char* role;  // NULL if the warp records nothing
  uint32_t sm, marks;
  tl_moment start, end;
} tl_track;

// The module's constant of this name says where the tracks are.
#define TL_TIMELINE_SYMBOL "tl_timeline_room"

typedef struct {
  char* tracks;
  uint32_t count;  // later warps have none
  uint32_t mask;   // a track's bytes, which are a power of two, less 1
} tl_tracks;
