// Stamps out the softmax kernels for one kind of row: forward, forward with summed scores, and backward, in each dtype.
#pragma once

#include "kernels/softmax/backward.cuh"
#include "kernels/softmax/forward.cuh"

#define TL_SOFTMAX_KERNEL(name, body, Row, Source, dtype, threads) \
  TL_SOFTMAX_ENTRY(name, threads) { body<Row<kVectorLength<dtype>>, Source<dtype, Row<kVectorLength<dtype>>>>(params); }

#define TL_SOFTMAX_KERNELS(prefix, Row, suffix, dtype)                                         \
  TL_SOFTMAX_KERNEL(prefix##_forward_##suffix, softmax_forward, Row, PlainScores, dtype, 1024) \
  TL_SOFTMAX_KERNEL(prefix##_scored_##suffix, softmax_forward, Row, SummedScores, dtype, 768)  \
  TL_SOFTMAX_KERNEL(prefix##_backward_##suffix, softmax_backward, Row, Gradients, dtype, 1024)
