// What the plans of the norms and of their gradients share.
#pragma once

#include "abi/norm.h"
#include "plan/rows/rows.h"

// A call's tensors, or the copies that stand for them. One that the call lacks has a rank of 0.
typedef struct {
  tl_tensor x, residual, weight, bias, out, sum, dy, dweight, dbias;
} tl_norm_tensors;

tl_norm_tensors tl_norm_tensors_of(const tl_call* call);
tl_norm_problem tl_norm_problem_of(const tl_call* call, const tl_norm_tensors* all);
int tl_plan_norm_reference(tl_plan* plan, const tl_call* call);

// The planes of shared memory that an operand takes beside rows of a dtype, if it is there.
static inline int tl_planes_beside(tl_dtype rows, const tl_tensor* t) {
  return t ? tl_dtype_size(tl_dtype_beside(rows, t)) / tl_dtype_size(rows) : 0;
}

// The names of an op's kernels, by the rows' dtype and then by whether the other operand's differs.
#define TL_NORM_KERNELS(op)                                                             \
  {                                                                                     \
    {op "_bf16", op "_bf16_by_f32"}, {op "_f16", op "_f16_by_f32"}, { op "_f32", NULL } \
  }
