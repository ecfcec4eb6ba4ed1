// y = softmax(silu(x / 2 + bias)) over rows of 64, from the kernel parts alone. One warp deals tiles of 64 rows into a
// queue, one loads them into a ring of stages, and four take a strip each through a chain and a row reduction.
#include "kernels/chain/chain.cuh"
#include "kernels/pipeline/queue.cuh"
#include "kernels/rows/team.cuh"

using Tile = DensePlacement::Tile;
using Strip = Accumulators<1, 64>;

constexpr int kWorkers = 4, kTileRows = kWorkers * TL_SLAB_ROWS, kStages = 3, kDepth = 2;

struct Shared {
  alignas(1024) char staged[kStages][kWorkers][TL_SLAB_BYTES];
  char slabs[kWorkers][TL_SLAB_BYTES];
  Ring<kStages> stages;
  Ring<kDepth> queue;
  Tile items[kDepth];
  int depth;
  tl_program chain;

  TL_DEVICE QueueReader<Shared> reader() { return {*this, depth}; }
  TL_DEVICE Patch<> patch(const Tile& tile, int strip) const {
    return {{}, tile, strip * TL_SLAB_ROWS, 0, 0, shared_address(slabs[strip])};
  }
};

TL_DEVICE bool is_work(const Tile& tile) { return tile.row < tile.row_end; }

TL_DEVICE tl_matrix matrix_of(const void* data, tl_dtype dtype, int row_stride) {
  return {const_cast<void*>(data), 0, 0, row_stride, 1, dtype, true, true, false};
}

TL_DEVICE void set_up(Shared& s, const float* bias) {
  for (int slot = 0; slot < kStages; slot++) s.stages.init(slot, 32, 32 * kWorkers);
  for (int slot = 0; slot < kDepth; slot++) s.queue.init(slot, 1, 32 * (kWorkers + 1));
  barrier_init_fence();
  s.depth = kDepth;
  s.chain.length = 3;
  s.chain.steps[0] = {TL_STEP_AFFINE};
  s.chain.steps[0].a = 0.5;
  s.chain.steps[1] = {TL_STEP_ADD};
  s.chain.steps[1].a = s.chain.steps[1].b = 1;
  s.chain.steps[1].operand = matrix_of(bias, TL_F32, 0);
  s.chain.steps[2] = {TL_STEP_SILU};
}

TL_DEVICE void deal(Shared& s, int rows) {
  RingPlace place;
  for (int row = blockIdx.x * kTileRows;; row += gridDim.x * kTileRows, place.advance(kDepth)) {
    s.queue.wait_until_empty(place);
    s.items[place.slot] = {0, 0, row, rows, 0, Strip::kCols};
    s.queue.publish(place.slot);
    if (row >= rows) return;
  }
}

TL_DEVICE void load(Shared& s, const tl_matrix& x) {
  RingPlace place;
  for (auto queue = s.reader(); queue.wait(); queue.pop(), place.advance(kStages)) {
    s.stages.wait_until_empty(place);
    for (int strip = 0; strip < kWorkers; strip++) {
      const Patch<> patch = s.patch(queue.front(), strip);
      const uint32_t slab = shared_address(s.staged[place.slot][strip]);
      fetch<DensePlacement>({patch, x, slab_region<Strip>(patch, TL_BF16, 0), slab, TL_BF16});
    }
    copy_async_wait<0>();
    s.stages.publish(place.slot);
  }
}

// Four lanes share each of a strip's rows, and a lane has a part in two.
TL_DEVICE void normalize(Strip& acc) {
  const Team quad(2, 1);
  const MergeOnline merge = {kLog2E};
  Tally rows[2] = {kNoElements, kNoElements};
#pragma unroll
  for (int i = 0; i < Strip::kCols / 2; i++) rows[i / 2 % 2] = merge.join(rows[i / 2 % 2], {acc.x[0][i], 1});
#pragma unroll
  for (int half = 0; half < 2; half++) rows[half] = quad.reduce(half, rows[half], merge);
#pragma unroll
  for (int i = 0; i < Strip::kCols / 2; i++) {
    acc.x[0][i] = merge.weight(acc.x[0][i], rows[i / 2 % 2].max) / rows[i / 2 % 2].sum;
  }
}

TL_DEVICE void work(Shared& s, const tl_matrix& y, int strip) {
  RingPlace place;
  for (auto queue = s.reader(); queue.wait(); queue.pop(), place.advance(kStages)) {
    Strip acc = {};
    s.stages.wait_until_full(place);
    combine_slab<TL_BF16>(shared_address(s.staged[place.slot][strip]), acc.x[0], [](float, float v) { return v; });
    s.stages.release(place.slot);
    const Patch<> patch = s.patch(queue.front(), strip);
    if (patch.region<Strip::kCols>(0, 0, 1).empty()) continue;
    run_chain(s.chain, acc, patch);
    normalize(acc);
    store(acc, patch, y, false);
  }
}

extern "C" __global__ void __launch_bounds__((kWorkers + 2) * 32)
    from_parts(const uint16_t* x, const float* bias, float* y, int rows) {
  __shared__ Shared s;
  if (threadIdx.x == 0) set_up(s, bias);
  __syncthreads();
  const int warp = warp_id();
  if (warp < kWorkers) {
    work(s, matrix_of(y, TL_F32, Strip::kCols), warp);
  } else if (warp == kWorkers) {
    load(s, matrix_of(x, TL_BF16, Strip::kCols));
  } else if (lane_id() == 0) {
    deal(s, rows);
  }
}
