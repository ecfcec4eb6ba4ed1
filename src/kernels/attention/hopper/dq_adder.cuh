// dq = dS k, in a block that sums by keys. A step's dS is spread over both warpgroups, so they pool it in shared
// memory. Each then makes its *share*, 64 × 64 of the product, which is half the queries or half the columns. It does
// so two rounds late, when the other's part is sure to be there.
#pragma once

#include "kernels/attention/hopper/products.cuh"

template <class S>
class DqAdder {
 public:
  // The step's queries are in that slot of the stages.
  TL_DEVICE void pool(const Accumulators<1, S::kOthers>& slopes, int slot) {
    const RingPlace place = place_of(pooled++);
    timeline_span("wait for room");
    control().slopes.wait_until_empty(place);
    timeline_span("store slopes");
#pragma unroll
    for (int panel = 0; panel < S::kOthers / 64; panel++) {
      write_slab<S::kDtype>(S::slopes(place.slot) + panel * S::kOwnPanel + warp * TL_SLAB_BYTES,
                            slopes.x[0] + 32 * panel);
    }
    if (threadIdx.x == 0) control().pooled_queries[place.slot] = control().queries[slot];
    async_proxy_fence(), __syncwarp();
    if (elect_one()) control().slopes.publish(place.slot);
  }

  // The warpgroup's own part of what was pooled last. Reading it from there frees its registers.
  TL_DEVICE uint32_t own_slopes() const { return S::slopes(place_of(pooled - 1).slot) + warp / 4 * 4 * TL_SLAB_BYTES; }

  // Adds the oldest share, if more than `spared` are owed. Otherwise it multiplies for nothing, which saves a branch
  // among wgmmas. meanwhile() issues so many batches more, and midway() comes between the share's two runs.
  template <int Batches, class Meanwhile, class Midway>
  TL_DEVICE void add(const tl_dq_sums& dq, int own_slot, int spared, Meanwhile meanwhile, Midway midway) {
    const RingPlace place = place_of(added);
    const bool is_owed = pooled - added > spared;
    Share share;
    if (is_owed) control().slopes.wait_until_full(place);
    multiply(share, place.slot, own_slot);
    meanwhile();
    const StepQueries queries = is_owed ? control().pooled_queries[place.slot] : StepQueries{};
    wgmma_wait<Batches>();
    share.each(pin_register);
    release(control().slopes, place.slot, is_owed), added += is_owed;
    if constexpr (S::kWarpSlabs == 2) send<0, 2>(share, dq, queries), midway();
    if constexpr (S::kWarpSlabs == 1) send<0, 1>(share, dq, queries), midway(), send<1, 1>(share, dq, queries);
  }

  TL_DEVICE void catch_up(const tl_dq_sums& dq, int own_slot, int spared) {
    timeline_span("multiply");
#pragma unroll 1
    while (pooled - added > spared)
      add<0>(
          dq, own_slot, spared, [] {}, [] {});
  }

 private:
  using Share = Accumulators<1, 64>;
  static constexpr int kCols = panels_of(S::kWidth0) * 64;
  static constexpr bool kHalvesQueries = kCols == 64;
  static_assert(kCols * S::kOthers == 2 * 64 * 64, "there are two shares");

  const uint32_t warp = in_uniform_register(threadIdx.x / 32);
  int pooled = 0, added = 0;

  static TL_DEVICE RingPlace place_of(int step) { return {step & 1, step >> 1 & 1}; }

  // Both operands have a line for each key.
  TL_DEVICE void multiply(Share& share, int slot, int own_slot) const {
    const uint32_t half = warp / 4 * S::kOwnPanel;
    const uint64_t slopes = wgmma_descriptor(S::slopes(slot) + (kHalvesQueries ? half : 0));
    const uint64_t keys = wgmma_descriptor(S::own_tile(0, own_slot) + (kHalvesQueries ? 0 : half));
    share.each(claim_register);
    wgmma_fence();
#pragma unroll
    for (int k = 0; k < TL_ATTENTION_ROWS / 16; k++) {
      wgmma<64, S::kDtype, true, true>(share.x[0], moved_descriptor(slopes, k * kLineBytes),
                                       moved_descriptor(keys, k * kLineBytes), k);
    }
    wgmma_commit();
  }

  // So many of its runs, each through a slab.
  template <int First, int Runs>
  TL_DEVICE void send(const Share& share, const tl_dq_sums& dq, StepQueries queries) const {
    const uint32_t lane = lane_id(), slab = S::slab(warp);
    const int top = (kHalvesQueries ? warp : warp % 4) * 16, rows = min(queries.existing - top, 16);
    const uint32_t to = slab + lane / 4 * kLineBytes + 4 * tl_dq_column(queries.first + lane / 4, lane % 4 * 2);
    tma_store_wait<0>(), __syncwarp();
#pragma unroll
    for (int i = 0; i < Runs * kRunValues; i += 2) {
      const float* x = share.x[0] + First * kRunValues + i;
      store_shared_64((to ^ column_of(i) % kRunCols * 4) + half_of(i) * 8 * kLineBytes + i / kRunValues * TL_SLAB_BYTES,
                      {x[0], x[1]});
    }
    async_proxy_fence(), __syncwarp();
    float* const sums =
        dq.data + (First + (kHalvesQueries ? 0 : warp / 4 * 2)) * dq.plane + (queries.first + top) * TL_DQ_RUN;
    if (elect_one() && rows > 0) {
#pragma unroll
      for (int run = 0; run < Runs; run++)
        tma_add_floats(sums + run * dq.plane, slab + run * TL_SLAB_BYTES, rows * TL_DQ_RUN);
    }
    tma_store_commit(), __syncwarp();
  }
};
