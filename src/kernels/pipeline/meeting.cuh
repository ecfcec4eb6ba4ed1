// Warps of different blocks that wait for each other, and then read what the others wrote before. Needs sm_90.
#pragma once

#include "kernels/ptx/barrier.cuh"

// Any `count` warps, which share global memory. They must all be on the card at once. The counter starts as 0, and
// wraps back to that when the last has left. All lanes poll: if one waited alone, ptxas would no longer trust the warp
// to stay together, and the whole kernel would lose its uniform registers.
TL_DEVICE void meet_in_grid(uint32_t* counter, uint32_t count) {
  uint32_t arrived;
  __syncwarp();
  if (lane_id() == 0) asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(counter) : "memory");
  do {
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(arrived) : "l"(counter) : "memory");
  } while (__any_sync(kAllLanes, arrived < count));
  if (lane_id() == 0) asm volatile("red.relaxed.gpu.global.inc.u32 [%0], %1;" ::"l"(counter), "r"(2 * count - 1));
}
