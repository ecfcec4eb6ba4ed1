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

// Reads one term's factor from each of a patch's lines, of which the first `count` exist. The dtype is a constant so
// that the loads overlap.
template <int Lines, class OffsetOf>
static TL_DEVICE void read_factors(const tl_matrix& m, int count, OffsetOf offset_of, double* factors) {
  with_constant<0, TL_EXPECTED + 1>(m.dtype, [&](auto type) {
#pragma unroll(type.value <= TL_F32 ? 8 : 1)
    for (int i = 0; i < Lines; i++) factors[i] = tl_get(m.data, tl_dtype(type.value), offset_of(min(i, count - 1)));
  });
}

// The same sums as tl_product_on_cpu, in the same order. A warp takes 32 terms at a time, of which each lane reads one.
// It often waits for those, so a sixth block is worth the few spills that make room for it.
extern "C" __global__ __launch_bounds__(TL_REFERENCE_THREADS,
                                        6) void product_f64(const __grid_constant__ tl_reference_product p) {
  __shared__ __align__(16) struct {
    double left[32][TL_PATCH_ROWS + 2], right[32][TL_PATCH_COLS + 1];
    int64_t below[TL_PATCH_ROWS];  // how far each row's factor lies from the first row's, which is the same at any term
  } of_warps[TL_REFERENCE_THREADS / 32];
  auto& shared = of_warps[threadIdx.x / 32];
  tl_place at = column_top(p.running);
  if (at.outer >= p.running.outer) return;
  if (at.row + TL_PATCH_ROWS <= tl_first_row(&p.running) || at.row >= tl_end_row(&p.running)) return;
  const int lane = threadIdx.x % 32, rows = min(TL_PATCH_ROWS, p.running.m - at.row);
  const int cols = min(TL_PATCH_COLS, p.running.n - (at.col - lane));
  const tl_place corner = tl_dense_place(&p.running, {at.outer, at.inner, at.row, at.col - lane});
  const tl_terms terms = tl_terms_of(&p, corner);
  const auto left_offset = [&](int row, int64_t term) {
    return tl_left_offset(&p, {corner.outer, corner.inner, corner.row + row, 0}, term);
  };
  if (lane < rows && terms.begin < terms.end)
    shared.below[lane] = left_offset(lane, terms.begin) - left_offset(0, terms.begin);
  __syncwarp();
  tl_dot dots[TL_PATCH_ROWS] = {};
  for (int64_t first = terms.begin; first < terms.end; first += 32) {
    const int count = int(min(int64_t{32}, terms.end - first));
    if (lane < count) {
      const int64_t in_a = left_offset(0, first + lane);
      const int64_t in_b = tl_place_offset(&p.b, {corner.outer, corner.inner, tl_term_k(&p, first + lane), corner.col});
      read_factors<TL_PATCH_ROWS>(
          p.a, rows, [&](int i) { return in_a + shared.below[i]; }, shared.left[lane]);
      read_factors<TL_PATCH_COLS>(
          p.b, cols, [&](int i) { return in_b + i * p.b.col; }, shared.right[lane]);
    }
    __syncwarp();
    for (int t = 0; t < count; t++) {
#pragma unroll
      for (int i = 0; i < TL_PATCH_ROWS; i++) tl_dot_add(&dots[i], shared.left[t][i], shared.right[t][lane]);
    }
    __syncwarp();
    if ((first - terms.begin + 32) % TL_DOT_RUN != 0) continue;
#pragma unroll
    for (tl_dot& dot : dots) tl_dot_end_run(&dot);
  }
#pragma unroll
  for (int i = 0; i < TL_PATCH_ROWS; i++, at.row++) {
    if (lane < cols && i < rows) *tl_running_at(&p.running, at) = tl_dot_result(&p, dots[i], terms);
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
