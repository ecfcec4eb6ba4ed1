// The step that ends a chain in FP8. A warp holds whole runs of 128 columns, so four lanes find each scale.
#pragma once

#include "abi/quantize.h"
#include "kernels/fragment/fp8.cuh"
#include "kernels/fragment/slab.cuh"
#include "kernels/gemm/placement.cuh"

// `x` is a lane's values in the run. Those past the result's edge have become zeros.
TL_DEVICE float scale_of_row(const float* x, int half, const tl_instruction* steps) {
  float greatest = 0.f;
#pragma unroll
  for (int j = 0; j < TL_SCALE_BLOCK / 8; j++) {
    greatest = max_nan(greatest, max_nan(fabsf(x[4 * j + 2 * half]), fabsf(x[4 * j + 2 * half + 1])));
  }
  greatest = max_nan(greatest, __shfl_xor_sync(kAllLanes, greatest, 1));
  greatest = max_nan(greatest, __shfl_xor_sync(kAllLanes, greatest, 2));
  return scale_for(greatest, steps[1].operand.dtype, steps->which);
}

// A line of the slab is one row of the run.
template <int Dtype>
TL_DEVICE void write_fp8_slab(uint32_t slab, const float* x, const float (&factors)[2]) {
  const uint32_t lane = lane_id(), first = swizzled(slab, lane / 4, lane % 4 * 2);
#pragma unroll
  for (int i = 0; i < TL_SCALE_BLOCK / 2; i += 2) {
    const int half = i / 2 % 2, col = i / 4 * 8;
    store_shared_16((first ^ col / 16 * kUnitBytes) + col % 16 + half * 8 * kLineBytes,
                    pack_fp8<Dtype>(x[i] * factors[half], x[i + 1] * factors[half]));
  }
}

// `steps` are this one and the store of q, whose rows are aligned and end with whole units.
template <class Acc>
TL_DEVICE void quantize_patch(Acc& acc, const ProductPatch& patch, const tl_instruction* steps) {
#pragma unroll
  for (int first = 0; first < Acc::kCols; first += TL_SCALE_BLOCK) {
    const Region run = patch.region<Acc::kCols>(0, first, TL_SCALE_BLOCK);
    const int lane = lane_id(), cols = uniform(run.cols);
    float *x = &acc.x[0][first / 2], factors[2];
    if (cols <= 0) return;
    if (cols < TL_SCALE_BLOCK) {
#pragma unroll
      for (int i = 0; i < TL_SCALE_BLOCK / 2; i++) x[i] = i / 4 * 8 < cols ? x[i] : 0.f;
    }
#pragma unroll
    for (int half = 0; half < 2; half++) {
      const int row = lane / 4 + 8 * half;
      const float scale = scale_of_row(x, half, steps);
      float* to = element_of<float>(steps->operand, patch.tile, run.row + row, run.col / TL_SCALE_BLOCK);
      if (lane % 4 == 0 && row < run.rows) *to = scale;
      factors[half] = fast_reciprocal(scale);
    }
    __syncwarp();
    with_constant<TL_E4M3, TL_E5M2 + 1>(steps[1].operand.dtype,
                                        [&](auto type) { write_fp8_slab<type.value>(patch.slabs, x, factors); });
    __syncwarp();
#pragma unroll
    for (int i = 0; i < TL_SLAB_ROWS / 4; i++) {
      const int row = 4 * i + lane / 8, col = lane % 8 * kUnitBytes;
      const uint4 unit = load_shared_128(swizzled(patch.slabs, row, col));
      if (row < run.rows && col < cols)
        store_unit(element_of<char>(steps[1].operand, patch.tile, run.row + row, run.col + col), unit);
    }
    __syncwarp();
  }
}
