// The Hopper GEMM: one persistent block on each multiprocessor, whose warps have different jobs.
//
//   scheduler ──tiles──▶ loaders ──stages of A and B──▶ math warps ──slabs──▶ global memory
//
// The last warp stages biases (steps.cuh), or helps to gather A (gather.cuh).
//
// It is fast because nothing waits: TMA keeps several stages in flight, across tiles too, the math warps do little
// but issue wgmmas, and the chain runs on values that are still in registers.
#pragma once

#include "kernels/gemm/hopper/gather.cuh"
#include "kernels/gemm/hopper/loader.cuh"
#include "kernels/gemm/hopper/math_warps.cuh"
#include "kernels/gemm/hopper/scheduler.cuh"

// Each warp first reads two lines of the arguments, so that the misses on them overlap each other and those on code.
TL_DEVICE int touch_arguments(const tl_hopper_params& p) {
  const int* words = reinterpret_cast<const int*>(p.feeds) + threadIdx.x / 32 % TL_HOPPER_MATH_WARPS * 16;
  int first = words[0], second = words[16 * TL_HOPPER_MATH_WARPS];
  asm volatile("" : "+r"(first), "+r"(second));
  return first ^ second;
}

// The math warps have nothing to do yet, so they set up.
TL_DEVICE void set_up(const tl_hopper_params& p, int warp, int word) {
  if (!elect_one()) return;
  if (warp >= 4) tma_prefetch_map(p.maps + warp - 4);
  init_barriers(p, warp);
  control().warmed[warp] = word;
}

TL_DEVICE void name_roles() {
  const int warp = threadIdx.x / 32;
  if (warp == 0) timeline_role("math 0");
  if (warp == 4) timeline_role("math 1");
  if (warp == kSchedulerWarp) timeline_role("scheduler");
  if (warp == kLoaderWarpB) timeline_role("loader of B");
  if (warp == kLoaderWarpA) timeline_role("loader of A");
}

// The smallest kernel takes half of a multiprocessor's registers, so that the next launch can start beside it.
template <int Rows, int Cols>
constexpr int kBlocksAtOnce = Rows* Cols == 64 * 64 ? 2 : 1;

// Each math warpgroup holds Rows × Cols accumulators, for tiles of any width from Narrowest on.
template <int Rows, int Cols, int Narrowest>
TL_DEVICE void hopper_gemm(const tl_hopper_params& p) {
  static_assert(Rows % 64 == 0 && Rows * Cols <= 192 * 128, "a thread has room for 192 accumulators");
  constexpr int kRegisters = kBlocksAtOnce<Rows, Cols> == 2 ? 240 : 504;  // for one thread of each group
  constexpr int kMathRegisters = kRegisters == 240 ? 96 : Rows == 128 && Cols == 128 ? 216 : 232;
  const Timeline timeline;
  name_roles();
  const int word = touch_arguments(p);
  if (warp_id() < TL_HOPPER_MATH_WARPS) {
    set_up(p, warp_id(), word);
    start_together();
    grow_registers<kMathRegisters>();
    compute_tiles<Narrowest, Accumulators<Rows / 64, Cols>>(p);
  } else {
    shrink_registers<kRegisters - 2 * kMathRegisters>();
    const int warp = warp_id();
    if (warp == kSchedulerWarp) {
      schedule_tiles(p);
    } else if (TL_GATHERS && warp != kLoaderWarpB && p.gathers) {
      gather_operand(p, warp - kLoaderWarpA);
    } else if (warp != kSpareWarp) {
      load_operand(p, warp == kLoaderWarpB);
    } else {
      start_together();
      if (selected(TL_OPERANDS, kByColumn) && p.staged_rows) stage_rows<Cols>(p);
    }
    __syncwarp();
  }
  timeline_span("leave");
  if (merges_in_cluster(p) && !has_merged(p)) meet_in_cluster();
  // No block leaves while another may still signal it, or while TMA reads its slabs.
  if (cluster_size() > 1) cluster_arrive_relaxed();
  tma_store_wait<0>();
  if (cluster_size() > 1) cluster_wait();
}

#define TL_HOPPER_GEMM(rows, cols, narrowest)                                                  \
  extern "C" __global__ void __launch_bounds__(TL_HOPPER_THREADS, (kBlocksAtOnce<rows, cols>)) \
      gemm_##rows##x##cols(const __grid_constant__ tl_hopper_params params) {                  \
    hopper_gemm<rows, cols, narrowest>(params);                                                \
  }
