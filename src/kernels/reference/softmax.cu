// The softmax reference on the GPU: a thread block a row.
#include "reference/softmax.h"

extern "C" __global__ void __launch_bounds__(512)
    softmax_reference(const __grid_constant__ tl_softmax_problem problem) {
  for (int64_t row = blockIdx.x; row < problem.rows; row += gridDim.x) {
    tl_softmax_reference_row(&problem, row, threadIdx.x, blockDim.x);
  }
}
