// Empties L2 by reading a scratch buffer. Writing one would leave dirty lines for the timed kernel to pay for.
#include "kernels/flush_l2.h"

extern "C" __global__ void flush_l2(const tl_flush_params p) {
  uint4* words = (uint4*)p.scratch;
  const int64_t count = p.bytes / sizeof(uint4), step = (int64_t)gridDim.x * blockDim.x;
  uint32_t mix = 0;
  for (int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; i < count; i += step) {
    const uint4 word = words[i];
    mix += word.x ^ word.y ^ word.z ^ word.w;
  }
  if (mix == 0x9E3779B9) words->x = 0;  // hardly ever, but it keeps the compiler from dropping the loads
}
