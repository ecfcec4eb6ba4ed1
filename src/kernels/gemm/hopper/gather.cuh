// The loader for an A that TMA cannot fetch: gathered lines, or sparse blocks narrower than a line. Two warps copy it
// with cp.async, 64 lines of a 128-row tile each. Eight lanes take a line, and write it swizzled as TMA would. Beside
// running wgmmas a warp issues only about 200 instructions a stage, so every one counts here.
#pragma once

#include "kernels/gemm/hopper/control.cuh"
#include "kernels/gemm/sources.cuh"

// In round i, a lane copies its unit of line 4 i + lane / 8.
constexpr int kGatherRounds = kPanelLines / 4;

TL_DEVICE uint32_t place_in_round(uint32_t panel, int round, uint32_t lane) {
  return swizzled(panel, round % 2 * 4 + lane / 8, lane % 8 * kUnitBytes) + round / 2 * 8 * kLineBytes;
}

// A lane looks up two of the lines, and passes them on by shuffle.
struct GatheredLines {
  int lines[2];

  static TL_DEVICE bool change_with_k(const tl_operand& a) { return a.mn_major; }

  TL_DEVICE GatheredLines(const tl_product& gemm, const tl_tile& tile, Position at) {
    const bool along_k = gemm.a.mn_major;
    const int begin = along_k ? tile.k_begin : 0, end = along_k ? tile.k_end : tile.row_end;
#pragma unroll
    for (int i = 0; i < 2; i++) {
      const int position = (along_k ? at.k - head_start(tile) : at.mn) + lane_id() + 32 * i;
      lines[i] = position >= begin && position < end ? __ldg(gemm.gather + position) : -1;
    }
  }

  TL_DEVICE void copy(const tl_operand& a, const char* start, Position at, uint32_t panel) const {
    const uint32_t lane = lane_id(), first = a.mn_major ? at.mn : at.k, column = first + lane % 8 * 8;
    const uint32_t line_bytes = a.line * 2;
    if (first + 64 <= a.width) {
      start += column * 2;
#pragma unroll
      for (int i = 0; i < kGatherRounds; i++) {
        const int line = __shfl_sync(kAllLanes, lines[i / 8], i % 8 * 4 + lane / 8);
        copy_async_or_zero(line < 0, place_in_round(panel, i, lane), start + uint64_t(uint32_t(line)) * line_bytes);
      }
      return;
    }
#pragma unroll 1
    for (int i = 0; i < kGatherRounds; i++) {
      const int line = __shfl_sync(kAllLanes, i < 8 ? lines[0] : lines[1], i % 8 * 4 + lane / 8);
      const int bytes = line < 0 ? 0 : min(max(a.width - int(column), 0), 8) * 2;
      copy_async(place_in_round(panel, i, lane), bytes ? start + uint64_t(line) * line_bytes + column * 2 : start,
                 bytes);
    }
  }
};

// A lane's unit stays in one block for `Size` lines.
template <int Size>
struct SmallBlocks {
  static constexpr int kCount = kPanelLines / Size, kBandHeight = TL_BAND_ROWS / Size, kBlockLineBytes = 2 * Size;
  int blocks[kCount];

  static TL_DEVICE bool change_with_k(const tl_operand&) { return true; }

  TL_DEVICE SmallBlocks(const tl_product& gemm, const tl_tile& tile, Position at) {
    const uint32_t along = lane_id() % 8 * 8 / Size, turned = gemm.a.mn_major;
    const uint32_t k = max(min(at.k, tile.k_end - TL_STAGE_K), 0);  // past the end, any entry will do
    const uint32_t first = k / Size * kBandHeight + uint32_t(at.mn) % TL_BAND_ROWS / Size;
    const int32_t* entry = gemm.sparsity.blocks + first + along * (turned ? 1 : kBandHeight);
#pragma unroll
    for (int i = 0; i < kCount; i++) blocks[i] = __ldg(entry + i * (turned ? kBandHeight : 1));
  }

  TL_DEVICE void copy(const tl_operand&, const char* start, Position, uint32_t panel) const {
    const uint32_t lane = lane_id();
    start += lane / 8 * kBlockLineBytes + lane % 8 * kUnitBytes % kBlockLineBytes;
#pragma unroll
    for (int i = 0; i < kGatherRounds; i++) {
      const int block = blocks[4 * i / Size];
      const char* lines = start + uint64_t(uint32_t(block)) * (Size * kBlockLineBytes);
      copy_async_or_zero(block < 0, place_in_round(panel, i, lane), lines + 4 * i % Size * kBlockLineBytes);
    }
  }
};

// Sources are looked up two stages ahead, so that no copy waits for one.
template <class Sources>
TL_DEVICE void gather_tiles(const tl_hopper_params& p, int half) {
  const tl_product& gemm = p.common.gemm;
  RingPlace place;
  for (TileQueue queue = tile_queue(p); wait_for_tile(queue); queue.pop()) {
    const tl_tile& tile = queue.front();
    const char* start = batch_start(gemm.a, tile, 2);
    Position at = {tile.row + half * kPanelLines, tile.k_begin};
    const int end = tile.k_end;
    const auto fill_stage = [&](Sources& sources) {
      wait_to_load(place);
      sources.copy(gemm.a, start, at, stage_address(p, place.slot) + half * kPanelLines * kLineBytes);
      copy_async_arrive(control().stages.full_barrier(place.slot));
      if (Sources::change_with_k(gemm.a)) sources = Sources(gemm, tile, {at.mn, at.k + 2 * TL_STAGE_K});
      at.k += TL_STAGE_K, place.advance(p.stages);
    };
    Sources even(gemm, tile, at), odd(gemm, tile, {at.mn, at.k + TL_STAGE_K});
    await_previous_kernel();
    while (at.k < end) {
      fill_stage(even);
      if (at.k < end) fill_stage(odd);
    }
  }
}

TL_DEVICE void gather_operand(const tl_hopper_params& p, int half) {
  const tl_operand& a = p.common.gemm.a;
  wait_for_set_up();
  if (a.source == TL_SOURCE_GATHERED) {
    gather_tiles<GatheredLines>(p, half);
  } else if (a.width == 16) {
    gather_tiles<SmallBlocks<16>>(p, half);
  } else {
    gather_tiles<SmallBlocks<32>>(p, half);
  }
}
