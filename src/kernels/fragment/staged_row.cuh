// A number for each column of a warp's accumulators, as f32 in shared memory.
#pragma once

#include "kernels/ptx/shared.cuh"

// Each 16 columns are ordered so that the four that a lane will want lie together.
TL_DEVICE uint32_t staged_column(uint32_t row, int col) {
  return row + (col / 16 * 16 + col % 8 / 2 * 4 + col / 8 % 2 * 2 + col % 2) * sizeof(float);
}

// x = f(x, the staged row's element in its column)
template <class Acc, class F>
TL_DEVICE void combine_row(Acc& acc, uint32_t row, F f) {
  const uint32_t first = row + lane_id() % 4 * kUnitBytes;
#pragma unroll
  for (int j = 0; j < Acc::kCols / 16; j++) {
    const uint4 bits = load_shared_128(first + 16 * j * sizeof(float));
    const float v[4] = {__uint_as_float(bits.x), __uint_as_float(bits.y), __uint_as_float(bits.z),
                        __uint_as_float(bits.w)};
#pragma unroll
    for (int i = 0; i < 8 * Acc::kStrips; i++) {
      float& x = acc.x[i / 8][8 * j + i % 8];
      x = f(x, v[i % 8 / 4 * 2 + i % 2]);
    }
  }
}
