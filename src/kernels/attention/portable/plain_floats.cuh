// The same products in f32, for accuracy and not for speed: ordinary multiplications, of operands where they lie.
#pragma once

#include "kernels/attention/portable/rows.cuh"
#include "kernels/fragment/accumulators.cuh"

template <int Width, int Others>
struct PlainFloats {
  static constexpr uint32_t kDtypes = 1 << TL_F32;

  const tl_portable_attention_params& p;
  const tl_task& task;

  TL_DEVICE uint32_t slab() const { return 0; }
  TL_DEVICE void load_own(int) const {}
  TL_DEVICE void load_other(int, const Step&) const {}
  TL_DEVICE void wait() const { __syncthreads(); }

  TL_DEVICE void multiply(Accumulators<1, Others> (&products)[1], int which, const Step& step) const {
    const int lane = lane_id();
#pragma unroll
    for (int i = 0; i < Others / 2; i++) {
      const float* own = own_row<float>(p, task, which, warp_id() * 16 + lane / 4 + 8 * half_of(i));
      const float* other = other_row<float>(p, task, which, step, lane % 4 * 2 + column_of(i));
      float sum = 0;
#pragma unroll 4
      for (int k = 0, width = own && other ? p.common.widths[which] : 0; k < width; k++)
        sum = fmaf(own[k], other[k], sum);
      products[0].x[0][i] = sum;
    }
  }

  TL_DEVICE void add(Accumulators<1, Width> (&sums)[1], const Accumulators<1, Others> (&weights)[1], int which,
                     const Step& step) const {
    const int lane = lane_id(), first = lane % 4 * 2;
#pragma unroll 1
    for (int row = 0; row < Others; row++) {
      const float* other = other_row<float>(p, task, which, step, row);
      float weight[2] = {};
#pragma unroll
      for (int i = 0; i < Others / 2; i++) {
        const float x = __shfl_sync(kAllLanes, weights[0].x[0][i], lane / 4 * 4 + row % 8 / 2);
        if (column_of(i) == (row & ~6)) weight[half_of(i)] = x;
      }
#pragma unroll
      for (int i = 0; i < Width / 2; i++) {
        const bool exists = other && first + column_of(i) < p.common.widths[which];
        sums[0].x[0][i] = fmaf(weight[half_of(i)], exists ? other[first + column_of(i)] : 0.f, sums[0].x[0][i]);
      }
    }
  }
};
