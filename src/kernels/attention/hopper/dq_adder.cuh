// dq = dS k, in a block that sums by keys. A step's dS is spread over both warpgroups, so they pool it in shared
// memory. Each then makes its *share*, 64 × 64 of the product, which is half the queries or half the columns. It does
// so two rounds late, when the other's part is sure to be there.
#pragma once

#include "kernels/attention/hopper/products.cuh"

template <class S>
class DqAdder {
 public:
  // A share passes through the warps' slabs in so many *parts*.
  static constexpr int kParts = 2 / S::kWarpSlabs;

  TL_DEVICE void pool(const Accumulators<1, S::kOthers>& slopes) {
    const RingPlace place = place_of(pooled++);
    timeline_span("wait for room");
    control().slopes.wait_until_empty(place);
    timeline_span("store slopes");
#pragma unroll
    for (int panel = 0; panel < S::kOthers / 64; panel++) {
      write_slab<S::kDtype>(S::slopes(place.slot) + panel * S::kOwnPanel + warp * TL_SLAB_BYTES,
                            slopes.x[0] + 32 * panel);
    }
  }

  // A fence waits for the stores before it, which wgmmas hold up for hundreds of cycles. So it is put off until here.
  TL_DEVICE void publish() {
    async_proxy_fence();
    if (published < pooled) control().slopes.publish(place_of(published).slot);
    published = pooled;
  }

  // The warpgroup's own part of what was pooled last. Reading it from there frees its registers.
  TL_DEVICE uint32_t own_slopes() const { return S::slopes(place_of(pooled - 1).slot) + warp / 4 * 4 * TL_SLAB_BYTES; }

  // The oldest share is added by the moves from here to send(), between which the caller does other work. Unless more
  // than `spared` are owed they are for nothing, which saves a branch among wgmmas.
  TL_DEVICE void prepare(int spared) {
    is_owed = pooled - added > spared;
    queries = control().queries[uint32_t(added) % kQueriesKept];
    if (is_owed) control().slopes.wait_until_full(place_of(added));
  }

  // A while after prepare(), whose load is slow.
  TL_DEVICE void find_queries() {
    queries = {in_uniform_register(queries.first), in_uniform_register(is_owed ? queries.existing : 0)};
  }

  // Both operands have a line for each key.
  TL_DEVICE void multiply(int own_slot) {
    const uint32_t half = warp / 4 * S::kOwnPanel;
    const uint64_t slopes = wgmma_descriptor(S::slopes(place_of(added).slot) + (kHalvesQueries ? half : 0));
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

  // The product must have been waited for.
  template <int Part>
  TL_DEVICE void stage() {
    if constexpr (Part == 0) {
      share.each(pin_register);
      control().slopes.release(place_of(added).slot, is_owed), added += is_owed;
    }
    const uint32_t lane = lane_id();
    const uint32_t to =
        S::slab(warp) + lane / 4 * kLineBytes + 4 * tl_dq_column(queries.first + lane / 4, lane % 4 * 2);
    tma_store_wait<0>(), __syncwarp();
#pragma unroll
    for (int i = 0; i < S::kWarpSlabs * kRunValues; i += 2) {
      const float* x = share.x[0] + Part * kRunValues + i;
      store_shared_64((to ^ column_of(i) % kRunCols * 4) + half_of(i) * 8 * kLineBytes + i / kRunValues * TL_SLAB_BYTES,
                      {x[0], x[1]});
    }
    scheduling_fence();  // or ptxas keeps the share in registers that the next product needs
  }

  // After stage() and a fence.
  template <int Part>
  TL_DEVICE void send(const tl_dq_sums& dq) const {
    const int top = (kHalvesQueries ? warp : warp % 4) * 16, rows = min(queries.existing - top, 16);
    float* const sums =
        dq.data + (Part + (kHalvesQueries ? 0 : warp / 4 * 2)) * dq.plane + (queries.first + top) * TL_DQ_RUN;
    __syncwarp();
    if (elect_one() && rows > 0) {
#pragma unroll
      for (int run = 0; run < S::kWarpSlabs; run++)
        tma_add_floats(sums + run * dq.plane, S::slab(warp) + run * TL_SLAB_BYTES, rows * TL_DQ_RUN);
    }
    tma_store_commit(), __syncwarp();
  }

  TL_DEVICE void catch_up(const tl_dq_sums& dq, int own_slot, int spared) {
    timeline_span("multiply");
#pragma unroll 1
    while (pooled - added > spared) {
      publish(), prepare(spared), multiply(own_slot), wgmma_wait<0>();
      find_queries(), stage<0>(), async_proxy_fence(), send<0>(dq);
      if constexpr (kParts == 2) stage<1>(), async_proxy_fence(), send<1>(dq);
    }
  }

 private:
  static constexpr int kCols = panels_of(S::kWidth0) * 64;
  static constexpr bool kHalvesQueries = kCols == 64;
  static_assert(!S::kAddsDq || kCols * S::kOthers == 2 * 64 * 64, "there are two shares");

  const uint32_t warp = in_uniform_register(threadIdx.x / 32);
  int pooled = 0, published = 0, added = 0;
  bool is_owed;
  StepQueries queries;
  Accumulators<1, 64> share;

  static TL_DEVICE RingPlace place_of(int step) { return {step & 1, step >> 1 & 1}; }
};
