// What every kernel needs: lanes, shared addresses, and ordering between kernels.
#pragma once

#include "core/types.h"

#define TL_DEVICE __device__ __forceinline__

constexpr uint32_t kAllLanes = 0xFFFFFFFFu;

// A compile-time integer as a value, so that a generic lambda can receive it.
template <int N>
struct Constant {
  static constexpr int value = N;
};

// Calls f(Constant<i>) for a run-time i in [Begin, End). This is how a rolled loop reaches an array of registers,
// which only constants can index.
template <int Begin, int End, class F>
TL_DEVICE void with_constant(int i, F f) {
  if constexpr (End - Begin == 1) {
    f(Constant<Begin>());
  } else if (i < (Begin + End) / 2) {
    with_constant<Begin, (Begin + End) / 2>(i, f);
  } else {
    with_constant<(Begin + End) / 2, End>(i, f);
  }
}

// Read afresh at each call: a cached lane would let the compiler hoist what derives from it out of loops, and hold
// registers that the accumulators need.
TL_DEVICE uint32_t lane_id() {
  uint32_t lane;
  asm volatile("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane;
}

// The shuffle tells the compiler that all lanes agree, so what derives from the result lives in uniform registers.
TL_DEVICE int warp_id() { return __shfl_sync(kAllLanes, threadIdx.x / 32, 0); }

TL_DEVICE uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

TL_DEVICE void prefetch_l2(const void* pointer) { asm volatile("prefetch.global.L2 [%0];" ::"l"(pointer)); }

// A kernel launched `early` calls this before it touches global memory. It also lets the next kernel start early.
TL_DEVICE void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}
