// The portable GEMM, for sm_80 and later: four warps share a 128 × 128 tile, and all of them both load and multiply.
// Two stages load while one is multiplied. The three take 96 KB, which consumer cards have; larger cards hold two
// blocks at once, and one block's chain then overlaps the other's main loop.
#pragma once

#include "kernels/gemm/epilogue.cuh"
#include "kernels/gemm/portable/math.cuh"
#include "kernels/gemm/walk.cuh"
#include "kernels/timeline.cuh"

static_assert(TL_PORTABLE_THREADS / 32 * TL_MAX_SLABS * TL_SLAB_BYTES <= TL_PORTABLE_SHARED_BYTES,
              "the slabs must fit");

// Read afresh for each tile, like lane_id, so that no address that derives from it holds a register during the chain.
TL_DEVICE uint32_t thread_id() {
  uint32_t thread;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
  __builtin_assume(thread < TL_PORTABLE_THREADS);
  return thread;
}

template <class Math, bool AMnMajor, bool BMnMajor>
TL_DEVICE void main_loop(PortableAccumulators& acc, const ProductPatch& patch, const char* stages) {
  const tl_product& gemm = patch.placement.gemm;
  const tl_tile& tile = patch.tile;
  const uint32_t thread = thread_id();
  const Loader<Math::kDtype, AMnMajor> a = {gemm, gemm.a, tile, tile.row, tile.row_end, thread};
  const Loader<Math::kDtype, BMnMajor> b = {gemm, gemm.b, tile, tile.col, tile.col_end, thread};
  constexpr int kStageK = decltype(a)::kStageK, kAhead = (TL_PORTABLE_STAGES - 1) * kStageK;
  const int begin = tile.k_begin, end = tile.k_end;
  const bool a_whole = a.whole(begin), b_whole = b.whole(begin);
  const char *a_next = a.first_address(begin), *b_next = b.first_address(begin);
  int filling = 0;
  Math math;
#pragma unroll 1
  for (int k = begin; k < end + kAhead; k += kStageK) {  // the stage being loaded
    const uint32_t stage = shared_address(stages) + filling * 2 * kOperandBytes;
    const bool a_easy = a_whole && k + kStageK <= end, b_easy = b_whole && k + kStageK <= end;
    const auto load = [&](int quarter) {
      if (quarter < 2) a.load_whole(stage, a_next, quarter, a_easy);
      if (quarter >= 2) b.load_whole(stage + kOperandBytes, b_next, quarter - 2, b_easy);
    };
    filling = filling == TL_PORTABLE_STAGES - 1 ? 0 : filling + 1;
    timeline_span("wait for a stage");
    copy_async_wait<TL_PORTABLE_STAGES - 2>();
    __syncthreads();  // the oldest stage is in, and everyone has left the one that fills next
    timeline_span("multiply");
    if (__builtin_expect(k < end && !(a_easy && b_easy), 0)) {
      if (!a_easy) a.load_any(stage, k);
      if (!b_easy) b.load_any(stage + kOperandBytes, k);
    }
    if (__builtin_expect(k >= begin + kAhead, 1)) {
      math.multiply(acc, stages + filling * 2 * kOperandBytes, patch.row, patch.col, thread % 32, load);
    } else {
      load(0), load(1), load(2), load(3);
    }
    copy_async_commit();
    a_next += a.offset({0, kStageK}), b_next += b.offset({0, kStageK});
  }
  math.finish(acc);
}

// The kernel holds a loop for each order of the two operands.
template <int Kind>
TL_DEVICE void multiply(PortableAccumulators& acc, const ProductPatch& patch, const char* stages) {
  const tl_product& gemm = patch.placement.gemm;
  acc.each([](float& x) { x = 0.f; });
  with_constant<0, 4>(gemm.a.mn_major * 2 + gemm.b.mn_major, [&](auto orders) {
    constexpr bool kA = orders.value / 2, kB = orders.value % 2;
    if constexpr (selected(TL_FORMS, 4 * Kind + orders.value))
      main_loop<Math<Kind, kA, kB>, kA, kB>(acc, patch, stages);
  });
}

TL_DEVICE ProductPatch warp_patch(const tl_gemm_params& params, const tl_tile& tile, const char* stages) {
  const int warp = warp_id();
  const uint32_t slabs = shared_address(stages) + warp * TL_MAX_SLABS * TL_SLAB_BYTES;
  return {{params.gemm}, tile, warp / 2 * 64, warp % 2 * 64, TL_SLAB_ROWS, slabs};
}

template <int Kind>
TL_DEVICE void portable_gemm(const tl_gemm_params& params) {
  extern __shared__ __align__(1024) char stages[];
  __shared__ tl_tile tile;
  __shared__ Walk walk;
  const Timeline timeline;
  if (threadIdx.x == 0) timeline_role("math");
  if (threadIdx.x == 0) walk.start(params, 1, 1);
  wait_for_previous_kernel();
  while (__syncthreads_or(threadIdx.x == 0 && walk.next(params, 0, tile, [&] { return walk.draw(params); }))) {
    const ProductPatch patch = warp_patch(params, tile, stages);
    PortableAccumulators acc;
    multiply<Kind>(acc, patch, stages);
    __syncthreads();  // the stages become slabs
    timeline_span("chain");
    finish(acc, patch);
    timeline_span("wait for a tile");
    __syncthreads();
  }
  if (threadIdx.x == 0) walk.leave(params);
}

#define TL_PORTABLE_GEMM(kind)                                         \
  extern "C" __global__ void __launch_bounds__(TL_PORTABLE_THREADS, 2) \
      gemm(const __grid_constant__ tl_gemm_params params) {            \
    portable_gemm<kind>(params);                                       \
  }
