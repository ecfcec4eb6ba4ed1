// Stamps out the softmax kernels for one kind of row: forward, forward with summed scores, and backward, in each dtype.
#pragma once

#include "kernels/softmax/backward.cuh"
#include "kernels/softmax/forward.cuh"

#define TL_SOFTMAX_KERNEL(name, body, Row, Source, dtype)                         \
  extern "C" __global__ void __launch_bounds__(TL_SOFTMAX_MAX_THREADS)            \
      name(const __grid_constant__ tl_softmax_params p) {                         \
    body<Row<kVectorLength<dtype>>, Source<dtype, Row<kVectorLength<dtype>>>>(p); \
  }

#define TL_SOFTMAX_KERNELS(prefix, Row, suffix, dtype)                                   \
  TL_SOFTMAX_KERNEL(prefix##_forward_##suffix, softmax_forward, Row, PlainScores, dtype) \
  TL_SOFTMAX_KERNEL(prefix##_scored_##suffix, softmax_forward, Row, SummedScores, dtype) \
  TL_SOFTMAX_KERNEL(prefix##_backward_##suffix, softmax_backward, Row, Gradients, dtype)
