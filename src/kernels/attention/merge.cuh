// Merging a row's partial results, first to last. A thread takes four columns.
#pragma once

#include "kernels/attention/softmax.cuh"
#include "kernels/fragment/slab.cuh"

// A part's sums count 2^exponent times. For out, `total` is the softmax's denominator on the same scale.
struct __align__(8) Weight {
  float exponent, total;
};

// Four columns of a row, summed over its parts, with an exponent of `top`.
struct Merged {
  float4 sums = {};
  float top = kNoTop, total = 0;

  TL_DEVICE void add(Weight weight, float4 x) {
    const float w = fast_exp2(weight.exponent - top);
    sums = {fmaf(w, x.x, sums.x), fmaf(w, x.y, sums.y), fmaf(w, x.z, sums.z), fmaf(w, x.w, sums.w)};
    total = fmaf(w, weight.total, total);
  }
  TL_DEVICE float4 times(float f) const { return {f * sums.x, f * sums.y, f * sums.z, f * sums.w}; }
};

// The parts' rows are in shared or global memory. A launch ends with this, so a batch takes only one trip to L2.
template <int Batch, class WeightOf>
TL_DEVICE Merged merge_rows(const float* first, int64_t apart, int count, int col, WeightOf weight_of) {
  Merged m;
#pragma unroll 1
  for (int done = 0; done < count; done += Batch) {
    Weight weights[Batch];
    float4 x[Batch];
    float top = m.top;
#pragma unroll
    for (int i = 0; i < Batch; i++) {
      const float* row = first + (done + i) * apart;
      weights[i] = done + i < count ? weight_of(row) : Weight{-kInfinity, 0.f};
      x[i] = done + i < count ? *reinterpret_cast<const float4*>(row + col) : float4{};
    }
#pragma unroll
    for (const Weight& weight : weights) top = fmaxf(top, weight.exponent);
    const float shrink = fast_exp2(m.top - top);
    m = {m.times(shrink), top, m.total * shrink};
#pragma unroll
    for (int i = 0; i < Batch; i++) m.add(weights[i], x[i]);
  }
  return m;
}

TL_DEVICE void store_four(void* data, int dtype, int64_t offset, float4 x) {
  if (dtype == TL_F32) {
    *reinterpret_cast<float4*>(static_cast<float*>(data) + offset) = x;
  } else {
    const uint2 bits = dtype == TL_BF16 ? uint2{pack<TL_BF16>(x.x, x.y), pack<TL_BF16>(x.z, x.w)}
                                        : uint2{pack<TL_F16>(x.x, x.y), pack<TL_F16>(x.z, x.w)};
    *reinterpret_cast<uint2*>(static_cast<uint16_t*>(data) + offset) = bits;
  }
}
