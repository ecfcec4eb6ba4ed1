// The fast way out for a result whose rows or columns are aligned. TMA drains each slab while the warp fills the
// next or starts another tile. The code is one straight line, since a lone warp pays dearly for each branch.
#pragma once

#include "kernels/chain/selection.cuh"
#include "kernels/fragment/slab.cuh"
#include "kernels/gemm/placement.cuh"
#include "kernels/ptx/tma.cuh"

TL_DEVICE constexpr bool clamps(int form) { return form == TL_RESULT_CAPPED || form == TL_RESULT_CLAMPED; }

template <class Acc>
TL_DEVICE constexpr bool has_sender(int dtype, int form) {
  const bool plain = form == TL_RESULT_ROWS || form == TL_RESULT_COLUMNS;
  const bool has_step = clamps(form) ? selected(TL_STEP_KINDS, TL_STEP_CLAMP) : kHasGates;
  return selected(TL_DTYPES, dtype) && (dtype == TL_F32 ? plain && Acc::kHasRoom : plain || has_step);
}

// Rounding keeps order, so a clamp gives the same bits after it as before, and then takes two values at a time.
template <int Dtype, int Form>
TL_DEVICE void write_slab_clamped(uint32_t slab, const float* x, uint32_t lane, uint32_t low, uint32_t high) {
  const auto held = [=](uint32_t pair) {
    return Form == TL_RESULT_CAPPED ? cap_pair<Dtype>(pair, high) : clamp_pair<Dtype>(pair, low, high);
  };
#pragma unroll
  for (int i = 0; i < 4; i++) {
    const uint4 v = pack_fragments<Dtype>(x + 8 * i);
    store_matrices(matrix_row(slab, lane, i), {held(v.x), held(v.y), held(v.z), held(v.w)});
  }
}

// A slab that the tile does not fill has a map of its own, unless the result ends there, and TMA clips it anyway. Of a
// symmetric result only the whole slabs below the diagonal are sent.
template <int Dtype, int Form, class Acc>
TL_DEVICE void send_slabs(const tl_hopper_params& p, Acc& acc, ProductPatch patch, const tl_instruction& step,
                          bool mirrored, bool rehearsing) {
  constexpr int kWidth = Form == TL_RESULT_GATED ? Acc::kCols / 2 : Acc::kCols;
  constexpr int kCols = kSlabCols<Dtype>, kPerStrip = (kWidth + kCols - 1) / kCols;
  const tl_matrix& matrix = step.operand;
  patch.gates = Form == TL_RESULT_GATED;
  const Region w = patch.region<Acc::kCols>(0, 0, kWidth);
  const int left = uniform(w.col), top = uniform(w.row), width = uniform(w.cols), bottom = uniform(patch.tile.row_end);
  const int whole = uniform(patch.tile.col_end == p.common.gemm.schedule.n ? width : width & -kCols);
  const int inner = uniform(matrix.inner ? patch.tile.inner : 0), outer = uniform(matrix.outer ? patch.tile.outer : 0);
  const int slabs = p.common.slabs;
  const uint32_t lane = lane_id();
  const uint32_t low = pack<Dtype>(float(step.a), float(step.a)), high = pack<Dtype>(float(step.b), float(step.b));
  tma_store_wait<0>();
#pragma unroll
  for (int i = 0; i < Acc::kStrips * kPerStrip; i++) {
    const int strip = i / kPerStrip, first = i % kPerStrip * kCols;
    const int row = top + strip * patch.strip_stride, col = left + first;
    const int wanted = row >= bottom ? 0 : p.common.gemm.chain.symmetric ? min(width, row - left) & -kCols : width;
    const uint32_t slab = patch.slabs + (slabs == 1 ? 0 : slabs == 2 ? i % 2 : i % 3) * TL_SLAB_BYTES;
    if (first < wanted) {
      if (i > 0 && slabs == 1) tma_store_wait<0>();
      if (i > 1 && slabs == 2) tma_store_wait<1>();
      if (i > 2) tma_store_wait<2>();
      __syncwarp();
      if constexpr (Form == TL_RESULT_COLUMNS) {
        write_slab_turned<Dtype>(slab, &acc.x[strip][first / 2], lane);
      } else if constexpr (clamps(Form)) {
        write_slab_clamped<Dtype, Form>(slab, &acc.x[strip][first / 2], lane, low, high);
      } else {
        write_slab<Dtype>(slab, &acc.x[strip][first / 2], lane);
      }
      async_proxy_fence();
      __syncwarp();
      const BoxOrigin at =
          Form == TL_RESULT_COLUMNS ? BoxOrigin{row, col, inner, outer} : BoxOrigin{col, row, inner, outer};
      if (!rehearsing && elect_one()) tma_store(&p.maps[2 + (mirrored || first >= whole)], at, slab);
    }
    tma_store_commit();  // the waits count on a group for every slab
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

// The chain's last step. A symmetric result goes by rows and then by columns.
template <class Acc>
TL_DEVICE void send_result(const tl_hopper_params& p, Acc& acc, const ProductPatch& patch, bool rehearsing) {
  const tl_program& chain = p.common.gemm.chain;
  const tl_instruction& step = chain.steps[chain.length - 1];
#pragma unroll 1
  for (int mirror = 0; mirror <= chain.symmetric; mirror++) {
    jump_to_constant<0, 3 * TL_RESULT_SLOW>(step.which + 3 * TL_RESULT_COLUMNS * mirror, [&](auto both) {
      constexpr int kForm = both.value / 3, kDtype = both.value % 3;
      if constexpr (has_sender<Acc>(kDtype, kForm)) send_slabs<kDtype, kForm>(p, acc, patch, step, mirror, rehearsing);
    });
    __syncwarp();
  }
}
