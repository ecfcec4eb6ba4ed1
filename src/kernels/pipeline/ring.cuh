// A ring of slots in shared memory, which some warps fill and others use. Each slot has a barrier that says "full" and
// one that says "empty", so neither side waits unless it is a whole lap ahead. What a slot holds, a stage of operands
// say, is kept by the kernel under the slot's number. Needs sm_90.
//
// Every thread that wrote or read a slot itself should arrive. A whole warp's arrival is no slower than one lane's, and
// racecheck does not credit a lane's with the others that it has synchronized with.
#pragma once

#include "kernels/ptx/barrier.cuh"

// Where one warp stands in a ring. The parity flips on each lap.
struct RingPlace {
  int slot = 0, parity = 0;

  TL_DEVICE void advance(int size) {
    if (++slot == size) slot = 0, parity ^= 1;
  }
  TL_DEVICE void skip(uint32_t count, uint32_t size) {
    parity ^= (slot + count) / size % 2;
    slot = (slot + count) % size;
  }

  // The address of this slot's barrier, in an array that has one for each slot.
  TL_DEVICE uint32_t of(const uint64_t* barriers) const { return shared_address(barriers + slot); }
};

// Called by a whole warp, it is one release in each block that fills the slot. A lane tells one block.
struct ClusterReleaser {
  uint32_t barriers;
  bool tells;

  TL_DEVICE void operator()(int slot, bool wanted = true) const {
    asm volatile("{.reg .pred p; setp.ne.b32 p, %1, 0; @p mbarrier.arrive.shared::cluster.b64 _, [%0];}" ::"r"(
                     barriers + slot * 8),
                 "r"(int(tells && wanted))
                 : "memory");
  }
};

// The barriers. A kernel may use fewer slots than there is room for.
template <int MostSlots>
struct Ring {
  uint64_t full[MostSlots], empty[MostSlots];

  // A slot is full after `fills` arrivals and the bytes that they announced, and empty after `releases`. Every slot
  // starts empty. barrier_init_fence and a barrier among the warps must follow.
  TL_DEVICE void init(int slot, int fills, int releases) {
    barrier_init(shared_address(full + slot), fills);
    barrier_init(shared_address(empty + slot), releases);
  }

  // To fill a slot: wait, then either write and publish, or have asynchronous copies arrive at full_barrier.
  TL_DEVICE void wait_until_empty(RingPlace at) const { barrier_wait(shared_address(empty + at.slot), at.parity ^ 1); }
  TL_DEVICE uint32_t full_barrier(int slot) const { return shared_address(full + slot); }
  TL_DEVICE void publish(int slot) { barrier_arrive(full_barrier(slot)); }

  // To use it: wait, read, and release.
  TL_DEVICE void wait_until_full(RingPlace at) const { barrier_wait(full_barrier(at.slot), at.parity); }
  TL_DEVICE bool is_full(RingPlace at) const { return barrier_has_passed(full_barrier(at.slot), at.parity); }
  TL_DEVICE void release(int slot, bool wanted = true) {
    if (wanted) barrier_arrive(shared_address(empty + slot));
  }

  // For slots that an aligned run of `sharers` blocks, a power of two, multicast into.
  TL_DEVICE ClusterReleaser releaser(int sharers) const {
    const int lane = lane_id();
    const bool tells = (lane ^ cluster_rank()) < sharers;
    return {in_block(shared_address(empty), tells ? lane : 0), tells};
  }
};
