// The types that every part shares.
#pragma once

#if defined(__CUDACC_RTC__)  // NVRTC has no system headers; these agree with what its libcu++ declares
typedef signed char int8_t;
typedef short int16_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;
#elif !defined(TL_FFI)  // LuaJIT knows these types already
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#endif

// Marks a function whose one source serves both the host, as C11, and the device.
#ifdef __CUDACC__
#define TL_SHARED static __device__ __forceinline__
#define TL_CONSTEXPR constexpr
#define TL_SHARED_ONCE static __device__ __noinline__  // for a long one, whose copies would slow the build
#else
#define TL_SHARED static inline
#define TL_CONSTEXPR
#define TL_SHARED_ONCE static inline
#endif

#include "core/tensor.h"

// An element of the dtype TL_EXPECTED: its exact value, and how far a right kernel's f32 arithmetic may stray from it.
// The checker adds the rounding to the result's dtype.
typedef struct {
  double value, slack;
} tl_expected;

#ifndef TL_FFI
TL_SHARED int tl_dtype_size(tl_dtype dtype) {
#define TL_SIZE_OF(constant, name, bytes, digits) dtype == (constant) ? (bytes):
  return TL_DTYPE_TABLE(TL_SIZE_OF)(int) sizeof(tl_expected);
}

TL_SHARED bool tl_is_fp8(tl_dtype dtype) { return dtype == TL_E4M3 || dtype == TL_E5M2; }
TL_SHARED float tl_largest_fp8(tl_dtype dtype) { return dtype == TL_E4M3 ? 448.F : 57344.F; }
#endif
