// Sums and maxima over the threads of a warp or a block. The order is fixed, and every thread gets the same bits.
#pragma once

#include "kernels/ptx/common.cuh"

// Both work on aligned groups of `lanes` lanes, a power of two. The whole warp must call them.
TL_DEVICE float lanes_max(float x, int lanes = 32) {
#pragma unroll 1
  for (int other = lanes / 2; other > 0; other /= 2) x = fmaxf(x, __shfl_xor_sync(kAllLanes, x, other));
  return x;
}
TL_DEVICE float lanes_sum(float x, int lanes = 32) {
#pragma unroll 1
  for (int other = lanes / 2; other > 0; other /= 2) x += __shfl_xor_sync(kAllLanes, x, other);
  return x;
}

// Hands lane w of every warp the value of warp w, and the lanes past the last warp `otherwise`.
TL_DEVICE float across_warps(float x, float otherwise) {
  __shared__ float values[32];
  __syncthreads();  // the previous call's readers are done
  if (lane_id() == 0) values[threadIdx.x / 32] = x;
  __syncthreads();
  return lane_id() < blockDim.x / 32 ? values[lane_id()] : otherwise;
}

// Both are for a one-dimensional block of whole warps, all of whose threads must call them.
TL_DEVICE float block_max(float x) {
  x = lanes_max(x);
  return lanes_max(across_warps(x, x));
}
TL_DEVICE float block_sum(float x) { return lanes_sum(across_warps(lanes_sum(x), 0)); }
