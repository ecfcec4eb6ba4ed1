// dq = dS k, in a block that sums by keys. A step's dS is spread over both warpgroups, so they pool it in shared
// memory, and each multiplies all of it by half the columns of k. Each does so a round late, when the other's part is
// there.
#pragma once

#include "kernels/attention/hopper/products.cuh"

template <class S>
class DqAdder {
 public:
  TL_DEVICE void pool(const Accumulators<1, 64>& slopes) {
    const RingPlace place = place_of(pooled++);
    control().slopes.wait_until_empty(place);
    write_slab<S::kDtype>(S::slopes(place.slot) + warp * TL_SLAB_BYTES, slopes.x[0]);
    async_proxy_fence(), __syncwarp();
    if (elect_one()) control().slopes.publish(place.slot);
  }

  // The warpgroup's own part of what was pooled last. Reading it from there frees its registers.
  TL_DEVICE uint32_t own_slopes() const { return S::slopes(place_of(pooled - 1).slot) + warp / 4 * 4 * TL_SLAB_BYTES; }

  // Adds the share of the step that was pooled so many steps ago, and whose queries and keys are in those slots.
  TL_DEVICE void add(const tl_dq_sums& dq, int ago, int slot, int own_slot) {
    const RingPlace place = place_of(pooled - 1 - ago);
    Accumulators<1, kCols> share;
    timeline_span("wait for slopes");
    control().slopes.wait_until_full(place);
    timeline_span("multiply for dq");
    multiply(share, place.slot, own_slot);
    const StepQueries queries = control().queries[slot];
    tma_store_wait<0>();
    wgmma_wait<0>();
    share.each(pin_register);
    release(control().slopes, place.slot);
    timeline_span("store dq");
    send(share, dq.planes[warp / 4], queries.first + warp % 4 * 16, queries.existing - warp % 4 * 16);
  }

 private:
  static constexpr int kCols = panels_of(S::kWidth0) * 32;
  const uint32_t warp = in_uniform_register(threadIdx.x / 32);
  int pooled = 0;

  static TL_DEVICE RingPlace place_of(int step) { return {step & 1, step >> 1 & 1}; }

  // Both operands have a line for each key.
  TL_DEVICE void multiply(Accumulators<1, kCols>& share, int slot, int own_slot) const {
    const uint32_t half = warp / 4 * (kCols == 64 ? S::kOwnPanel : kLineBytes / 2);
    const uint64_t slopes = wgmma_descriptor(S::slopes(slot)), keys = wgmma_descriptor(S::own_tile(0, own_slot) + half);
    share.each(claim_register);
    wgmma_fence();
#pragma unroll
    for (int k = 0; k < TL_ATTENTION_ROWS / 16; k++) {
      wgmma<kCols, S::kDtype, true, true>(share.x[0], moved_descriptor(slopes, k * kLineBytes),
                                          moved_descriptor(keys, k * kLineBytes), k);
    }
    wgmma_commit();
  }

  TL_DEVICE void send(const Accumulators<1, kCols>& share, float* plane, int64_t first, int existing) const {
    const uint32_t lane = lane_id();
    const uint32_t to = S::slab(warp) + 4 * (lane / 4 * kCols + tl_dq_column(first + lane / 4, lane % 4 * 2));
#pragma unroll
    for (int i = 0; i < kCols / 2; i += 2) {
      const uint32_t pair = (to ^ column_of(i) % 32 * 4) + 4 * (half_of(i) * 8 * kCols + column_of(i) / 32 * 32);
      store_shared_64(pair, {share.x[0][i], share.x[0][i + 1]});
    }
    async_proxy_fence(), __syncwarp();
    if (elect_one() && existing > 0) tma_add_floats(plane + first * kCols, S::slab(warp), min(existing, 16) * kCols);
    tma_store_commit(), __syncwarp();
  }
};
