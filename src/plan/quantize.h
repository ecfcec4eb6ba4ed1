// Quantizing and dequantizing, as parts of any plan.
#pragma once

#include "plan/planner.h"

// q and the scales are row-major. The reference serves if it is asked for, and where a tensor is of 64 bits.
int tl_plan_quantize(tl_plan* plan, const tl_quantize_call* how, const tl_tensor* given, const tl_tensor* q,
                     const tl_tensor* scales, bool reference);

// The scales may be NULL.
int tl_plan_dequantize(tl_plan* plan, const tl_tensor* given, const tl_tensor* given_scales, const uint8_t shifts[2],
                       const tl_tensor* result, bool reference);
