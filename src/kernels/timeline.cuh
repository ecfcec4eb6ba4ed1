// Marks for T.timeline, which compiles a copy of the kernel with TL_TIMELINE defined. Otherwise they are nothing.
//
//   const Timeline timeline;                  // the kernel's first line
//   if (warp == 0) timeline_role("loader");   // this warp records, under that name
//   timeline_span("wait for a slot");         // it does this until its next span, or its end
//
// A warp's first lane does the recording. Names are string literals, and functions that mark must be inlined.
#pragma once

#include "abi/timeline.h"
#include "kernels/ptx/common.cuh"

#ifndef TL_TIMELINE

struct Timeline {
  TL_DEVICE Timeline() {}
};
TL_DEVICE void timeline_role(const char*) {}
TL_DEVICE void timeline_span(const char*) {}

#else

extern "C" {
__constant__ tl_tracks tl_timeline_room;
}

// A thread's whole state is the offset of its next mark. That is a PTX register with a name of its own, so that no
// function has to pass it on. At a multiple of a track's size nothing is recorded: that is 0, or a full track's end.
struct Timeline {
  TL_DEVICE Timeline() { asm volatile(".reg .b32 timeline_place; mov.b32 timeline_place, 0;"); }

  TL_DEVICE ~Timeline() {
    uint32_t place;
    asm volatile("mov.b32 %0, timeline_place;" : "=r"(place));
    if (place == 0) return;
    const uint32_t head = (place - 1) & ~tl_timeline_room.mask;
    track_at(head).end = now(), track_at(head).marks = (place - head - sizeof(tl_track)) / sizeof(tl_mark);
  }

  static TL_DEVICE tl_track& track_at(uint32_t head) {
    return *reinterpret_cast<tl_track*>(tl_timeline_room.tracks + head);
  }

  static TL_DEVICE tl_moment now() {
    tl_moment moment;
    asm volatile("mov.u64 %0, %%globaltimer; mov.u64 %1, %%clock64;" : "=l"(moment.ns), "=l"(moment.cycles));
    return moment;
  }
};

TL_DEVICE void timeline_role(const char* name) {
  const uint64_t block = (uint64_t(blockIdx.z) * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const uint32_t thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  const uint64_t index = block * ((blockDim.x * blockDim.y * blockDim.z + 31) / 32) + thread / 32;
  if (thread % 32 != 0 || index >= tl_timeline_room.count) return;
  const uint32_t head = index * (tl_timeline_room.mask + 1);
  tl_track& track = Timeline::track_at(head);
  track.role = name, track.start = Timeline::now();
  asm volatile("mov.b32 %0, %%smid; mov.b32 timeline_place, %1;"
               : "=r"(track.sm)
               : "r"(head + uint32_t(sizeof(tl_track))));
}

// It has no branch, which would cost a main loop its uniform registers. The clock is read first: with that between a
// predicate and its use, CUDA 13.0's ptxas can issue the use a cycle before the predicate is ready.
TL_DEVICE void timeline_span(const char* name) {
  asm volatile(
      "{.reg .pred records; .reg .b32 within, cycle; .reg .b64 address;\n"
      "mov.u32 cycle, %%clock; and.b32 within, timeline_place, %1; setp.ne.b32 records, within, 0;\n"
      "cvt.u64.u32 address, timeline_place; add.u64 address, address, %0;\n"
      "@records st.global.cs.v2.b32 [address], {cycle, %2};\n"
      "min.u32 within, within, 8; add.u32 timeline_place, timeline_place, within;}" ::"l"(tl_timeline_room.tracks),
      "r"(tl_timeline_room.mask), "r"(uint32_t(reinterpret_cast<uint64_t>(name))));
}

#endif
