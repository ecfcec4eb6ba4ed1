// What the card could do at best, and what its clock is doing now.
#pragma once

#include "core/types.h"

typedef struct {
  double mhz;   // the highest SM clock
  double gbps;  // of the memory bus
} tl_gpu_limits;

typedef struct {
  uint32_t mhz;
  uint64_t reasons;  // NVML's bit mask of what holds the clock down
} tl_gpu_clock;

int tl_gpu_read_limits(tl_gpu_limits* limits);

// False where NVML is missing or will not tell.
bool tl_gpu_read_clock(tl_gpu_clock* clock);
