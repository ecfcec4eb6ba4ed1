// The matrix that a chain starts by adding, a residual say. It follows each tile's operands through the ring, in panels
// of 64 columns, and so is there when the main loop ends.
#pragma once

#include "kernels/chain/selection.cuh"
#include "kernels/fragment/slab.cuh"
#include "kernels/gemm/hopper/control.cuh"
#include "kernels/ptx/tma.cuh"
#include "kernels/ptx/wgmma.cuh"

TL_DEVICE bool has_addend(const tl_hopper_params& p) {
  return selected(TL_OPERANDS, kByElement) && __builtin_expect(p.addend_panels > 0, 0);
}

TL_DEVICE int panel_bytes(const tl_hopper_params& p) { return p.common.gemm.schedule.tile_m * kLineBytes; }

// Called by one thread of each loader, which takes the upper or the lower half of each panel.
TL_DEVICE void load_addend(const tl_hopper_params& p, const tl_tile& tile, int half, RingPlace& place) {
  const tl_addend& addend = p.common.gemm.addend;
  const int bytes = panel_bytes(p) / 2;
  BoxOrigin at = {tile.origin, tile.row + half * bytes / kLineBytes, tile.inner * addend.by_inner,
                  tile.outer * addend.by_outer};
#pragma unroll 1
  for (int left = p.addend_panels; left > 0; left -= addend.panels_a_stage, place.advance(p.stages)) {
    const int panels = min(left, addend.panels_a_stage);
    const uint32_t full = control().stages.full_barrier(place.slot);
    wait_to_load(place);
    barrier_expect(full, panels * bytes);
#pragma unroll 1
    for (int i = 0; i < panels; i++, at.x += 64) {
      tma_load(stage_address(p, place.slot) + (2 * i + half) * bytes, &p.maps[TL_ADDEND_MAP], at, full);
    }
  }
}

// Called by every warp that multiplies, with its first row in the tile. A release could overtake reads that are still
// in flight, so it waits behind the fence for the sums that need them.
template <class Acc>
TL_DEVICE void add_addend(const tl_hopper_params& p, Acc& acc, RingPlace& place, int row) {
  const tl_addend& addend = p.common.gemm.addend;
  const auto add = [&](float x, float v) { return fmaf(x, addend.scale, __fmul_rn(addend.weight, v)); };
  int in_stage = 0;
#pragma unroll
  for (int panel = 0; panel < Acc::kCols / 64; panel++) {
    if (panel >= p.addend_panels) break;
    timeline_span("wait for the addend");
    control().stages.wait_until_full(place);
    timeline_span("add");
    const uint32_t slab = stage_address(p, place.slot) + in_stage * panel_bytes(p) + row * kLineBytes;
#pragma unroll
    for (int strip = 0; strip < Acc::kStrips; strip++) {
      combine_slab<TL_BF16>(slab + strip * 64 * kLineBytes, acc.x[strip] + 32 * panel, add);
    }
    scheduling_fence();
    if (++in_stage < addend.panels_a_stage && panel + 1 < p.addend_panels) continue;
    __syncwarp();
    control().stages.releaser(p.sharers)(place.slot);
    place.advance(p.stages), in_stage = 0;
  }
}
