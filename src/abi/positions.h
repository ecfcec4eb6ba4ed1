// Positions as kernels and references read them. The host may not have seen them, so each is held to its range where it
// is used. A bad one leaves a report, which the next wait for the device turns into an error.
#pragma once

#include "core/types.h"

// The two names are the host's strings, which the device only copies. The report is empty while `op` is NULL.
typedef struct {
  const char *op, *option;
} tl_bad_position;

typedef struct {
  tl_bad_position* report;
  const char* op;
} tl_alarm;

typedef struct {
  const int32_t* at;  // row-major; NULL if the option was left out
  const char* option;
} tl_indices;

#ifndef TL_FFI
TL_SHARED void tl_raise_alarm(const tl_alarm* alarm, const tl_indices* bad) {
  alarm->report->option = bad->option, alarm->report->op = alarm->op;
}

// The position at this place, or if that is not from `least` to `most`, the nearest that is.
TL_SHARED int tl_position_within(const tl_alarm* alarm, const tl_indices* indices, int64_t place, int least, int most) {
  const int position = indices->at[place];
  if (position >= least && position <= most) return position;
  tl_raise_alarm(alarm, indices);
  return position < least ? least : most;
}
#endif
