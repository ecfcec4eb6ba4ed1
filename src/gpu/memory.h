// Device memory, from the driver's stream-ordered pool. Everything here is ordered on the main stream.
#pragma once

#include "core/types.h"

// In bytes. `peak` is the most that `used` has been since the previous tl_gpu_pool_usage.
typedef struct {
  int64_t used, reserved, peak;
} tl_pool_usage;

int tl_gpu_pool_usage(tl_pool_usage* usage);

// Waits for the frees in flight, and returns the pool's idle memory to the driver.
int tl_gpu_pool_trim(void);

// Both return once the host's side may be reused or read.
int tl_gpu_upload(void* device, const void* host, int64_t bytes);
int tl_gpu_download(void* host, const void* device, int64_t bytes);

#ifndef TL_FFI
// A shortage is not a failure: it leaves *data NULL.
int tl_gpu_allocate(void** data, int64_t bytes);
void tl_gpu_free(void* data);
#endif
