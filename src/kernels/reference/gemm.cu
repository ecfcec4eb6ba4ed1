// The float64 reference of products and chains, on the GPU.
#include "kernels/glue/thread.cuh"
#include "reference/chain.h"
#include "reference/fold.h"
#include "reference/fp8_product.h"
#include "reference/product.h"

#define TL_REFERENCE_KERNEL extern "C" __global__ __launch_bounds__(TL_REFERENCE_THREADS) void

// The top of the column that this lane takes in its warp's patch.
static TL_DEVICE tl_place column_top(const tl_running& r) {
  const int64_t patch = thread_number() / TL_PATCH_COLS;
  const int down = tl_patches(r.m, TL_PATCH_ROWS), across = tl_patches(r.n, TL_PATCH_COLS);
  const int64_t batch = patch / down / across;
  return {int(batch / r.inner), int(batch % r.inner), int(patch % down) * TL_PATCH_ROWS,
          int(patch / down % across * TL_PATCH_COLS + threadIdx.x % TL_PATCH_COLS)};
}

// The same sums as tl_product_on_cpu, in the same order. The warp shares its rows of a, 32 terms at a time. It mostly
// waits for those, so a third block is worth the few spills that make room for it.
extern "C" __global__ __launch_bounds__(TL_REFERENCE_THREADS,
                                        3) void product_f64(const __grid_constant__ tl_reference_product p) {
  __shared__ double shared[TL_REFERENCE_THREADS / 32][32][TL_PATCH_ROWS + 2];
  auto& left = shared[threadIdx.x / 32];
  tl_place at = column_top(p.running);
  if (at.outer >= p.running.outer) return;
  if (at.row + TL_PATCH_ROWS <= tl_first_row(&p.running) || at.row >= tl_end_row(&p.running)) return;
  const int lane = threadIdx.x % 32, rows = min(TL_PATCH_ROWS, p.running.m - at.row);
  const bool inside = at.col < p.running.n;
  const tl_place top = tl_dense_place(&p.running, at);
  const tl_terms terms = tl_terms_of(&p, top);
  tl_dot dots[TL_PATCH_ROWS] = {};
  for (int64_t first = terms.begin; first < terms.end; first += 32) {
    const int count = int(min(int64_t{32}, terms.end - first)), own_k = lane < count ? tl_term_k(&p, first + lane) : 0;
#pragma unroll 4
    for (int i = 0; i < TL_PATCH_ROWS; i++) {
      left[lane][i] =
          lane < count && i < rows ? tl_left_factor(&p, {top.outer, top.inner, top.row + i, 0}, first + lane) : 0;
    }
    __syncwarp();
    for (int t = 0; t < count; t++) {
      const int k = __shfl_sync(kAllLanes, own_k, t);
      const double right = inside ? tl_right_factor(&p, top, k) : 0;
#pragma unroll
      for (int i = 0; i < TL_PATCH_ROWS; i++) tl_dot_add(&dots[i], left[t][i], right);
    }
    __syncwarp();
    if ((first - terms.begin + 32) % TL_DOT_RUN != 0) continue;
#pragma unroll
    for (tl_dot& dot : dots) tl_dot_end_run(&dot);
  }
#pragma unroll
  for (int i = 0; i < TL_PATCH_ROWS; i++, at.row++) {
    if (inside && i < rows) *tl_running_at(&p.running, at) = tl_dot_result(&p, dots[i], terms);
  }
}

// A thread takes an element. The spare factor spreads a column of them over the banks.
extern "C" __global__ __launch_bounds__(TL_FP8_TILE* TL_FP8_TILE) void fp8_product_f64(
    const __grid_constant__ tl_reference_product p) {
  __shared__ tl_fp8_factor left[TL_FP8_TILE][TL_FP8_GROUP + 1], right[TL_FP8_TILE][TL_FP8_GROUP + 1];
  const tl_running& r = p.running;
  const uint32_t down = tl_patches(r.m, TL_FP8_TILE), across = tl_patches(r.n, TL_FP8_TILE),
                 batch = blockIdx.x / down / across;
  const int top = blockIdx.x % down * TL_FP8_TILE, first_col = blockIdx.x / down % across * TL_FP8_TILE;
  const int i = threadIdx.x / TL_FP8_TILE, j = threadIdx.x % TL_FP8_TILE;
  const tl_place at = {int(batch / r.inner), int(batch % r.inner), top + i, first_col + j};
  const bool inside = at.row < r.m && at.col < r.n;
  if (top + TL_FP8_TILE <= tl_first_row(&r) || top >= tl_end_row(&r)) return;
  tl_fp8_dot dot = {};
  for (int first = 0; first < p.k; first += TL_FP8_GROUP) {
    for (int t = j; t < TL_FP8_GROUP; t += TL_FP8_TILE) {
      left[i][t] = tl_left_fp8(&p, at, first + t);
      right[i][t] = tl_right_fp8(&p, {at.outer, at.inner, 0, first_col + i}, first + t);
    }
    __syncthreads();
    tl_add_group(&dot, left[i], right[j], p.fast);
    if (inside && tl_ends_block(&p, first)) tl_end_block(&dot, &p, at, first);
    __syncthreads();
  }
  if (inside) *tl_running_at(&r, at) = tl_fp8_result(&p, &dot);
}

static TL_DEVICE void run_step(const tl_reference_chain& c, bool maps) {
  const int64_t index = thread_number();
  if (index >= tl_running_count(&c.running)) return;
  const tl_place at = tl_nth_place(&c.running, index);
  if (at.row >= tl_first_row(&c.running) && at.row < tl_end_row(&c.running)) tl_step_element(&c, at, maps);
}

TL_REFERENCE_KERNEL step_f64(const __grid_constant__ tl_reference_chain c) { run_step(c, false); }
TL_REFERENCE_KERNEL map_f64(const __grid_constant__ tl_reference_chain c) { run_step(c, true); }

TL_REFERENCE_KERNEL reduce_f64(const __grid_constant__ tl_reference_chain c) {
  if (thread_number() < tl_line_count(&c)) tl_reduce_line(&c, thread_number());
}
