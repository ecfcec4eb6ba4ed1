// The Hopper GEMM: one persistent block on each multiprocessor, whose warps have different jobs.
//
//   scheduler ──tiles──▶ loaders ──stages of A and B──▶ math warps ──slabs──▶ global memory
//
// It is fast because nothing waits: TMA keeps several stages in flight, across tiles too, the math warps do little
// but issue wgmmas, and the chain runs on values that are still in registers.
#pragma once

#include "kernels/hopper/gather.cuh"
#include "kernels/hopper/loader.cuh"
#include "kernels/hopper/math_warps.cuh"
#include "kernels/hopper/scheduler.cuh"

// Each math warpgroup holds Rows × Cols accumulators.
template <int Rows, int Cols>
TL_DEVICE void hopper_gemm(const tl_hopper_params& p) {
  static_assert(Rows % 64 == 0 && Rows * Cols <= 192 * 128, "a thread has room for 192 accumulators");
  constexpr int kMathRegisters = Rows * Cols > 128 * 128 ? 232 : 216;  // a block has 504 for one thread of each group
  if (warp_id() == kSchedulerWarp) init_barriers(p);
  if (warp_id() == kLoaderWarpB && lane_id() < 3) tma_prefetch_map(p.maps + lane_id());
  __syncthreads();
  if (cluster_size() > 1) cluster_sync_relaxed();
  if (warp_id() < TL_HOPPER_MATH_WARPS) {
    grow_registers<kMathRegisters>();
    compute_tiles<Accumulators<Rows / 64, Cols>>(p);
  } else {
    shrink_registers<504 - 2 * kMathRegisters>();
    const int warp = warp_id();
    if (warp == kSchedulerWarp) {
      if (lane_id() == 0) schedule_tiles(p);
    } else if (TL_GATHERS && warp != kLoaderWarpB && p.gathers) {
      gather_operand(p, warp - kLoaderWarpA);
    } else if (warp != kSpareWarp) {
      load_operand(p, warp == kLoaderWarpB);
    } else if (selected(TL_OPERANDS, kByColumn) && p.staged_rows) {
      stage_rows<Cols>(p);
    }
    __syncwarp();
  }
  if (cluster_size() > 1) cluster_sync_relaxed();  // no block leaves while another may still signal it
}

#define TL_HOPPER_GEMM(rows, cols)                                            \
  extern "C" __global__ void __launch_bounds__(TL_HOPPER_THREADS, 1)          \
      gemm_##rows##x##cols(const __grid_constant__ tl_hopper_params params) { \
    hopper_gemm<rows, cols>(params);                                          \
  }
