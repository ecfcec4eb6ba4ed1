// The kernels for sparse rows.
#include "kernels/softmax/kernels.cuh"

TL_SOFTMAX_KERNELS(sparse_softmax, SparseRow, bf16, TL_BF16)
TL_SOFTMAX_KERNELS(sparse_softmax, SparseRow, f16, TL_F16)
TL_SOFTMAX_KERNELS(sparse_softmax, SparseRow, f32, TL_F32)
