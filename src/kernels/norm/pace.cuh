// Keeps blocks abreast that each have a fixed list of steps. Memory serves some multiprocessors faster than others, so
// without this those finish early, and the rest cannot keep it busy. Dealing the steps out as blocks come free would
// change the order of their sums from run to run. Nothing but speed depends on the pace.
#pragma once

#include "abi/norm.h"
#include "kernels/ptx/common.cuh"

class Pacer {
 public:
  TL_DEVICE explicit Pacer(const tl_pace& pace) : pace_(pace) {}

  // Holds the block's first warp back while it is too far ahead of the mean. The others wait at their next barrier. All
  // its lanes look, since one that waited alone could stay apart from the rest, and make the warp run everything twice.
  TL_DEVICE void start_step(int step) {
    if (threadIdx.x >= 32 || !pace_.started) return;
    const int due = step * gridDim.x - pace_.lead;
    seen_ = uniform(seen_);
#pragma unroll 1
    for (int look = 0; seen_ < due; look++) {
      seen_ = look < kMostLooks ? uniform(*static_cast<volatile uint32_t*>(pace_.started)) : kGivenUp;
    }
    if (threadIdx.x == 0 && seen_ == kGivenUp) count();
    if (threadIdx.x == 0 && seen_ != kGivenUp) seen_ = count();  // which is not awaited before the next step
    __syncwarp();
  }

 private:
  // A wait that long is for blocks that are not yet on the card, so this one runs free from then on.
  static constexpr int kMostLooks = 48, kGivenUp = 0x7FFFFFFF;

  // The last step leaves a zero.
  TL_DEVICE uint32_t count() const { return atomicInc(pace_.started, pace_.steps - 1); }

  const tl_pace& pace_;
  int seen_ = 0;
};
