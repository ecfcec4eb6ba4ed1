// Vetting a product's positions on the device. Its kernels then read a copy in which they are sound, or at least within
// their ranges.
#pragma once

#include "abi/positions.h"

typedef enum { TL_AS_OFFSETS, TL_AS_GATHER, TL_AS_ORDER } tl_positions_use;

enum { TL_VETTING_THREADS = 256 };

typedef struct {
  tl_alarm alarm;
  struct {
    tl_indices given;
    int32_t* copy;
    int32_t count, most;
  } lists[TL_AS_ORDER + 1];
} tl_vetting;

#ifndef TL_FFI
TL_SHARED void tl_vet_position(const tl_vetting* v, tl_positions_use use, int place) {
  const tl_indices* given = &v->lists[use].given;
  const int position = tl_position_within(&v->alarm, given, place, 0, v->lists[use].most);
  const bool is_last = place == v->lists[use].count - 1;
  bool is_bad = use == TL_AS_OFFSETS && ((place == 0 ? position != 0 : position < given->at[place - 1]) ||
                                         (is_last && position != v->lists[use].most));
  for (int earlier = 0; use == TL_AS_ORDER && earlier < place; earlier++) is_bad |= given->at[earlier] == position;
  if (is_bad) tl_raise_alarm(&v->alarm, given);
  v->lists[use].copy[place] = position;
}

// That place of each list that is long enough.
TL_SHARED void tl_vet_positions(const tl_vetting* v, int place) {
  for (int use = TL_AS_OFFSETS; use <= TL_AS_ORDER; use++) {
    if (place < v->lists[use].count) tl_vet_position(v, (tl_positions_use)use, place);
  }
}
#endif
