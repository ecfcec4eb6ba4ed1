// The kernels for dense rows.
#include "kernels/softmax/kernels.cuh"

TL_SOFTMAX_KERNELS(dense_softmax, DenseRow, bf16, TL_BF16)
TL_SOFTMAX_KERNELS(dense_softmax, DenseRow, f16, TL_F16)
TL_SOFTMAX_KERNELS(dense_softmax, DenseRow, f32, TL_F32)
