// The step that reduces along an axis. Values pass through a slab, from which a rolled loop reads them by rows or by
// columns, so the step adds little to a kernel that never takes it.
#pragma once

#include "kernels/chain/fold.cuh"
#include "kernels/fragment/transfer.cuh"

// Two lanes share a row.
TL_DEVICE void fold_slab_rows(Fold& fold, uint32_t slab, int cols) {
  const uint32_t lane = lane_id();
#pragma unroll 1
  for (int half = 0; half < 2; half++) {
    const int first = lane % 2 * 16 + 8 * half;
    const uint4 left = load_shared_128(swizzled(slab, lane / 2, 4 * first));
    const uint4 right = load_shared_128(swizzled(slab, lane / 2, 4 * first + kUnitBytes));
    const uint32_t bits[] = {left.x, left.y, left.z, left.w, right.x, right.y, right.z, right.w};
    float x[8];
#pragma unroll
    for (int i = 0; i < 8; i++) x[i] = first + i < cols ? __uint_as_float(bits[i]) : fold.nothing();
    fold.take(x);
  }
}

// A lane takes a column.
TL_DEVICE void fold_slab_columns(Fold& fold, uint32_t slab, int rows) {
#pragma unroll 1
  for (int first = 0; first < rows; first += 4) {
    float x[4];
#pragma unroll
    for (int i = 0; i < 4; i++) {
      const float value = __uint_as_float(load_shared_32(swizzled(slab, first + i, 4 * lane_id())));
      x[i] = first + i < rows ? value : fold.nothing();
    }
    fold.take(x);
  }
}

template <class Placement>
TL_DEVICE void store_fold(const Patch<Placement>& patch, const tl_matrix& m, int row, int col, bool wanted, float x) {
  float* to = element_of<float>(m, patch.tile, row, col);
  asm volatile("{.reg .pred p; setp.ne.b32 p, %2, 0; @p st.global.f32 [%0], %1;}" ::"l"(to), "f"(x), "r"(int(wanted)));
}

template <class Acc, class Placement>
TL_DEVICE void reduce(Acc& acc, const Patch<Placement>& patch, const tl_instruction& step) {
  Fold fold(step.which % TL_DOWN);
#pragma unroll 1
  for (int i = 0; i < slab_count<Acc>(TL_F32); i++) {
    const Region region = slab_region<Acc>(patch, TL_F32, i);
    if (__any_sync(kAllLanes, region.empty())) continue;
    with_run(acc, i, [&](const float* x) { write_slab<TL_F32>(patch.slabs, x); });
    __syncwarp();
    const int lane = lane_id();
    if (step.which >= TL_DOWN) {
      fold_slab_columns(fold, patch.slabs, uniform(region.rows));
      store_fold(patch, step.operand, region.row / TL_SLAB_ROWS, region.col + lane, lane < region.cols, fold.result());
      fold = Fold(step.which % TL_DOWN);
    } else {
      fold_slab_rows(fold, patch.slabs, region.cols);
      const bool ends_strip = (i + 1) * kRunCols % Acc::kCols == 0 || slab_region<Acc>(patch, TL_F32, i + 1).empty();
      if (__any_sync(kAllLanes, ends_strip)) {
        fold.take(__shfl_xor_sync(kAllLanes, fold.top, 1), __shfl_xor_sync(kAllLanes, fold.sum, 1));
        const int place = uint32_t(patch.tile.col) / uint32_t(step.a) * int(step.b) + patch.col / Acc::kCols;
        store_fold(patch, step.operand, region.row + lane / 2, place, lane % 2 == 0 && lane / 2 < region.rows,
                   fold.result());
        fold = Fold(step.which % TL_DOWN);
      }
    }
    __syncwarp();
  }
}
