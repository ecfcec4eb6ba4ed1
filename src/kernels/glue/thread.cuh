// For kernels that give each thread one piece of work.
#pragma once

#include "abi/glue_geometry.h"
#include "kernels/ptx/common.cuh"

#define TL_GLUE_KERNEL extern "C" __global__ __launch_bounds__(TL_GLUE_THREADS) void

static TL_DEVICE int64_t thread_number() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
