// The softmax reference on the GPU: a thread block a row.
#include "reference/softmax.h"

TL_SHARED double tl_softmax_combine(double value, bool maximum) {
  __shared__ double values[TL_SOFTMAX_MAX_THREADS];
  __syncthreads();
  values[threadIdx.x] = value;
  for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x >= half) continue;
    const double mine = values[threadIdx.x], other = values[threadIdx.x + half];
    values[threadIdx.x] = maximum ? fmax(mine, other) : mine + other;
  }
  __syncthreads();
  return values[0];
}

extern "C" __global__ void __launch_bounds__(512)
    softmax_reference(const __grid_constant__ tl_softmax_problem problem) {
  for (int64_t row = blockIdx.x; row < problem.rows; row += gridDim.x) {
    tl_softmax_reference_row(&problem, row, threadIdx.x, blockDim.x);
  }
}
