// How the warps of a Hopper GEMM block talk: a queue of tiles from the scheduler to everyone, and a ring of stages
// from the loaders to the math warps.
#pragma once

#include "kernels/gemm/walk.cuh"
#include "kernels/pipeline/queue.cuh"
#include "kernels/ptx/shared.cuh"
#include "kernels/timeline.cuh"

constexpr int kPanelLines = 64;  // of an MN-major tile: one stage of k for 64 rows or columns

// Warps 0 to 7 multiply. The third warpgroup has one warp for each of these jobs. The spare one helps to gather
// A, or else stages rows.
enum Role { kSchedulerWarp = TL_HOPPER_MATH_WARPS, kLoaderWarpB, kLoaderWarpA, kSpareWarp };

struct Control {
  Ring<TL_HOPPER_MAX_STAGES> stages;
  Ring<TL_HOPPER_MAX_QUEUE> queue;
  uint64_t rows_full[TL_HOPPER_MAX_QUEUE];  // a tile's rows are staged
  Ring<1> mailbox;  // the dynamic scheduler's index travels from the cluster's first block to the rest
  uint32_t mail;
  int mail_parity;
  volatile int warmed[TL_HOPPER_MATH_WARPS];  // never read: these writes make touch_arguments' reads happen
  Walk walk;
  alignas(16) tl_tile items[TL_HOPPER_MAX_QUEUE];  // of the queue; a tile of no parts ends the work

  // A block that merges in its cluster has only one tile, which leaves these barriers over.
  TL_DEVICE uint32_t inboxes_full(int nth) const { return shared_address(rows_full + 1 + nth); }
};
static_assert(TL_HOPPER_MAX_QUEUE > TL_HOPPER_MATH_WARPS / 2, "each warp that receives sums needs a barrier");
static_assert(sizeof(Control) <= TL_HOPPER_CONTROL_BYTES, "the barriers must fit");

extern __shared__ __align__(1024) char shared_memory[];

TL_DEVICE Control& control() { return *reinterpret_cast<Control*>(shared_memory); }

// How many of the ring's slots a tile takes.
TL_DEVICE int stage_count(const tl_hopper_params& p, const tl_tile& tile) {
  return (tile.k_end - tile.k_begin + TL_STAGE_K - 1) / uint32_t(TL_STAGE_K) * p.slots_a_stage;
}

// A group along K is followed by another's values, which must not be read: 0 × NaN is NaN. So its stages start this
// much early and end with it, and what lies before its start is read as zeros.
TL_DEVICE int head_start(const tl_tile& tile) { return (tile.k_begin - tile.k_end) & (TL_STAGE_K - 1); }

TL_DEVICE uint32_t past_control(int bytes) { return shared_address(shared_memory) + TL_HOPPER_CONTROL_BYTES + bytes; }

// A stage is the lines of A, then those of B. If A has fewer rows than the tile it takes only those, and the rows that
// wgmma makes of what follows them are never stored.
TL_DEVICE uint32_t stage_address(const tl_hopper_params& p, int slot) { return past_control(slot * p.stage_bytes); }

// Among the blocks that share operands.
TL_DEVICE int sharer_rank(const tl_hopper_params& p) { return cluster_rank() & (p.sharers - 1); }

// Run by one thread of each math warp. The hardware sets up a warp's barriers one after another, whatever their lanes.
TL_DEVICE void init_barriers(const tl_hopper_params& p, int warp) {
  Control& c = control();
  const int math_warps = p.pingpong ? TL_HOPPER_MATH_WARPS / 2 : TL_HOPPER_MATH_WARPS;
#pragma unroll
  for (int i = 0; i < TL_HOPPER_MAX_STAGES; i += TL_HOPPER_MATH_WARPS) {
    c.stages.init(i + warp, p.gathers ? 1 + 64 : 2, math_warps * p.sharers);
  }
  if (warp < TL_HOPPER_MAX_QUEUE) {
    c.queue.init(warp, 1, 32 * (TL_HOPPER_MATH_WARPS + (p.gathers || p.staged_rows ? 3 : 2)));
    barrier_init(shared_address(c.rows_full + warp), 32);
  } else if (warp == TL_HOPPER_MAX_QUEUE) {
    c.mailbox.init(0, 1, max(p.sharers - 1, 1));
  }
  barrier_init_fence();
}

// Each warp calls these two once: the first when it has no more barriers to set up, and the second before it touches
// one. A launch starts with cold caches for code and arguments, so each does all it can in between.
// Outside a cluster its barrier would become one that all warps must wait for at the same place.
TL_DEVICE void end_set_up() {
  __syncwarp();
  if (cluster_size() > 1) cluster_arrive_relaxed();
}
TL_DEVICE void wait_for_set_up() {
  __syncwarp();
  cluster_size() > 1 ? cluster_wait() : named_barrier_wait_apart(0, TL_HOPPER_THREADS);
}

TL_DEVICE bool is_work(const tl_tile& tile) { return tile.parts > 0; }

using TileQueue = QueueReader<Control>;

TL_DEVICE TileQueue tile_queue(const tl_hopper_params& p) { return {control(), p.queue_depth}; }

// The waits that a timeline shows.

TL_DEVICE bool wait_for_tile(const TileQueue& queue) {
  timeline_span("wait for a tile");
  return queue.wait();
}

TL_DEVICE void wait_to_load(RingPlace place) {
  timeline_span("wait for a free stage");
  control().stages.wait_until_empty(place);
  timeline_span("load");
}

TL_DEVICE void wait_to_multiply(RingPlace place) {
  timeline_span("wait for a stage");
  control().stages.wait_until_full(place);
  timeline_span("multiply");
}
