// FP8 in registers: its conversions, and the scale that makes values fit it.
#pragma once

#include "kernels/fragment/limits.cuh"
#include "kernels/ptx/math.cuh"
#include "reference/element.h"

// Rounds and saturates two floats; `low` comes first in memory. Cards before sm_89 have no instruction for it.
template <int Dtype>
TL_DEVICE uint16_t pack_fp8(float low, float high) {
#if __CUDA_ARCH__ >= 890
  uint16_t pair;
  if constexpr (Dtype == TL_E4M3) asm("cvt.rn.satfinite.e4m3x2.f32 %0, %2, %1;" : "=h"(pair) : "f"(low), "f"(high));
  if constexpr (Dtype == TL_E5M2) asm("cvt.rn.satfinite.e5m2x2.f32 %0, %2, %1;" : "=h"(pair) : "f"(low), "f"(high));
  return pair;
#else
  return tl_narrow_fp8(low, tl_dtype(Dtype)) | tl_narrow_fp8(high, tl_dtype(Dtype)) << 8;
#endif
}

// Both go by way of f16. There an e4m3 is 256 times too small, and its one NaN is a number.
TL_DEVICE float unpack_fp8(uint32_t bits, int dtype) {
  if (dtype == TL_E5M2) return unpack<TL_F16>(bits << 8).x;
  return 256 * unpack<TL_F16>((bits & 0x7F) == 0x7F ? 0x7FFF : (bits & 0x80) << 8 | (bits & 0x7F) << 7).x;
}

TL_DEVICE float scale_for(float greatest, int dtype, bool power_of_two) {
  const float largest = tl_largest_fp8(tl_dtype(dtype));
  // The exponent goes up by one if the fraction is above that of `largest`, which is 3/4 in both dtypes.
  const uint32_t up = (__float_as_uint(greatest) + 0x1FFFFF & 0x7F800000) - (__float_as_uint(largest) & 0x7F800000);
  const float quotient = float(greatest * (dtype == TL_E4M3 ? 1 / 448. : 1 / 57344.));  // rounded as by a division
  const float scale = !power_of_two ? quotient : __int_as_float(max(int(up) + 0x3F800000, 0));
  return greatest == 0.f ? 1.f : greatest < kInfinity ? fmaxf(scale, 0x1p-126f) : greatest - greatest;
}
