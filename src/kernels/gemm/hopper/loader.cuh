// The loader warps, one for each operand. An operand's part of a stage is cut into boxes of equal height, which TMA
// fetches. Blocks of a cluster that need the same part take every so-manyth box, and multicast it.
#pragma once

#include "kernels/gemm/hopper/control.cuh"
#include "kernels/gemm/hopper/panels.cuh"
#include "kernels/gemm/sources.cuh"
#include "kernels/ptx/tma.cuh"

// This block's share of an operand.
struct Feed {
  const tl_hopper_params& p;
  bool is_b;
  int first_line;  // of its first box, in the operand's part of a stage
  uint16_t ranks;  // of the blocks that want its boxes

  // Blocks in one column of the cluster share B, and blocks in one row share A.
  TL_DEVICE Feed(const tl_hopper_params& p, bool is_b) : p(p), is_b(is_b) {
    const int cluster_m = p.cluster_m, rank = sharer_rank(p), rank_m = rank & (cluster_m - 1);
    first_line = (is_b ? rank_m : rank >> tl_cluster_shift(cluster_m)) * cut().box_lines;
    ranks = cut().first_ranks << (is_b ? cluster_rank() - rank_m : cluster_rank() - rank + rank_m);
  }

  TL_DEVICE const tl_feed& cut() const { return p.feeds[is_b]; }
  TL_DEVICE const tl_tensor_map* map() const { return &p.maps[is_b]; }
  TL_DEVICE bool multicasts() const { return cut().first_ranks != 1; }
  TL_DEVICE uint32_t address(int slot, int line) const {
    return stage_address(p, slot) + (is_b ? p.b_at : 0) + line * kLineBytes;
  }

  // Where the box at this line starts, in a tile's stage at k. A panel is as wide as it is deep.
  TL_DEVICE Position position(const tl_tile& tile, int line, int k) const {
    const Position within = cut().mn_major ? Position{line & -p.slot_k, line & (p.slot_k - 1)} : Position{line, 0};
    return {(is_b ? tile.origin : tile.row) + within.mn, k + within.k};
  }

  TL_DEVICE BoxOrigin origin(const tl_tile& tile, Position at) const {
    const int inner = cut().by_inner ? tile.inner : 0, outer = cut().by_outer ? tile.outer : 0;
    return cut().mn_major ? BoxOrigin{at.mn, at.k, inner, outer} : BoxOrigin{at.k, at.mn, inner, outer};
  }
};

// The boxes of a dense operand, which just slide along K. One thread asks for them all, so that everything stays in the
// uniform registers that TMA reads: a narrow tile's stage lasts only some hundred cycles.
struct Stream {
  const Feed& feed;
  BoxOrigin at;
  int stages;

  TL_DEVICE void aim(const tl_tile& tile, bool plain) {
    stages = stage_count(feed.p, tile);
    const int k = tile.k_begin / uint32_t(TL_STAGE_K) * feed.p.slots_a_stage * feed.p.slot_k;
    at = feed.origin(tile, feed.position(tile, feed.first_line, k));
    // In this map the second and third axes both go from line to line. With the third at the group's start, the lines
    // before it are at negative positions on the second, and so read as zeros.
    if (plain || feed.p.common.gemm.schedule.shape != TL_SHAPE_K_GROUPS) return;
    at.y -= k + head_start(tile), at.z = tile.k_begin;
  }

  // Calls ask(bytes) at each box of the next stage, which lies that far from the first.
  template <bool Simple, class Ask>
  TL_DEVICE void take_stage(Ask ask) {
    const tl_feed& cut = feed.cut();
    if constexpr (Simple) {
      ask(0), at.x += feed.p.slot_k;
    } else {
      int bytes = 0;
#pragma unroll 1
      do {
        ask(bytes), at.x += cut.box_step[0], at.y += cut.box_step[1];
      } while ((bytes += cut.lines_apart * kLineBytes) < cut.lines * kLineBytes);
      at.x += cut.stage_step[0], at.y += cut.stage_step[1];
    }
  }
};

// While the block sets up and the previous kernel ends, memory would idle. So it fetches the start of the first tile.
TL_DEVICE void prefetch_start(Stream stream) {
#pragma unroll 1
  for (int left = min(int(stream.feed.cut().prefetched), stream.stages); left > 0; left--) {
    stream.take_stage<false>([&](int) { tma_prefetch(stream.feed.map(), stream.at); });
  }
}

// The inner loop goes as far as the ring's end, and so only adds. The ring first fills at a measured pace: in one
// burst, the first stage would wait behind the other operand's later ones, and behind other blocks'.
template <bool Simple, bool Multicasts>
TL_DEVICE void stream_tile(Stream stream, RingPlace& place, int& pace) {
  const Feed& feed = stream.feed;
  wait_for_previous_kernel();
#pragma unroll 1
  for (int stages = stream.stages; stages > 0;) {
    const int end = min(place.slot + (pace ? 1 : stages), feed.p.stages);
    const uint32_t started = cycle_count();
    stages -= end - place.slot;
#pragma unroll 1
    for (uint32_t to = feed.address(place.slot, feed.first_line); place.slot < end; place.slot++) {
      const uint32_t full = control().stages.full_barrier(place.slot);
      wait_to_load(place);
      barrier_expect(full, feed.cut().lines * kLineBytes);
      stream.take_stage<Simple>([&](int bytes) {
        with_l2_policy(feed.cut().read_once, [&](auto... policy) {
          if (Multicasts) tma_multicast(to + bytes, feed.map(), stream.at, full, feed.ranks, policy...);
          if (!Multicasts) tma_load(to + bytes, feed.map(), stream.at, full, policy...);
        });
      });
      to += feed.p.stage_bytes;
    }
    if (end == feed.p.stages) place = {0, place.parity ^ 1}, pace = 0;
    while (pace && cycle_count() - started < pace) {
    }
  }
}

// Everything waits for the first stage, so the loaders of a plain schedule find their first tile themselves, by the
// shortest way, and tell the others.
TL_DEVICE void start_plainly(Stream& stream) {
  const tl_hopper_params& p = stream.feed.p;
  const int index = blockIdx.x >> tl_cluster_shift(p.sharers);
  tl_tile tile;
  // This adds 0. But since it might differ by lane, the reads overlap, where uniform ones would each wait for a miss.
  const tl_schedule* schedule = &p.common.gemm.schedule + (threadIdx.x & p.stage_bytes);
  tl_find_tile(schedule, true, nullptr, index, sharer_rank(p), &tile);
  stream.aim(tile, true);
  if (!elect_one()) return;
  prefetch_start(stream);
  if (stream.feed.is_b) control().items[0] = tile;
}

TL_DEVICE void load_dense(const Feed& feed) {
  RingPlace place;  // of the elected lane
  Stream stream = {feed};
  int pace = feed.cut().pace;
  bool aimed = TL_ONLY_PLAIN || feed.p.plain;
  if (aimed) start_plainly(stream);
  wait_for_set_up();
  if (aimed && feed.is_b && elect_one()) control().queue.publish(0);
  for (TileQueue queue = tile_queue(feed.p); aimed || wait_for_tile(queue); queue.pop(), aimed = false) {
    if (!elect_one()) continue;
    if (!aimed) stream.aim(queue.front(), feed.p.plain);
    with_constant<0, 4>(2 * feed.cut().simple + feed.multicasts(),
                        [&](auto both) { stream_tile<both.value / 2, both.value % 2>(stream, place, pace); });
    if (!has_panels(feed.p)) continue;
    control().queue.wait_until_full(queue.place());  // the first tile was not waited for
    load_panels(feed.p, queue.front(), feed.is_b, place), pace = 0;
  }
}

// Of a sparse A it is a 64 × 64 piece of the stored block at that compact position. An absent block lies outside the
// map, and so reads as zeros.
TL_DEVICE BoxOrigin origin_by_layout(const Feed& feed, const tl_tile& tile, Position at) {
  const tl_product& gemm = feed.p.common.gemm;
  if (feed.is_b) return feed.origin(tile, source_position(gemm, gemm.b, tile, at));
  const int size = gemm.a.width, block = stored_block(gemm.sparsity, tile, at);
  const int r = at.mn & (size - 1), k = at.k & (size - 1), outer = gemm.a.outer ? tile.outer : 0;
  return gemm.a.mn_major ? BoxOrigin{r, k, block, outer} : BoxOrigin{k, r, block, outer};
}

// Each lane looks up one box, so that their reads of the layout overlap. A sparse result's boxes then slide along K.
// Those past the end of its band are left out, since TMA is slow to fill in zeros.
// Their columns are never stored.
TL_DEVICE void load_by_layout(const Feed& feed) {
  const int line = feed.first_line + lane_id() * feed.cut().lines_apart;
  const bool slides = feed.p.common.gemm.schedule.shape == TL_SHAPE_SAMPLED, mn_major = feed.cut().mn_major;
  RingPlace place;
  wait_for_set_up();
  wait_for_previous_kernel();
  for (TileQueue queue = tile_queue(feed.p); wait_for_tile(queue); queue.pop()) {
    const tl_tile& tile = queue.front();
    const int lines = slides ? min(max(tile.col_end - tile.col + 63, 0) & -64, feed.cut().lines) : feed.cut().lines;
    BoxOrigin at;
    for (int k = tile.k_begin, begin = k, end = tile.k_end; k < end; k += TL_STAGE_K, place.advance(feed.p.stages)) {
      __syncwarp();  // no lane may fall a lap behind
      if (line >= max(lines, 1)) continue;
      if (!slides || k == begin) at = origin_by_layout(feed, tile, feed.position(tile, line, k));
      const uint32_t to = feed.address(place.slot, line), full = control().stages.full_barrier(place.slot);
      wait_to_load(place);
      if (line == feed.first_line) barrier_expect(full, lines * kLineBytes);
      if (lines == 0) continue;
      feed.multicasts() ? tma_multicast(to, feed.map(), at, full, feed.ranks) : tma_load(to, feed.map(), at, full);
      at.x += mn_major ? 0 : TL_STAGE_K, at.y += mn_major ? TL_STAGE_K : 0;
    }
  }
}

TL_DEVICE void load_operand(const tl_hopper_params& p, bool is_b) {
  const Feed feed(p, is_b);
  TL_ONLY_PLAIN || __builtin_expect(feed.cut().dense, 1) ? load_dense(feed) : load_by_layout(feed);
}
