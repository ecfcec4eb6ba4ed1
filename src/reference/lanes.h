// Several callers, the lanes, may share a row of a reference, and this combines their values. The host has one lane,
// and the device a thread block, whose size is a power of two.
#pragma once

#include <math.h>

#include "core/types.h"

#ifdef __CUDACC__
TL_SHARED_ONCE double tl_combine_lanes(double value, bool maximum) {
  __shared__ double values[1024];
  __syncthreads();
  values[threadIdx.x] = value;
  for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x >= half) continue;
    const double mine = values[threadIdx.x], other = values[threadIdx.x + half];
    values[threadIdx.x] = maximum ? fmax(mine, other) : mine + other;
  }
  __syncthreads();
  return values[0];
}
#else
TL_SHARED double tl_combine_lanes(double value, bool maximum) {
  (void)maximum;
  return value;
}
#endif
