// Launching the embedded kernels. No CUDA type appears here, so ops compile without the toolkit.
#pragma once

#include "core/types.h"

typedef struct {
  const char* module;  // the source under src/kernels without ".cu", or a name given to tl_module_add
  const char* kernel;  // its extern "C" name
  uint32_t grid;       // blocks; 0 launches nothing
  uint32_t block;      // threads
  uint32_t cluster;    // blocks a cluster; 0 or 1 for none
  uint32_t shared;     // bytes of dynamic shared memory
  bool early;          // may start before the previous kernel ends: the kernel itself waits, with griddepcontrol.wait
} tl_launch;

// Launches on the current stream. Every built-in kernel takes one argument, the struct at `params`.
int tl_gpu_launch(const tl_launch* launch, const void* params);

// How many blocks of this launch the card holds at once, in whole clusters; `grid` is ignored. Cached.
int tl_gpu_resident_blocks(const tl_launch* launch, int* blocks);

// The current CUstream: the capturing one while a timer records.
void* tl_gpu_stream(void);
