// Launching any loaded CUDA function, built in or the user's.
#pragma once

#include "core/types.h"
#include "gpu/driver.h"

// Set `function` and `name`, and zero the rest.
typedef struct {
  CUfunction function;
  const char* name;
  uint32_t shared_allowed;  // the dynamic shared memory that the driver has been told of
  bool large_clusters_allowed;
} tl_kernel;

// Every size is at least 1.
typedef struct {
  uint32_t grid[3], block[3], cluster[3];
  uint32_t shared;
  bool early;
} tl_geometry;

// Launches on the launch stream; `arguments` points at each of the kernel's arguments.
int tl_kernel_launch(tl_kernel* kernel, const tl_geometry* geometry, void** arguments);

// How many blocks the card holds at once, in whole clusters.
int tl_kernel_resident_blocks(tl_kernel* kernel, const tl_geometry* geometry, int* blocks);
