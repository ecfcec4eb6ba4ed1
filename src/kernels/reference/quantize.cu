// The float64 reference of quantize and dequantize, on the GPU.
#include "reference/quantize.h"

#include "kernels/glue/thread.cuh"

extern "C" __global__ __launch_bounds__(TL_REFERENCE_THREADS) void quantize_f64(
    const __grid_constant__ tl_quantize_reference r) {
  if (thread_number() < tl_quantize_items(&r)) tl_quantize_item(&r, thread_number());
}

extern "C" __global__ __launch_bounds__(TL_REFERENCE_THREADS) void dequantize_f64(
    const __grid_constant__ tl_dequantize_params p) {
  if (thread_number() < p.vectors) tl_dequantize_vector(&p, thread_number());
}
