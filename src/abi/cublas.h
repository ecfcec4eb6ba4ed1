// A product as cuBLASLt takes it.
#pragma once

#include "core/types.h"

typedef enum { TL_CUBLAS_LINEAR, TL_CUBLAS_RELU, TL_CUBLAS_GELU } tl_cublas_activation;

// How the scales of an FP8 operand lie: one for all; one for each line; for each 128 of K, a row of those; or for each
// 128 lines, a row of one for each 128 of K, padded to 16 bytes.
typedef enum { TL_CUBLAS_SCALAR, TL_CUBLAS_BY_LINE, TL_CUBLAS_BY_RUN, TL_CUBLAS_BY_SQUARE } tl_cublas_scaling;

enum {
  TL_CUBLAS_A,
  TL_CUBLAS_B,
  TL_CUBLAS_C,
  TL_CUBLAS_D,
  TL_CUBLAS_BIAS,
  TL_CUBLAS_KEPT,
  TL_CUBLAS_A_SCALES,
  TL_CUBLAS_B_SCALES,
  TL_CUBLAS_OPERANDS
};

// In each batch, `lines` lines of `width` contiguous elements. One that is not used has no lines.
typedef struct {
  char* data;
  int64_t batch, line;  // strides in elements
  int32_t lines, width;
  tl_dtype dtype;
  int32_t turned;  // A's or B's lines are its columns
} tl_cublas_matrix;

// D = activation(KEPT), where KEPT = alpha A B + beta C + BIAS. KEPT can be stored only before a GELU.
typedef struct {
  tl_cublas_matrix operands[TL_CUBLAS_OPERANDS];
  const float *device_alpha, *device_beta;
  float alpha, beta;  // unless `on_device`
  int32_t on_device, tf32, batches;
  tl_cublas_activation activation;
  int16_t scalings[2];  // of A and B
  int32_t fast;
} tl_cublas_gemm;
