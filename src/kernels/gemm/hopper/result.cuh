// The fast way out for a result whose rows or columns are aligned. TMA drains each slab while the warp fills the
// next or starts another tile. The code is one straight line, since a lone warp pays dearly for each branch.
#pragma once

#include "kernels/chain/selection.cuh"
#include "kernels/fragment/slab.cuh"
#include "kernels/gemm/placement.cuh"
#include "kernels/ptx/tma.cuh"

template <class Acc>
TL_DEVICE constexpr bool has_sender(int dtype, int form) {
  if (!selected(TL_SENDERS, 3 * form + dtype)) return false;
  if (form == TL_RESULT_GATED) return dtype != TL_F32 && kHasGates;
  if (form == TL_RESULT_BLOCKS) return dtype != TL_F32 && !TL_ONLY_PLAIN && Acc::kStrips <= TL_BAND_ROWS / 64;
  return dtype != TL_F32 || Acc::kHasRoom;
}

// For slabs that the warp has just filled: one lane calls store(), whose stores make one group.
template <class Store>
TL_DEVICE void store_filled(Store store) {
  async_proxy_fence();
  __syncwarp();
  if (elect_one()) store();
  tma_store_commit();
}

// Where a warp's patch goes. All of it is in uniform registers, from which TMA takes it.
struct Outlet {
  const tl_hopper_params& p;
  uint32_t slabs;
  int left, top, inner, outer;
  int rows, cols;  // that exist, from that corner on
  int whole;       // columns that go by the first of the result's maps

  // It waits until the slabs are free.
  TL_DEVICE Outlet(const tl_hopper_params& p, const ProductPatch& patch) : p(p), slabs(patch.slabs) {
    const tl_ending& e = p.ending;
    const tl_tile& tile = patch.tile;
    const int end = uniform(tile.col_end);
    left = uniform(tile.col) >> e.gates, top = uniform(tile.row) + patch.row;
    inner = uniform(tile.inner) * e.by_inner, outer = uniform(tile.outer) * e.by_outer;
    rows = uniform(tile.row_end) - top, cols = (end >> e.gates) - left;
    // A slab that the tile does not fill has a map of its own, unless the result ends there, and TMA clips it anyway.
    whole = end == e.n ? cols : cols & -e.slab_cols;
    tma_store_wait<0>();
  }

  // Of a symmetric result only the whole slabs below the diagonal are sent.
  TL_DEVICE int cols_at(int row) const {
    return row >= rows ? 0 : p.ending.symmetric ? min(cols, top + row - left) & -64 : cols;
  }

  // Sends slabs that follow each other, and are of strips that do, as one group of stores.
  template <int Strips>
  TL_DEVICE void send(uint32_t slab, int row, int col, bool turned) const {
    store_filled([&] {
#pragma unroll
      for (int strip = 0; strip < Strips; strip++) {
        const int x = left + col, y = top + row + 64 * strip;
        tma_store(&p.maps[2 + (col >= whole)], {turned ? y : x, turned ? x : y, inner, outer},
                  slab + strip * TL_SLAB_BYTES);
      }
    });
  }

  // Of a sparse result, lane i looks up the block that holds slab i, so that the reads overlap. -1 stands for none.
  template <int PerStrip>
  TL_DEVICE int find_blocks() const {
    const int lane = lane_id(), row = lane / PerStrip * 64, col = lane % PerStrip * 64;
    return row < rows && col < cols ? ProductPlacement{p.common.gemm}.block_at(top + row, left + col) : -1;
  }

  TL_DEVICE void send_to_block(uint32_t slab, int row, int col, int block) const {
    const ProductPlacement placement = {p.common.gemm};
    const BoxOrigin at = {placement.within_block(left + col), placement.within_block(top + row), block, outer};
    store_filled([&] { tma_store(&p.maps[2], at, slab); });
  }
};

// The warp fills its slabs in turn.
template <int Dtype, int Form, class Acc>
TL_DEVICE void send_slabs(const tl_ending& e, Acc& acc, const Outlet& outlet) {
  constexpr int kWidth = Form == TL_RESULT_GATED ? Acc::kCols / 2 : Acc::kCols;
  constexpr int kPerStrip = (kWidth + kSlabCols<Dtype> - 1) / kSlabCols<Dtype>;
  const uint32_t lane = lane_id(), last = outlet.slabs + (e.slabs - 1) * TL_SLAB_BYTES;
  const int blocks = Form == TL_RESULT_BLOCKS ? outlet.find_blocks<kPerStrip>() : 0;
  uint32_t slab = outlet.slabs;
#pragma unroll
  for (int strip = 0; strip < Acc::kStrips; strip++) {
    const int cols = outlet.cols_at(64 * strip);
#pragma unroll
    for (int col = 0; col < kWidth; col += kSlabCols<Dtype>) {
      if (col >= cols) break;
      const int before = strip * kPerStrip + col / kSlabCols<Dtype>;  // at most
      const int block = Form == TL_RESULT_BLOCKS ? __shfl_sync(kAllLanes, blocks, before) : 0;
      if (block < 0) continue;
      if (before > 0 && e.slabs == 1) tma_store_wait<0>();
      if (before > 1 && e.slabs == 2) tma_store_wait<1>();
      if (before > 2) tma_store_wait<2>();
      __syncwarp();
      if constexpr (Form == TL_RESULT_COLUMNS) write_slab_turned<Dtype>(slab, &acc.x[strip][col / 2], lane);
      if constexpr (Form != TL_RESULT_COLUMNS) write_slab<Dtype>(slab, &acc.x[strip][col / 2], lane);
      if constexpr (Form == TL_RESULT_BLOCKS) outlet.send_to_block(slab, 64 * strip, col, block);
      if constexpr (Form != TL_RESULT_BLOCKS) outlet.send<1>(slab, 64 * strip, col, Form == TL_RESULT_COLUMNS);
      slab = slab == last ? outlet.slabs : slab + TL_SLAB_BYTES;
    }
  }
}

// TMA clips at the tensor's edge but not at a group's, and has a map for only one width of last slab.
template <class Acc>
TL_DEVICE bool can_send(const tl_hopper_params& p, const ProductPatch& patch, const tl_instruction& step) {
  const tl_schedule& s = p.common.gemm.schedule;
  const Region w = patch.region<Acc::kCols>(Acc::kStrips - 1, 0, Acc::kCols);
  const int last_slab = w.cols & (slab_cols(step.operand.dtype) - 1);
  const bool has_maps = last_slab == 0 || last_slab == p.last_slab || patch.tile.col_end == s.n;
  return __all_sync(kAllLanes, has_maps && (s.shape != TL_SHAPE_M_GROUPS || w.rows == TL_SLAB_ROWS));
}

// The usual case has a copy of its own, with no jumps on the way to it: each one to cold code costs 0.1 µs.
// With the test written this way round, ptxas puts rows first.
template <class Acc>
TL_DEVICE void send_bf16(const tl_hopper_params& p, Acc& acc, const ProductPatch& patch) {
  const Outlet outlet(p, patch);
  if (p.ending.which > 3 * TL_RESULT_GATED) return send_slabs<TL_BF16, TL_RESULT_COLUMNS>(p.ending, acc, outlet);
  send_slabs<TL_BF16, TL_RESULT_ROWS>(p.ending, acc, outlet);
}

// The chain's last step. A symmetric result goes by rows and then by columns.
template <class Acc>
TL_DEVICE void send_result(const tl_hopper_params& p, Acc& acc, const ProductPatch& patch) {
  Outlet outlet(p, patch);
#pragma unroll 1
  for (int which = p.ending.which;; which += 3 * TL_RESULT_COLUMNS) {
    jump_to_constant<0, 3 * TL_RESULT_SLOW>(which, [&](auto both) {
      constexpr int kForm = both.value / 3, kDtype = both.value % 3;
      if constexpr (has_sender<Acc>(kDtype, kForm)) send_slabs<kDtype, kForm>(p.ending, acc, outlet);
    });
    if (!p.ending.symmetric || which >= 3 * TL_RESULT_COLUMNS) break;
    outlet.whole = 0;
    tma_store_wait<0>();
  }
}
