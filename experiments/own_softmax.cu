// Softmax in f32, with one block of THREADS threads a row. It reads the row three times, and counts on the caches.
#include "kernels/ptx/reduce.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) softmax(const float* x, float* y, int columns) {
  x += (int64_t)blockIdx.x * columns;
  y += (int64_t)blockIdx.x * columns;

  float largest = -INFINITY;
  for (int j = threadIdx.x; j < columns; j += THREADS) largest = fmaxf(largest, x[j]);
  largest = block_max(largest);

  float sum = 0;
  for (int j = threadIdx.x; j < columns; j += THREADS) sum += __expf(x[j] - largest);
  const float scale = 1 / block_sum(sum);

  for (int j = threadIdx.x; j < columns; j += THREADS) y[j] = __expf(x[j] - largest) * scale;
}
