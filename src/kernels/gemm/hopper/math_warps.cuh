// The two warpgroups that multiply. Cooperating, they take the upper and lower half of each tile. In ping-pong they
// take whole tiles in turn, so that one runs its chain while the other keeps the tensor cores busy.
#pragma once

#include "kernels/gemm/epilogue.cuh"
#include "kernels/gemm/hopper/gradient.cuh"
#include "kernels/gemm/hopper/main_loops.cuh"
#include "kernels/gemm/hopper/merge.cuh"
#include "kernels/gemm/hopper/stream.cuh"

constexpr int kStagesRead = 3;  // a named barrier; Turn has the two before

// Of a warpgroup, in its tile.
template <class Acc>
TL_DEVICE int first_row(const tl_hopper_params& p, uint32_t group) {
  return p.pingpong ? 0 : group * 64 * Acc::kStrips;
}

// The warp's number is asked for afresh at each use, so that nothing derived from it holds a register in between.
template <class Acc>
TL_DEVICE ProductPatch warp_patch(const tl_hopper_params& p, const tl_tile& tile) {
  const uint32_t warp = warp_id(), slabs = past_control(p.slabs_at + warp * p.ending.slabs * TL_SLAB_BYTES);
  return {{p.common.gemm}, tile, int(first_row<Acc>(p, warp / 4) + warp % 4 * TL_SLAB_ROWS), 0, 64, slabs};
}

TL_DEVICE bool has_work(const tl_tile& tile, int stages, int top) {
  return __all_sync(kAllLanes, (stages > 0) & (tile.row + top < tile.row_end) & (tile.origin < tile.col_end));
}

template <int Narrowest, class Acc>
TL_DEVICE void sum_tile(const tl_hopper_params& p, Acc& acc, const tl_tile& tile, RingPlace& place, int stages,
                        Turn<2> turn) {
  const int top = first_row<Acc>(p, turn.group);
  if (__builtin_expect(has_work(tile, stages, top), 1)) {
    multiply<Narrowest>(p, acc, tile, place, stages, top, turn);
  } else {
    sit_out(p, place, stages, turn);
    acc.each([](float& x) { x = 0.f; });
  }
}

template <class Acc>
TL_DEVICE void apply_final_scales(const tl_hopper_params& p, Acc& acc, const tl_tile& tile) {
  if constexpr (has_loop<Acc>(TL_MATH_FP8_FAST, 0, Acc::kCols) && TL_FORMS >> 4 * TL_MATH_FP8_FAST != 0) {
    if (__builtin_expect(p.form < 4 * TL_MATH_FP8_FAST, 1)) return;
    const int top = first_row<Acc>(p, warp_id() / 4);
    if (has_work(tile, stage_count(p, tile), top)) FinalScales<Acc>{p, tile, top, 1}.apply_to(acc);
  }
}

// True if that has finished the tile.
template <class Acc>
TL_DEVICE bool use_panels(const tl_hopper_params& p, Acc& acc, const ProductPatch& patch, RingPlace& place) {
  if constexpr (kStreamsGradients<Acc>) {
    if (p.ending.way == TL_WAY_GRADIENT) return stream_gate_gradient(p, acc, patch, place), true;
  }
  if constexpr (Acc::kStrips <= TL_MOST_PANEL_STRIPS) add_panels(p, acc, {p, place, patch.row});
  return false;
}

template <class Acc>
TL_DEVICE void merge_and_finish(const tl_hopper_params& p, Acc& acc, const ProductPatch& patch, RingPlace queued) {
  if (TL_MERGES && p.has_parts) {
    timeline_span("merge");
    if (__any_sync(kAllLanes, patch.tile.partial >= 0) && !__all_sync(kAllLanes, merge_parts(p, acc, patch))) return;
  }
  timeline_span("chain");
  if constexpr (TL_MAPS == 0) {
    if (p.ending.way == TL_WAY_STREAM) return stream_result(p, acc, patch, queued);
  }
  if (p.ending.way == TL_WAY_CHAIN) {
    wait_for_rows(p, queued);
    if (is_empty<Acc>(patch) || !run_chain(p.common.gemm.chain, acc, patch, HopperSteps{p, queued.slot})) return;
  }
  timeline_span("store");
  send_result(p, acc, patch);
}

// With the last test written this way round, ptxas puts the quick way near the main loops. It leaves a branch that
// rejoins in place, however unlikely, and a jump over one costs 0.1 µs, so two such branches share the first test.
template <class Acc>
TL_DEVICE void finish_tile(const tl_hopper_params& p, Acc& acc, RingPlace queued, RingPlace& place) {
  const tl_tile& tile = control().items[queued.slot];
  if (has_panels(p) || p.form >= 4 * TL_MATH_FP8_FAST) {
    apply_final_scales(p, acc, tile);
    if (has_panels(p) && use_panels(p, acc, warp_patch<Acc>(p, tile), place)) return;
  }
  const ProductPatch patch = warp_patch<Acc>(p, tile);
  await_previous_kernel();
  if (p.reuses_stages) named_barrier_wait(kStagesRead, p.pingpong ? 128 : 256);
  if (TL_MAPS > 0 || p.ending.way < TL_WAY_QUICK) return merge_and_finish(p, acc, patch, queued);
  timeline_span("store");
  send_bf16(p, acc, patch);
}

// The cluster's last barrier can overtake a release that is held up behind stores, and one that finds its block gone is
// a fault. A lane waits for each slot.
TL_DEVICE void wait_for_last_releases(const tl_hopper_params& p, RingPlace end) {
  static_assert(TL_HOPPER_MAX_STAGES <= 32, "a warp has a lane for each slot");
  const int slot = lane_id();
  if (slot < p.stages) control().stages.wait_until_empty({slot, end.parity ^ (slot < end.slot)});
  __syncwarp();
}

template <int Narrowest, class Acc>
TL_DEVICE void compute_tiles(const tl_hopper_params& p) {
  if (warp_id() >= 4) Turn<2>{p.pingpong, 1}.pass();
  RingPlace place;
  TileQueue queue = tile_queue(p);
  for (; wait_for_tile(queue); queue.pop()) {
    const int stages = uniform(stage_count(p, queue.front())), group = warp_id() / 4;
    if (p.pingpong && queue.taken % 2 != group) {
      place.skip(stages, p.stages);
    } else {
      Acc acc;
      sum_tile<Narrowest>(p, acc, queue.front(), place, stages, {p.pingpong, group});
      finish_tile(p, acc, queue.place(), place);
      if (p.reuses_stages) return;  // every release came before the block's first store
    }
  }
  const int last_group = p.pingpong ? (queue.taken + 1) % 2 : 0;  // the other may be laps ahead of the releases
  if (p.sharers > 1 && warp_id() == 4 * last_group) wait_for_last_releases(p, place);
}
