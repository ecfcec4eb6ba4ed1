// Goes before a product whose positions the host has not seen.
#include "abi/gemm/positions.h"
#include "kernels/ptx/common.cuh"

extern "C" __global__ void __launch_bounds__(TL_VETTING_THREADS) vet(const __grid_constant__ tl_vetting v) {
  await_previous_kernel();
  tl_vet_positions(&v, blockIdx.x * TL_VETTING_THREADS + threadIdx.x);
}
