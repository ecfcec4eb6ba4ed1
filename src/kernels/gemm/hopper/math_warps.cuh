// The two warpgroups that multiply. Cooperating, they take the upper and lower half of each tile. In ping-pong they
// take whole tiles in turn, so that one runs its chain while the other keeps the tensor cores busy.
#pragma once

#include "kernels/gemm/epilogue.cuh"
#include "kernels/gemm/hopper/main_loops.cuh"
#include "kernels/gemm/hopper/merge.cuh"
#include "kernels/gemm/hopper/steps.cuh"

constexpr int kStagesRead = 3;  // a named barrier; Turn has the two before

// The warp's number is asked for afresh at each use, so that nothing derived from it holds a register in between.
template <class Acc>
TL_DEVICE ProductPatch warp_patch(const tl_hopper_params& p, const tl_tile& tile) {
  const uint32_t warp = warp_id(), first_row = p.pingpong ? 0 : warp / 4 * 64 * Acc::kStrips;
  const uint32_t slabs = past_control(p.slabs_at + warp * p.common.slabs * TL_SLAB_BYTES);
  return {{p.common.gemm}, tile, int(first_row + warp % 4 * TL_SLAB_ROWS), 0, 64, slabs};
}

template <int Narrowest, class Acc>
TL_DEVICE void sum_tile(const tl_hopper_params& p, Acc& acc, const tl_tile& tile, RingPlace& place, int stages,
                        Turn<2> turn) {
  const int first_row = p.pingpong ? 0 : turn.group * 64 * Acc::kStrips;
  if (p.common.prefetched_steps) {
    prefetch_operands<Acc>(p.common.gemm.chain, p.common.prefetched_steps, warp_patch<Acc>(p, tile));
  }
  if (__all_sync(kAllLanes, stages > 0 && tile.row + first_row < tile.row_end && tile.origin < tile.col_end)) {
    multiply<Narrowest>(p, acc, tile, place, stages, first_row, turn);
  } else {
    sit_out(p, place, stages, turn);
    acc.each([](float& x) { x = 0.f; });
  }
}

// In a rehearsal one warp goes straight to the store, and the others stop short of it.
template <class Acc>
TL_DEVICE void finish_tile(const tl_hopper_params& p, Acc& acc, RingPlace queued, bool rehearsing) {
  const tl_tile& tile = control().items[queued.slot];
  const ProductPatch patch = warp_patch<Acc>(p, tile);
  await_previous_kernel();
  if (p.reuses_stages) named_barrier_wait(kStagesRead, p.pingpong ? 128 : 256);
  if constexpr (TL_MERGES) {
    timeline_span("merge");
    if (__any_sync(kAllLanes, tile.partial >= 0) && !__all_sync(kAllLanes, merge_parts(p, acc, patch))) return;
  }
  if (!p.only_sends && !(rehearsing && warp_id() % 4 == 0)) {
    timeline_span("chain");
    if (p.staged_rows) barrier_wait(queued.of(control().rows_full), queued.parity);
    __syncwarp();
    if (is_empty<Acc>(patch) || !run_chain(p.common.gemm.chain, acc, patch, HopperSteps{p, queued.slot})) return;
    if (rehearsing) return;
  }
  timeline_span("store");
  send_result(p, acc, patch, rehearsing);
}

// A chain's code is long and straight, and its first run takes twice as long as the next, fetching it. In ping-pong the
// second warpgroup is idle during the first tile, so it rehearses: it runs that tile's chain on whatever its registers
// hold, and stores nothing.
template <int Narrowest, class Acc>
TL_DEVICE void compute_tiles(const tl_hopper_params& p) {
  if (warp_id() >= 4) Turn<2>{p.pingpong, 1}.pass();
  RingPlace place;
  bool rehearsing = p.rehearses && warp_id() >= 4;
  for (TileQueue queue = tile_queue(p); wait_for_tile(queue); queue.pop(), rehearsing = false) {
    const int stages = uniform(stage_count(p, queue.front())), group = warp_id() / 4;
    Acc acc;
    if (p.pingpong && queue.taken % 2 != group) {
      place.skip(stages, p.stages);
      if (!rehearsing) continue;
      acc.each(claim_register);
    } else {
      sum_tile<Narrowest>(p, acc, queue.front(), place, stages, {p.pingpong, group});
    }
    finish_tile(p, acc, queue.place(), rehearsing);
    if (p.reuses_stages) return;
  }
}
