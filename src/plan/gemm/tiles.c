#include "plan/gemm/tiles.h"

#include "core/geometry.h"

enum { MOST_MERGED_IN_CLUSTER = 32768, MOST_INBOX_BYTES = 160 * 1024 };  // the second beside the most slabs

#define KERNEL(rows, cols, narrowest)                                                                     \
  {                                                                                                       \
    rows, cols, narrowest, "gemm/hopper/gemm_" #rows "x" #cols, "gemm_" #rows "x" #cols,                  \
        "#include \"kernels/gemm/hopper/gemm.cuh\"\nTL_HOPPER_GEMM(" #rows ", " #cols ", " #narrowest ")" \
  }

const tl_hopper_kernel tl_hopper_kernels[] = {KERNEL(64, 256, 136),
                                              KERNEL(128, 192, 136),
                                              KERNEL(128, 128, 8),
                                              KERNEL(192, 128, 72),
                                              KERNEL(64, 128, 72),
                                              KERNEL(64, 64, 8),
                                              {0}};

const tl_hopper_kernel* tl_kernel_for(const tl_gemm_config* c) {
  for (const tl_hopper_kernel* kernel = tl_hopper_kernels; kernel->rows && c->tile_n % 8 == 0; kernel++) {
    const bool wide_enough = c->tile_n >= kernel->narrowest && c->tile_n <= kernel->cols;
    if (wide_enough && c->tile_m == kernel->rows * (c->pingpong ? 1 : 2)) return kernel;
  }
  return NULL;
}

// An MN-major operand comes in whole panels.
tl_stage tl_stage_of(const tl_gemm_config* c, int form, int64_t rows) {
  const bool is_fp8 = form >= 4 * TL_MATH_FP8, a_mn_major = !is_fp8 && form & 2, b_mn_major = !is_fp8 && form & 1;
  const tl_hopper_kernel* kernel = tl_kernel_for(c);
  const int step = tl_width_step(kernel->rows / 64, kernel->cols, form);
  const int a_lines = a_mn_major ? c->tile_m : (int)tl_least(c->tile_m, (tl_most(rows, 1) + 7) & -8);
  return (tl_stage){(int32_t)tl_least((c->tile_n + step - 1) & -step, kernel->cols),
                    step,
                    {a_lines, b_mn_major ? (c->tile_n + 63) & -64 : c->tile_n}};
}

// A warp reads as many columns as it has accumulators for, so that no branch holds its reads apart.
int tl_inbox_bytes(const tl_hopper_kernel* kernel, int tile_n, bool pingpong, int splits) {
  const int inboxes = (int)tl_divide_up(TL_HOPPER_MATH_WARPS >> pingpong, splits) * (splits - 1);
  return ((inboxes - 1) * tile_n + kernel->cols) * kernel->rows / 4 * (int)sizeof(float);
}

// Parts that merge through global memory wait for each other, so they must all be in the last wave. A share is a
// multiple of 16 columns, which one gate still leaves aligned.
tl_split tl_settle_split(const tl_gemm_config* c, const tl_splitting* facts) {
  const int splits = (int)tl_most(c->split_k, facts->least);
  const tl_split by_pass = {TL_MERGE_PASS, splits, 0, 0};
  if (splits == 1 || c->merge == TL_MERGE_PASS || !facts->in_launch || facts->gates > 1) return by_pass;

  const int share = (int)tl_divide_up(c->tile_n, 16L * splits) * 16;
  const bool fits = c->cluster_m * c->cluster_n * splits <= TL_MOST_CLUSTERED &&
                    c->tile_m * c->tile_n <= MOST_MERGED_IN_CLUSTER &&
                    tl_inbox_bytes(tl_kernel_for(c), c->tile_n, c->pingpong, splits) <= MOST_INBOX_BYTES;
  if (c->merge == TL_MERGE_CLUSTER && fits) return (tl_split){TL_MERGE_CLUSTER, splits, 0, 0};

  const int64_t last_wave = facts->cells % tl_most(facts->slots, 1), unsplit = facts->cells - last_wave;
  const bool may_leave_whole = c->merge == TL_MERGE_GRID && facts->least <= 1 && unsplit < INT32_MAX;
  if (last_wave == 0 || last_wave * splits > facts->slots || (unsplit > 0 && !may_leave_whole)) return by_pass;
  return (tl_split){TL_MERGE_GRID, splits, (int32_t)unsplit, share};
}
