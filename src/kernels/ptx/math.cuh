// Single-instruction f32 functions, and conversions between f32 and the 16-bit floats.
#pragma once

#include "kernels/ptx/common.cuh"

constexpr float kLog2E = 1.4426950408889634f;

// Both are good to 2 ulp, and flush subnormal results to zero.
TL_DEVICE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
TL_DEVICE float fast_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// Good to only 11 bits.
TL_DEVICE float coarse_tanh(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

// Good to 2 ulp over the whole range.
TL_DEVICE float fast_quotient(float a, float b) {
  asm("div.full.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

// Unlike fmaxf and fminf, these keep a NaN.
TL_DEVICE float max_nan(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
TL_DEVICE float min_nan(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

// Rounds two floats to Dtype (TL_BF16 or TL_F16); `low` comes first in memory.
template <int Dtype>
TL_DEVICE uint32_t pack(float low, float high) {
  uint32_t pair;
  if constexpr (Dtype == TL_BF16) {
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
  }
  return pair;
}

// Holds both halves of a packed pair between those of two others, and keeps a NaN.
template <int Dtype>
TL_DEVICE uint32_t clamp_pair(uint32_t pair, uint32_t low, uint32_t high) {
  if constexpr (Dtype == TL_BF16) {
    asm("{.reg .b32 t; max.NaN.bf16x2 t, %0, %1; min.NaN.bf16x2 %0, t, %2;}" : "+r"(pair) : "r"(low), "r"(high));
  } else {
    asm("{.reg .b32 t; max.NaN.f16x2 t, %0, %1; min.NaN.f16x2 %0, t, %2;}" : "+r"(pair) : "r"(low), "r"(high));
  }
  return pair;
}

// The same between -most and most, in one instruction. It needs compute capability 8.6.
template <int Dtype>
TL_DEVICE uint32_t cap_pair(uint32_t pair, uint32_t most) {
  if constexpr (Dtype == TL_BF16) {
    asm("min.NaN.xorsign.abs.bf16x2 %0, %0, %1;" : "+r"(pair) : "r"(most));
  } else {
    asm("min.NaN.xorsign.abs.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(most));
  }
  return pair;
}

template <int Dtype>
TL_DEVICE float2 unpack(uint32_t pair) {
  if constexpr (Dtype == TL_BF16) {
    return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xFFFF0000u)};
  } else {
    float2 x;
    asm("{.reg .b16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high;}"
        : "=f"(x.x), "=f"(x.y)
        : "r"(pair));
    return x;
  }
}

// One element of a dtype known only at run time: TL_BF16, TL_F16 or TL_F32.
TL_DEVICE float decode(uint32_t bits, int dtype) {
  return dtype == TL_F32 ? __uint_as_float(bits) : dtype == TL_BF16 ? unpack<TL_BF16>(bits).x : unpack<TL_F16>(bits).x;
}
TL_DEVICE uint32_t encode(float x, int dtype) {
  return dtype == TL_F32 ? __float_as_uint(x) : dtype == TL_BF16 ? pack<TL_BF16>(x, 0) : pack<TL_F16>(x, 0);
}
