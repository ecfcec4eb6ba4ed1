// A queue of work items: a ring that one thread fills, and from which every reading warp takes every item. So one
// thread does a persistent kernel's scheduling, ahead of the others, and an item costs its readers no registers.
#pragma once

#include "kernels/pipeline/ring.cuh"

// A whole warp's end of the queue:
//
//   for (QueueReader<Shared> queue = {shared, depth}; queue.wait(); queue.pop()) work_on(queue.front());
//
// `Shared` is the kernel's struct in shared memory, with a Ring named `queue` and an array `items`. Each slot takes one
// fill, and a release for each reading thread. The work ends at an item for which the kernel's is_work is false.
template <class Shared>
struct QueueReader {
  Shared& shared;
  const int& depth;  // the slots in use; if that is a kernel's argument, rereading it takes no register
  int taken = 0;     // counts through two laps, so that one register holds both slot and parity

  TL_DEVICE RingPlace place() const { return taken < depth ? RingPlace{taken, 0} : RingPlace{taken - depth, 1}; }
  TL_DEVICE const auto& front() const { return shared.items[place().slot]; }

  // False if the work has ended.
  TL_DEVICE bool wait() const {
    const RingPlace at = place();
    barrier_wait(at.of(shared.queue.full), at.parity);
    return __any_sync(kAllLanes, is_work(front()));
  }

  TL_DEVICE void pop() {
    barrier_arrive(place().of(shared.queue.empty));
    if (++taken == 2 * depth) taken = 0;
  }
};
