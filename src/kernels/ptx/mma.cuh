// The tensor core product of one warp, on any card from sm_80.
#pragma once

#include "kernels/ptx/common.cuh"

#define TL_MMA(shape, types)                                \
  asm("mma.sync.aligned." shape ".row.col.f32." types       \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, " \
      "{%0, %1, %2, %3};"                                   \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])      \
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1))

// d (16 × 8) += a · b over 32 bytes of k: 16 values of TL_BF16 or TL_F16, or 8 of TL_F32 rounded to TF32.
template <int Dtype>
TL_DEVICE void mma(float* d, uint4 a, uint32_t b0, uint32_t b1) {
  if constexpr (Dtype == TL_BF16) TL_MMA("m16n8k16", "bf16.bf16");
  if constexpr (Dtype == TL_F16) TL_MMA("m16n8k16", "f16.f16");
  if constexpr (Dtype == TL_F32) TL_MMA("m16n8k8", "tf32.tf32");
}

TL_DEVICE uint32_t round_to_tf32(float x) {
  uint32_t bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
  return bits;
}
