// The kernels that each of the norms' sources defines.
#pragma once

#define TL_BOTH_NORMS(KERNEL, suffix, ...) \
  KERNEL(rmsnorm##suffix, __VA_ARGS__, false) KERNEL(layernorm##suffix, __VA_ARGS__, true)

// Has KERNEL(name, dtype, other dtype, centred) define each. The other dtype is the weight's going forward, and x's
// going backward.
#define TL_NORM_KERNELS(KERNEL, pass)                        \
  TL_BOTH_NORMS(KERNEL, pass##_bf16, TL_BF16, TL_BF16)       \
  TL_BOTH_NORMS(KERNEL, pass##_f16, TL_F16, TL_F16)          \
  TL_BOTH_NORMS(KERNEL, pass##_f32, TL_F32, TL_F32)          \
  TL_BOTH_NORMS(KERNEL, pass##_bf16_by_f32, TL_BF16, TL_F32) \
  TL_BOTH_NORMS(KERNEL, pass##_f16_by_f32, TL_F16, TL_F32)
