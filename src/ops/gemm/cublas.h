// cuBLASLt, the baseline. It is opened with dlopen when first used.
#pragma once

#include "ops/chain/chain.h"

typedef enum { TL_CUBLAS_LINEAR, TL_CUBLAS_RELU, TL_CUBLAS_GELU } tl_cublas_activation;

// d = activation(alpha a b + beta c + bias), over `batches` steps of each matrix's `inner`. In a and b one of `row` and
// `col` is 1, and the other at least the length of a line; c and d are row-major, and of the bias's dtype.
typedef struct {
  tl_matrix a, b, c, d;
  int32_t batches, m, n, k;
  bool a_row_major, b_row_major, tf32;
  float alpha, beta;
  const void* bias;  // n elements, or NULL
  tl_cublas_activation activation;
  void* workspace;
  int64_t workspace_bytes;
} tl_cublas_gemm;

// Fails, saying why, if the library cannot be used.
int tl_cublas_open(void);

int tl_cublas_multiply(const tl_cublas_gemm* gemm);
