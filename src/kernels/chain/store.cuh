// The step that stores the running value: the result, or something kept on the way.
#pragma once

#include "kernels/chain/transfer.cuh"

// `sent` says that TMA has stored what it can of a symmetric result: the whole slabs below the diagonal.
template <class Acc>
TL_DEVICE void store(Acc& acc, const Patch& patch, const tl_matrix& matrix, bool sent) {
  const int dtype = matrix.dtype;
#pragma unroll 1
  for (int i = 0; i < slab_count<Acc>(dtype); i++) {
    const Window window = slab_window<Acc>(patch, dtype, i);
    if (window.empty() || (sent && (window.col + 64 <= window.row || window.col >= window.row + window.rows))) continue;
    with_slab_registers(acc, dtype, i, [&](float* x, auto type) { write_slab<type.value>(patch.slabs, x); });
    __syncwarp();
    flush({patch, matrix, window, patch.slabs, dtype});
    __syncwarp();
  }
}
