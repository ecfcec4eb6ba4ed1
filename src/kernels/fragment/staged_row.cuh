// A number for each column of a warp's accumulators, as f32 in shared memory.
#pragma once

#include "kernels/ptx/shared.cuh"

// Each 16 columns are ordered so that the four that a lane will want lie together.
TL_DEVICE uint32_t staged_column(uint32_t row, int col) {
  return row + (col / 16 * 16 + col % 8 / 2 * 4 + col / 8 % 2 * 2 + col % 2) * sizeof(float);
}

TL_DEVICE float4 load_shared_floats(uint32_t address) {
  const uint4 bits = load_shared_128(address);
  return {__uint_as_float(bits.x), __uint_as_float(bits.y), __uint_as_float(bits.z), __uint_as_float(bits.w)};
}

// A lane's four of the nth 16 columns.
TL_DEVICE float4 staged_columns(uint32_t row, int nth, uint32_t lane) {
  return load_shared_floats(row + lane % 4 * kUnitBytes + 16 * nth * sizeof(float));
}

// The one of those four that belongs to a strip's ith value.
TL_DEVICE float of_value(float4 v, int i) { return i % 8 < 4 ? (i % 2 ? v.y : v.x) : i % 2 ? v.w : v.z; }

// x = f(x, the staged row's element in its column), in the first `Cols` columns
template <int Cols, class Acc, class F>
TL_DEVICE void combine_columns(Acc& acc, uint32_t row, F f) {
  const uint32_t lane = lane_id();
#pragma unroll
  for (int j = 0; j < Cols / 16; j++) {
    const float4 v = staged_columns(row, j, lane);
#pragma unroll
    for (int i = 0; i < 8 * Acc::kStrips; i++) {
      float& x = acc.x[i / 8][8 * j + i % 8];
      x = f(x, of_value(v, i));
    }
  }
}
