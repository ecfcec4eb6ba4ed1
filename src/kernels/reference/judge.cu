// The checker's passes on the GPU: strided loops around the element functions that the host also uses.
#include "reference/judge.h"

#include "kernels/glue/thread.cuh"

static __device__ int64_t index_step() { return (int64_t)gridDim.x * TL_JUDGE_THREADS; }

// Each block leaves one finding, and the host merges them.
extern "C" __global__ void __launch_bounds__(TL_JUDGE_THREADS) judge(const __grid_constant__ tl_judge_params p) {
  tl_finding worst = tl_no_finding();
  for (int64_t i = thread_number(); i < p.count; i += index_step()) {
    const tl_finding finding = tl_judge_element(&p.comparison, i);
    tl_merge_finding(&worst, &finding);
  }
  __shared__ tl_finding findings[TL_JUDGE_THREADS];
  findings[threadIdx.x] = worst;
  for (unsigned half = TL_JUDGE_THREADS / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) tl_merge_finding(&findings[threadIdx.x], &findings[threadIdx.x + half]);
  }
  if (threadIdx.x == 0) p.findings[blockIdx.x] = findings[0];
}

extern "C" __global__ void __launch_bounds__(TL_JUDGE_THREADS) move(const __grid_constant__ tl_pass_params p) {
  for (int64_t i = thread_number(); i < p.walk.count; i += index_step()) tl_move_element(&p, i);
}

extern "C" __global__ void __launch_bounds__(TL_JUDGE_THREADS) square(const __grid_constant__ tl_pass_params p) {
  for (int64_t i = thread_number(); i < p.walk.count; i += index_step()) tl_square_element(&p, i);
}

extern "C" __global__ void __launch_bounds__(TL_JUDGE_THREADS) halve(const __grid_constant__ tl_pass_params p) {
  for (int64_t i = thread_number(); i < p.walk.count; i += index_step()) tl_halve_element(&p, i);
}
