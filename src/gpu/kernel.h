// Launching any loaded CUDA function, built in or the user's.
#pragma once

#include "gpu/device.h"

// Set `name`, zero the rest, and let tl_module_find_kernel fill it in.
typedef struct {
  tl_gpu* gpu;
  struct CUfunc_st* function;  // a CUfunction
  const char* name;
  int32_t built_for;        // its __CUDA_ARCH__ / 10, which on a card that runs PTX is less than the card's own
  uint32_t shared_allowed;  // the dynamic shared memory that the driver has been told of
  bool large_clusters_allowed;
  size_t padding;  // before its first argument, which tl_kernel_launch_with_part needs to have been filled in
} tl_kernel;

// Every size is at least 1.
typedef struct {
  uint32_t grid[3], block[3], cluster[3];
  uint32_t shared;
  bool early;
} tl_geometry;

// The registers and local bytes of one thread, and the static shared bytes of one block.
typedef struct {
  int32_t registers, stack, shared;
} tl_kernel_usage;

// Launches on the launch stream; `arguments` points at each of the kernel's arguments.
int tl_kernel_launch(tl_kernel* kernel, const tl_geometry* geometry, void** arguments);

// The same for a kernel of one argument of up to 4 KiB, of which it reads only the first so many bytes; 0 for all.
int tl_kernel_launch_with_part(tl_kernel* kernel, const tl_geometry* geometry, void* argument, size_t bytes);

// How many blocks the card holds at once, in whole clusters.
int tl_kernel_resident_blocks(tl_kernel* kernel, const tl_geometry* geometry, int* blocks);

int tl_kernel_read_usage(const tl_kernel* kernel, tl_kernel_usage* usage);

// The size of the kernel's parameter at `index`, or 0 past the last.
int64_t tl_kernel_parameter_bytes(const tl_kernel* kernel, int index);

// The most threads that a block can have, given the kernel's registers and launch bounds.
int tl_kernel_most_threads(const tl_kernel* kernel, int* threads);

// Waits for the launched work, and blames this kernel for a fault. Does nothing while a timer records.
int tl_kernel_wait(const tl_kernel* kernel);
