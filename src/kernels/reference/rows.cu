// The references of the norms and of cross-entropy on the GPU: a thread block a row, or a thread a column.
#include "kernels/glue/thread.cuh"
#include "reference/cross_entropy.h"
#include "reference/norm.h"

TL_GLUE_KERNEL norm_rows(const __grid_constant__ tl_norm_reference r) {
  for (int64_t row = blockIdx.x; row < r.problem.rows.count; row += gridDim.x) {
    tl_norm_reference_row(&r, row, threadIdx.x, blockDim.x);
  }
}

TL_GLUE_KERNEL norm_columns(const __grid_constant__ tl_norm_reference r) {
  if (thread_number() < r.problem.rows.columns) tl_norm_reference_column(&r, thread_number());
}

TL_GLUE_KERNEL cross_entropy_rows(const __grid_constant__ tl_cross_entropy_problem problem) {
  for (int64_t row = blockIdx.x; row < problem.rows.count; row += gridDim.x) {
    tl_cross_entropy_reference_row(&problem, row, threadIdx.x, blockDim.x);
  }
}
