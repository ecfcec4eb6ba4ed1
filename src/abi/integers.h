// Arithmetic on 32-bit sizes, for host and device alike.
#pragma once

#include "core/types.h"

#ifndef TL_FFI
TL_SHARED int tl_min(int a, int b) { return a < b ? a : b; }
TL_SHARED int tl_max(int a, int b) { return a > b ? a : b; }
TL_SHARED int tl_clamp(int x, int low, int high) { return x < low ? low : tl_min(x, high); }
TL_SHARED int tl_ceil_div(int a, int b) { return (int)(((uint32_t)a + (uint32_t)b - 1) / (uint32_t)b); }
#endif
