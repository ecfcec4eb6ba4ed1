// The types that Lua, the host and the kernels share.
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
#else
#define TL_SHARED static inline
#endif

enum { TL_MAX_RANK = 8 };

typedef enum { TL_CPU, TL_GPU } tl_device;

// TL_EXPECTED is the checker's own dtype: its elements are tl_expected.
typedef enum { TL_BF16, TL_F16, TL_F32, TL_F64, TL_I32, TL_I64, TL_EXPECTED } tl_dtype;

// What a reference says of one element: its exact value, and how far a right kernel's f32 arithmetic may stray from
// it. The checker adds the rounding to the result's dtype.
typedef struct {
  double value, slack;
} tl_expected;

// A tensor as C sees it. `data` points at the first element; strides count elements and are 0 on a broadcast axis.
typedef struct {
  void* data;
  tl_dtype dtype;
  tl_device device;
  int32_t rank;
  int64_t shape[TL_MAX_RANK], strides[TL_MAX_RANK];
} tl_view;
