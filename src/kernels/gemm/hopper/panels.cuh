// A matrix that a chain starts with: a residual to add, or the input of a gate to differentiate. It follows each tile's
// operands through the ring, in *panels* of 64 columns, and so is there when the main loop ends.
#pragma once

#include "kernels/chain/selection.cuh"
#include "kernels/fragment/slab.cuh"
#include "kernels/gemm/hopper/control.cuh"
#include "kernels/ptx/tma.cuh"

TL_DEVICE bool has_panels(const tl_hopper_params& p) {
  constexpr bool kMayHave = selected(TL_OPERANDS, kByElement) || selected(TL_DACT_KINDS, TL_STEP_SWIGLU);
  return kMayHave && __builtin_expect(p.panels > 0, 0);
}

TL_DEVICE int panel_bytes(const tl_hopper_params& p) { return p.common.gemm.schedule.tile_m * kLineBytes; }

// Called by one thread of each loader, which takes the upper or the lower half of each panel.
TL_DEVICE void load_panels(const tl_hopper_params& p, const tl_tile& tile, int half, RingPlace& place) {
  const tl_panel_feed& feed = p.common.gemm.panel_feed;
  const int bytes = panel_bytes(p) / 2;
  BoxOrigin at = {tile.origin << feed.widening, tile.row + half * bytes / kLineBytes, tile.inner * feed.by_inner,
                  tile.outer * feed.by_outer};
#pragma unroll 1
  for (int left = p.panels; left > 0; left -= feed.panels_a_stage, place.advance(p.stages)) {
    const int panels = min(left, feed.panels_a_stage);
    const uint32_t full = control().stages.full_barrier(place.slot);
    wait_to_load(place);
    barrier_expect(full, panels * bytes);
#pragma unroll 1
    for (int i = 0; i < panels; i++, at.x += 64) {
      with_l2_policy(feed.read_once, [&](auto... policy) {
        tma_load(stage_address(p, place.slot) + (2 * i + half) * bytes, &p.maps[TL_PANEL_MAP], at, full, policy...);
      });
    }
  }
}

// Every warp that multiplies goes through all of a tile's panels.
struct PanelReader {
  const tl_hopper_params& p;
  RingPlace& place;
  int row;  // the warp's first, in the tile
  int in_stage = 0;

  // Gives the warp's slab of the next panel.
  TL_DEVICE uint32_t wait() const {
    timeline_span("wait for a panel");
    control().stages.wait_until_full(place);
    timeline_span("chain");
    return stage_address(p, place.slot) + in_stage * panel_bytes(p) + row * kLineBytes;
  }

  // A release could overtake reads that are still in flight, so it waits behind the fence for what needs them.
  TL_DEVICE void pass(int panel) {
    scheduling_fence();
    if (++in_stage < p.common.gemm.panel_feed.panels_a_stage && panel + 1 < p.panels) return;
    __syncwarp();
    control().stages.releaser(p.sharers)(place.slot);
    place.advance(p.stages), in_stage = 0;
  }
};

template <class Acc>
TL_DEVICE void add_panels(const tl_hopper_params& p, Acc& acc, PanelReader panels) {
  const tl_panel_feed& feed = p.common.gemm.panel_feed;
  const auto add = [&](float x, float v) { return fmaf(x, feed.scale, __fmul_rn(feed.weight, v)); };
#pragma unroll
  for (int panel = 0; panel < Acc::kCols / 64; panel++) {
    if (panel >= p.panels) break;
    const uint32_t slab = panels.wait();
#pragma unroll
    for (int strip = 0; strip < Acc::kStrips; strip++) {
      combine_slab<TL_BF16>(slab + strip * 64 * kLineBytes, acc.x[strip] + 32 * panel, add);
    }
    panels.pass(panel);
  }
}
