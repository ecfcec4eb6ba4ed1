// Summing a split tile within the launch, in an order that never varies. Through global memory, every part stores its
// sums, and then adds up its own share of the columns. In a cluster the parts share out the rows: a warp either sends
// its sums to the same warp of another part, or adds those that it is sent to its own.
#pragma once

#include "kernels/gemm/epilogue.cuh"
#include "kernels/gemm/hopper/control.cuh"
#include "kernels/pipeline/meeting.cuh"

// Where a cluster merges, its blocks have one tile or none, and the warps that had no part in it must meet the rest
// too.
TL_DEVICE bool has_merged(const tl_hopper_params& p) {
  return warp_id() < TL_HOPPER_MATH_WARPS >> p.pingpong && is_work(control().items[0]);
}

TL_DEVICE void add_four(float* x, float4 term) { x[0] += term.x, x[1] += term.y, x[2] += term.z, x[3] += term.w; }

// Calls f(a lane's values, their offset in an inbox) for each fragment of the first `cols` columns.
template <class Acc, class F>
TL_DEVICE void each_fragment(Acc& acc, int cols, F f) {
#pragma unroll
  for (int j = 0; j < Acc::kFragments; j++) {
    if (8 * j >= cols) return;
    if (!Acc::kHasRoom && j % 2 == 0) scheduling_fence();
#pragma unroll
    for (int strip = 0; strip < Acc::kStrips; strip++) {
      f(&acc.x[strip][4 * j], (j * Acc::kStrips + strip) * 32 * kUnitBytes);
    }
  }
}

// The inboxes take the stages' place. A warp that receives has one for each other part, and a barrier for them all.
template <class Acc>
TL_DEVICE bool merge_in_cluster(const tl_hopper_params& p, Acc& acc, bool has_sums) {
  const tl_schedule& s = p.common.gemm.schedule;
  const tl_receiver receiver = tl_receiver_of(&s, warp_id(), p.pingpong);
  const int part = cluster_rank() >> tl_cluster_shift(p.sharers), others = s.splits - 1;
  const int bytes = Acc::kStrips * TL_SLAB_ROWS * s.tile_n * sizeof(float);
  const uint32_t inboxes = past_control(receiver.nth * others * bytes) + lane_id() * kUnitBytes;
  const uint32_t barrier = control().inboxes_full(receiver.nth);
  cluster_sync_relaxed();
  if (!has_sums) return false;
  if (part != receiver.part) {
    const int rank = receiver.part * p.sharers + sharer_rank(p);
    const uint32_t to = in_block(inboxes + (part - (part > receiver.part)) * bytes, rank),
                   there = in_block(barrier, rank);
    each_fragment(acc, s.tile_n, [&](const float* x, int offset) { send_four(to + offset, x, there); });
    return false;
  }
  barrier_expect(barrier, others * bytes / 32);
  barrier_wait_for_cluster(barrier, 0);
#pragma unroll 1
  for (int other = 0; other < others; other++) {
    each_fragment(acc, Acc::kCols,
                  [&](float* x, int offset) { add_four(x, load_shared_floats(inboxes + other * bytes + offset)); });
  }
  return true;
}

// A lane's view of the first `Fragments` fragments of each strip of its share of one part. What the part has not stored
// reads as -0, which adds nothing.
template <int Strips, int Fragments>
struct Share {
  const float4* strips[Strips];
  int cols[Strips];

  TL_DEVICE void aim(const ProductPatch& patch, int part) {
    const tl_tile& tile = patch.tile;
    const tl_product& gemm = patch.placement.gemm;
    const float4* sums = partial_sums(gemm, tile.partial - tile.part + part);
#pragma unroll
    for (int strip = 0; strip < Strips; strip++) {
      const int row = patch.row + strip * patch.strip_stride;
      strips[strip] = sums + fragment_place(gemm.schedule, row, tile.col - tile.origin);
      cols[strip] = part < tile.parts && tile.row + row < tile.row_end ? tile.col_end - tile.col : 0;
    }
  }

  TL_DEVICE float4 load(int i) const {
    const int strip = i / Fragments, j = i % Fragments;
    return 8 * j < cols[strip] ? __ldcg(strips[strip] + 32 * j) : float4{-0.f, -0.f, -0.f, -0.f};
  }

  template <class Acc>
  static TL_DEVICE float* in(Acc& acc, int i) {
    return &acc.x[i / Fragments][i % Fragments * 4];
  }
};

// As many loads are in flight as there are spare registers for: of a narrow share, those of several parts.
template <int Fragments, class Acc>
TL_DEVICE void add_parts(const tl_hopper_params& p, Acc& acc, const ProductPatch& patch) {
  constexpr int kHeld = Acc::kStrips * Acc::kCols, kInFlight = kHeld > 256    ? 3
                                                               : kHeld == 256 ? 12
                                                               : kHeld == 128 ? 16
                                                                              : 8;
  constexpr int kOfAPart = Acc::kStrips * Fragments, kParts = kOfAPart >= kInFlight ? 1 : kInFlight / kOfAPart;
  Share<Acc::kStrips, Fragments> shares[kParts];
  shares[0].aim(patch, 0);
#pragma unroll
  for (int i = 0; i < kOfAPart; i++) {
    const float4 term = shares[0].load(i);
    float* x = shares[0].in(acc, i);
    x[0] = term.x, x[1] = term.y, x[2] = term.z, x[3] = term.w;
  }
  const auto add_from = [&](int first) {
#pragma unroll
    for (int i = 0; i < kParts * kOfAPart; i++) {
      auto& share = shares[i / kOfAPart];
      if (i > 0 && i % kInFlight == 0) scheduling_fence();
      if (i % kOfAPart == 0) share.aim(patch, first + i / kOfAPart);
      add_four(share.in(acc, i % kOfAPart), share.load(i % kOfAPart));
    }
  };
  // Where there is room, the second part's loads do not wait for the first's.
  if constexpr (Acc::kHasRoom) add_from(1);
#pragma unroll 1
  for (int first = Acc::kHasRoom ? 1 + kParts : 1, parts = uniform(patch.tile.parts); first < parts; first += kParts)
    add_from(first);
}

// False if the warp has nothing left to finish. Otherwise its accumulators start with its share of the tile.
template <class Acc>
TL_DEVICE bool merge_parts(const tl_hopper_params& p, Acc& acc, const ProductPatch& patch) {
  const tl_product& gemm = p.common.gemm;
  const tl_tile& tile = patch.tile;
  const bool has_sums = __all_sync(kAllLanes, tile.row + patch.row < tile.row_end && tile.origin < tile.col_end);
  if (p.merges_in_cluster) return merge_in_cluster(p, acc, has_sums);
  if (has_sums) store_partial(acc, patch, partial_sums(gemm, tile.partial));
  if (!has_sums || gemm.schedule.merge == TL_MERGE_PASS) return false;
  const int same_rows = p.pingpong ? warp_id() % 4 : warp_id();
  meet_in_grid(gemm.counter + 2 + (tile.partial - tile.part) * (TL_HOPPER_MATH_WARPS / 2) + same_rows, tile.parts);
  if (tile.col >= tile.col_end) return false;
  constexpr int kHalf = Acc::kFragments / 2, kQuarter = (Acc::kFragments + 7) / 8 * 2;
  if (gemm.schedule.share <= 16) {
    add_parts<2>(p, acc, patch);
  } else if (kQuarter > 2 && gemm.schedule.share <= 8 * kQuarter) {
    add_parts<kQuarter>(p, acc, patch);
  } else {
    add_parts<kHalf>(p, acc, patch);
  }
  return true;
}
