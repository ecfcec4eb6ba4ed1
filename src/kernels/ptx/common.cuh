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
// which only constants can index. It bisects, which suits short cases.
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

// The same for long cases, between which each branch of a bisection would miss the instruction cache.
template <int Begin, int End, class F>
TL_DEVICE void jump_to_constant(int i, F f) {
  if constexpr (End - Begin == 1) {
    f(Constant<Begin>());
  } else if (i == Begin) {
    f(Constant<Begin>());
  } else {
    jump_to_constant<Begin + 1, End>(i, f);
  }
}

// ptxas moves no arithmetic across this loop, which runs once. That bounds how much it overlaps, and so how many
// registers it needs. pmevent only counts for profilers, and keeps the loop from being removed.
TL_DEVICE void scheduling_fence() {
  asm volatile(
      "{.reg .pred never; .reg .b32 blocks; mov.b32 blocks, %nctaid.x; setp.eq.b32 never, blocks, 0;\n"
      "again: pmevent 0; @never bra.uni again;}");
}

// Read afresh at each call: a cached lane would let the compiler hoist what derives from it out of loops, and hold
// registers that the accumulators need.
TL_DEVICE uint32_t lane_id() {
  uint32_t lane;
  asm volatile("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane;
}

// The shuffle tells the compiler that all lanes agree, so what derives from the result lives in uniform registers.
TL_DEVICE int uniform(int x) { return __shfl_sync(kAllLanes, x, 0); }

// Slower, but the result is born in a uniform register, so ptxas keeps what a loop derives from it there too.
TL_DEVICE int in_uniform_register(int x) { return __reduce_max_sync(kAllLanes, x); }

TL_DEVICE int warp_id() {
  uint32_t thread;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
  return uniform(thread / 32);
}

TL_DEVICE uint32_t cycle_count() {
  uint32_t cycles;
  asm volatile("mov.u32 %0, %%clock;" : "=r"(cycles));
  return cycles;
}

TL_DEVICE uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

TL_DEVICE void prefetch_l2(const void* pointer) { asm volatile("prefetch.global.L2 [%0];" ::"l"(pointer)); }

// L2 drops what has been loaded or stored under this policy before all else.
TL_DEVICE uint64_t evict_first_policy() {
  uint64_t policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  return policy;
}

// Calls `load` with that policy if what it loads is read only once, and otherwise with no argument.
template <class Load>
TL_DEVICE void with_l2_policy(bool read_once, Load load) {
  read_once ? load(evict_first_policy()) : load();
}

// A kernel launched `early` calls this before it touches global memory.
TL_DEVICE void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// The next kernel may start early once a thread of every block has called this.
TL_DEVICE void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

TL_DEVICE void wait_for_previous_kernel() { await_previous_kernel(), admit_next_kernel(); }
