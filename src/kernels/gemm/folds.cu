// Combines the partial results of a chain's reduction, always in the same order.
#include "abi/gemm/folds.h"
#include "abi/integers.h"
#include "abi/slab.h"
#include "kernels/chain/fold.cuh"

constexpr int kInFlight = 8;

extern "C" __global__ void __launch_bounds__(TL_FOLDING_WARPS * 32) fold(const __grid_constant__ tl_folding p) {
  __shared__ float2 of_warps[TL_FOLDING_WARPS][32];
  const int across = tl_ceil_div(p.lines, 32), batch = blockIdx.x / across, warp = warp_id(), lane = lane_id();
  const int outer = batch / p.inner, inner = batch % p.inner, line = min(blockIdx.x % across * 32 + lane, p.lines - 1);
  const auto column_of = [&](const tl_matrix& m) {
    return static_cast<float*>(m.data) + outer * m.outer + inner * m.inner + line * m.col;
  };
  wait_for_previous_kernel();
  int first = 0, end = p.count;
  if (p.offsets) {
    const int top = p.offsets[inner];
    first = top / TL_SLAB_ROWS, end = first + tl_ceil_div(max(p.offsets[inner + 1] - top, 0), TL_SLAB_ROWS);
  }
  Fold fold(p.fold == TL_FOLD_SUM_SQUARES ? TL_FOLD_SUM : p.fold);
  for (int row = first + warp; row < end;) {
    float x[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; i++, row += TL_FOLDING_WARPS) {
      x[i] = row < end ? column_of(p.partials)[row * p.partials.row] : fold.nothing();
    }
    fold.take(x);
  }
  of_warps[warp][lane] = {fold.top, fold.sum};
  __syncthreads();
  if (warp > 0) return;
  for (int other = 1; other < TL_FOLDING_WARPS; other++) fold.take(of_warps[other][lane].x, of_warps[other][lane].y);
  if (blockIdx.x % across * 32 + lane < p.lines) *column_of(p.result) = fold.result();
}
