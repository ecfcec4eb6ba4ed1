// The main loops for FP8. Tensor cores keep only 14 bits of its sums, so they sum one stage, which is 128 terms, and
// ordinary multiply-adds then apply that stage's scales. The other warpgroup multiplies meanwhile.
#pragma once

#include "kernels/gemm/hopper/stage_reader.cuh"

// A *pass* is as many columns as there are spare registers for the sums of. A *band* is as many as surely share B's
// scale, which may change at each 128: tiles of 192 start at any multiple of 64.
TL_DEVICE constexpr int pass_cols(int width) { return width == 256 ? 128 : width; }
TL_DEVICE constexpr int band_cols(int width) { return width == 192 ? 64 : pass_cols(width); }

// Where a line's scale for a tile's first stage is.
TL_DEVICE int scale_offset(const tl_stage_scales& s, const tl_tile& tile, int line) {
  return tile.outer * s.outer + tile.inner * s.inner + (line >> s.shift) * s.line +
         tile.k_begin / uint32_t(TL_STAGE_K) * s.stage;
}

// The scales of a lane's rows, and last of one band. The four lanes that share rows fetch those of four stages, one
// each, so they need no shared memory and few loads. Lanes 4 to 7 hold the second band's, and so on.
template <int Strips, int Width, int BandCols, bool WithB = true>
class StageScales {
 public:
  static constexpr int kBands = Width / BandCols, kRows = 2 * Strips;

  // Starts to fetch. B's scales are left out unless `WithB`.
  TL_DEVICE StageScales(const tl_hopper_params& p, const tl_tile& tile, int first_row, int stages)
      : p(p), last(stages - 1) {
    const tl_product& gemm = p.common.gemm;
    const int lane = lane_id(), top = tile.row + first_row + warp_id() % 4 * 16 + lane / 4;
    await_previous_kernel();
#pragma unroll
    for (int i = 0; i < kRows; i++) {
      const int row = min(top + i / 2 * 64 + i % 2 * 8, tile.row_end - 1);
      offsets[i] = scale_offset(p.scales[0], tile, gemm.gather ? gemm.gather[row] : row);
    }
    offsets[kRows] =
        scale_offset(p.scales[1], tile, min(tile.origin + lane / 4 % kBands * BandCols, gemm.schedule.n - 1));
    fetch(0);
  }

  // Called at every fourth stage. A lone band's scale goes into those of the rows at once.
  TL_DEVICE void move_on(int stage) {
#pragma unroll
    for (int i = 0; i <= kRows; i++) held[i] = kBands == 1 ? fetched[i] * fetched[kRows] : fetched[i];
    scheduling_fence();  // so that the loads can go straight to the registers that this has freed
    fetch(stage + 4);
  }

  // For each band from `first` on, and each of the lane's two rows.
  template <int Bands>
  TL_DEVICE void look_up(int stage, int first, float (&factors)[Bands][2]) const {
    const float upper = __shfl_sync(kAllLanes, held[0], stage, 4), lower = __shfl_sync(kAllLanes, held[1], stage, 4);
#pragma unroll
    for (int i = 0; i < Bands; i++) {
      const float of_b = kBands == 1 ? 1.f : of_band(held, first + i, stage);
      factors[i][0] = upper * of_b, factors[i][1] = lower * of_b;
    }
  }

  // For scales that are the same at every stage.
  TL_DEVICE void apply_to(Accumulators<Strips, Width>& acc) const {
#pragma unroll
    for (int i = 0; i < kBands * kRows; i++) {
      const int band = i / kRows, row = i % kRows;
      const float factor = fetched[row] * (kBands == 1 ? fetched[kRows] : of_band(fetched, band, 0));
      float* x = acc.x[row / 2] + band * BandCols / 2 + row % 2 * 2;
#pragma unroll
      for (int j = 0; j < BandCols / 2; j += 4) x[j] *= factor, x[j + 1] *= factor;
    }
  }

 private:
  const tl_hopper_params& p;
  const int last;
  int offsets[kRows + 1];
  float fetched[kRows + 1], held[kRows + 1];

  static TL_DEVICE float of_band(const float* scales, int band, int stage) {
    return __shfl_sync(kAllLanes, scales[kRows], 4 * band + (stage & 3));
  }

  // The loads are volatile, or the compiler would put them off until their values are needed.
  TL_DEVICE void fetch(int first) {
    const int stage = min(first + int(lane_id() % 4), last);
    fetched[kRows] = 1.f;
#pragma unroll
    for (int i = 0; i < kRows + WithB; i++) {
      const tl_stage_scales& s = p.scales[i == kRows];
      asm volatile("ld.global.f32 %0, [%1];"
                   : "=f"(fetched[i])
                   : "l"(s.data + (offsets[i] + stage * s.stage))
                   : "memory");
    }
  }
};

// `Types` has a bit for each operand that is e5m2.
template <int Cols, int Types>
TL_DEVICE void multiply_pass(Accumulators<1, Cols>& part, const StageReader& from, uint32_t slot_offset, int pass) {
  constexpr int kA = TL_E4M3 + Types / 2, kB = TL_E4M3 + Types % 2;
  wgmma_fence();
#pragma unroll
  for (int k = 0; k < 4; k++) {
    wgmma_fp8<Cols, kA, kB>(part.x[0], moved_descriptor(from.a, slot_offset + 2 * k),
                            moved_descriptor(from.b, slot_offset + pass * Cols * kLineBytes / 16 + 2 * k), k);
  }
  wgmma_commit();
}

// total += part factors, and with `columns` times each column's own scale.
template <bool ByColumns, int Cols, int Bands>
TL_DEVICE void add_scaled(float* total, Accumulators<1, Cols>& part, const float (&factors)[Bands][2],
                          const float* columns) {
  float2 of_columns[Cols / 8];
#pragma unroll
  for (int j = 0; ByColumns && j < Cols / 8; j++) of_columns[j] = *reinterpret_cast<const float2*>(columns + 8 * j);
  wgmma_wait<0>();
  part.each(pin_register);
#pragma unroll
  for (int i = 0; i < Cols / 2; i++) {
    const float of_column = !ByColumns ? 1.f : i % 2 ? of_columns[i / 4].y : of_columns[i / 4].x;
    total[i] = fmaf(part.x[0][i], factors[2 * i * Bands / Cols][i / 2 % 2] * of_column, total[i]);
  }
}

TL_DEVICE void wait_for_fp8_stage(const tl_hopper_params& p, const StageReader& from) {
  wait_to_multiply(from.place);
  if (p.gathers) async_proxy_fence();
}

// This multiplies by 1. ptxas would otherwise hold the totals where the other loops' wgmmas want theirs, and spill.
template <class Acc>
TL_DEVICE void free_totals(const tl_hopper_params& p, Acc& total) {
  total.each([one = float(p.slots_a_stage)](float& x) { x *= one; });
}

// The loop is entered with a stage's first pass under way, so that its scales are looked up meanwhile.
template <int Width, int Types, bool ByColumns, class Acc>
TL_DEVICE void scaling_loop(const tl_hopper_params& p, Acc& total, StageReader& from, const tl_tile& tile, int stages,
                            int first_row, Turn<2> turn) {
  constexpr int kCols = pass_cols(Width), kPasses = Width / kCols, kBands = kCols / band_cols(Width);
  StageScales<1, Width, band_cols(Width), !ByColumns> scales(p, tile, first_row, stages);
  const float* columns = p.scales[1].data + scale_offset(p.scales[1], tile, tile.origin + lane_id() % 4 * 2);
  Accumulators<1, kCols> part;
  uint32_t slot_offset = from.place.slot * (p.stage_bytes >> 4);
  const auto multiply = [&](int pass) { multiply_pass<kCols, Types>(part, from, slot_offset, pass); };
  // All that can be is done while a pass runs, so that only the multiply-adds lie between two. False after the last.
  const auto finish_stage = [&](int stage) {
    const int slot = from.place.slot;
#pragma unroll
    for (int pass = 0; pass < kPasses; pass++) {
      if (pass > 0) multiply(pass);
      float factors[kBands][2];
      scales.look_up(stage, pass * kBands, factors);
      if (pass == kPasses - 1) from.place.advance(p.stages), slot_offset = from.place.slot * (p.stage_bytes >> 4);
      if (pass == kPasses - 1 && stage + 1 < stages) wait_for_fp8_stage(p, from);
      add_scaled<ByColumns>(total.x[0] + pass * kCols / 2, part, factors, columns);
    }
    from.release(slot), columns += p.scales[1].stage;
    return stage + 1 < stages;
  };
  wait_for_fp8_stage(p, from);
  part.each(claim_register);
  multiply(0);
  total.each([](float& x) { x = 0.f; });
#pragma unroll 1
  for (int stage = 0;; multiply(0)) {
    if (stage % 4 == 0) scales.move_on(stage);
    if (!finish_stage(stage++)) break;
  }
  turn.pass();
  if constexpr (Width > 128) free_totals(p, total);
}

// Scales that hold for all of K can wait for the end. That keeps the tensor cores 88% busy, and not 81%.
template <int Width, class Acc>
TL_DEVICE void adding_loop(const tl_hopper_params& p, Acc& total, StageReader& from, int stages, Turn<2> turn) {
  constexpr int kCols = pass_cols(Width), kLast = Width / kCols - 1;
  Accumulators<1, kCols> part;
  const auto wait_for_pass = [&] { wgmma_wait<0>(), part.each(pin_register); };
  const auto add = [&](int pass) {
#pragma unroll
    for (int i = 0; i < kCols / 2; i++) pin_register(total.x[0][pass * kCols / 2 + i] += part.x[0][i]);
  };
  part.each(claim_register);
  total.each([](float& x) { x = 0.f; });
  wait_for_fp8_stage(p, from);
#pragma unroll 1
  do {
    const int slot = from.place.slot, slot_offset = slot * (p.stage_bytes >> 4);
    if constexpr (kLast > 0) multiply_pass<kCols, 0>(part, from, slot_offset, 0), wait_for_pass(), add(0);
    multiply_pass<kCols, 0>(part, from, slot_offset, kLast);
    from.place.advance(p.stages);
    if (--stages > 0) wait_for_fp8_stage(p, from);
    wait_for_pass(), from.release(slot), add(kLast);
  } while (stages > 0);
  turn.pass();
  free_totals(p, total);
}
