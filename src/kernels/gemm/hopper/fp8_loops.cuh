// The main loop for FP8. Tensor cores keep only 14 bits of its sums, so they sum one stage, which is 128 terms, and
// ordinary multiply-adds then apply that stage's scales. The other warpgroup multiplies meanwhile.
#pragma once

#include "kernels/gemm/hopper/stage_reader.cuh"

// A *pass* is as many columns as one scale of B may cover, and as there are spare registers for the sums of.
constexpr int kPassCols = 128;

// Where a line's scale for a tile's first stage is.
TL_DEVICE int scale_offset(const tl_stage_scales& s, const tl_tile& tile, int line) {
  return tile.outer * s.outer + tile.inner * s.inner + (line >> s.shift) * s.line +
         tile.k_begin / uint32_t(TL_STAGE_K) * s.stage;
}

// The scales of a lane's rows, and then of each pass. Every lane loads its own, a stage ahead: beside wgmmas a shuffle
// or a load from shared memory takes longer than a loop has to spare.
template <int Strips, int Width, bool WithB = true>
class StageScales {
 public:
  static constexpr int kPasses = (Width + kPassCols - 1) / kPassCols, kRows = 2 * Strips;

  // Starts to fetch the first stage's. B's scales are left out unless `WithB`.
  TL_DEVICE StageScales(const tl_hopper_params& p, const tl_tile& tile, int first_row) : p(p) {
    const tl_product& gemm = p.common.gemm;
    const int top = tile.row + first_row + warp_id() % 4 * 16 + lane_id() / 4;
    await_previous_kernel();
#pragma unroll
    for (int i = 0; i < kRows; i++) {
      const int row = min(top + i / 2 * 64 + i % 2 * 8, tile.row_end - 1);
      offsets[i] = scale_offset(p.scales[0], tile, gemm.gather ? gemm.gather[row] : row);
    }
#pragma unroll
    for (int pass = 0; pass < kPasses; pass++) {
      const int col = min(tile.origin + pass * kPassCols, gemm.schedule.n - 1);
      offsets[kRows + pass] = in_uniform_register(scale_offset(p.scales[1], tile, col));
    }
    fetch(0);
  }

  // The loads are volatile, or the compiler would put them off until their values are needed.
  TL_DEVICE void fetch(int stage) {
#pragma unroll
    for (int i = 0; i < kRows + WithB * kPasses; i++) {
      const tl_stage_scales& s = p.scales[i >= kRows];
      asm volatile("ld.global.f32 %0, [%1];"
                   : "=f"(fetched[i])
                   : "l"(s.data + (offsets[i] + stage * s.stage))
                   : "memory");
    }
  }

  TL_DEVICE float factor(int pass, int row) const {
    return WithB ? fetched[row] * fetched[kRows + pass] : fetched[row];
  }

  // For scales that are the same at every stage.
  TL_DEVICE void apply_to(Accumulators<Strips, Width>& acc) const {
#pragma unroll
    for (int i = 0; i < kPasses * kRows; i++) {
      const int pass = i / kRows, row = i % kRows;
      const float by = factor(pass, row);
      float* x = acc.x[row / 2] + pass * kPassCols / 2 + row % 2 * 2;
#pragma unroll
      for (int j = 0; j < Width / kPasses / 2; j += 4) x[j] *= by, x[j + 1] *= by;
    }
  }

 private:
  const tl_hopper_params& p;
  int offsets[kRows + kPasses];
  float fetched[kRows + kPasses];
};

// `Types` has a bit for each operand that is e5m2.
template <int Cols, int Types>
TL_DEVICE void multiply_pass(Accumulators<1, Cols>& part, const StageReader& from, uint32_t slot_offset, int pass) {
  constexpr int kA = TL_E4M3 + Types / 2, kB = TL_E4M3 + Types % 2;
  wgmma_fence();
#pragma unroll
  for (int k = 0; k < 4; k++) {
    wgmma_fp8<Cols, kA, kB>(part.x[0], moved_descriptor(from.a, slot_offset + 2 * k),
                            moved_descriptor(from.b, slot_offset + pass * kPassCols * kLineBytes / 16 + 2 * k), k);
  }
  wgmma_commit();
}

// total += part factors, and with `columns` times each column's own scale.
template <bool ByColumns, int Cols>
TL_DEVICE void add_scaled(float* total, Accumulators<1, Cols>& part, const float (&factors)[2], const float* columns) {
  float2 of_columns[Cols / 8];
#pragma unroll
  for (int j = 0; ByColumns && j < Cols / 8; j++) of_columns[j] = *reinterpret_cast<const float2*>(columns + 8 * j);
  wgmma_wait<0>();
  part.each(pin_register);
#pragma unroll
  for (int i = 0; i < Cols / 2; i++) {
    const float of_column = !ByColumns ? 1.f : i % 2 ? of_columns[i / 4].y : of_columns[i / 4].x;
    total[i] = fmaf(part.x[0][i], factors[i / 2 % 2] * of_column, total[i]);
  }
}

// All that can be is done while a pass runs, so that only the multiply-adds lie between two.
template <int Width, int Types, bool ByColumns, class Acc>
TL_DEVICE void scaling_loop(const tl_hopper_params& p, Acc& total, StageReader& from, const tl_tile& tile, int stages,
                            int first_row, Turn<2> turn) {
  using Scales = StageScales<1, Width, !ByColumns>;
  constexpr int kPasses = Scales::kPasses, kCols = Width / kPasses;
  Scales scales(p, tile, first_row);
  const float* columns = p.scales[1].data + scale_offset(p.scales[1], tile, tile.origin + lane_id() % 4 * 2);
  const auto wait_for_stage = [&] {
    wait_to_multiply(from.place);
    if (p.gathers) async_proxy_fence();
  };
  Accumulators<1, kCols> part;
  part.each(claim_register);
  total.each([](float& x) { x = 0.f; });
  wait_for_stage();
  int stage = 0;
#pragma unroll 1
  do {
    const int slot = from.place.slot, slot_offset = slot * (p.stage_bytes >> 4);
    multiply_pass<kCols, Types>(part, from, slot_offset, 0);
    float factors[kPasses][2];
#pragma unroll
    for (int i = 0; i < 2 * kPasses; i++) pin_register(factors[i / 2][i % 2] = scales.factor(i / 2, i % 2));
    stage++;
    scales.fetch(min(stage, stages - 1));
    scheduling_fence();
    if constexpr (kPasses == 2) {
      add_scaled<ByColumns>(total.x[0], part, factors[0], columns);
      multiply_pass<kCols, Types>(part, from, slot_offset, 1);
    }
    from.place.advance(p.stages);
    if (stage < stages) wait_for_stage();
    add_scaled<ByColumns>(total.x[0] + (kPasses - 1) * kCols / 2, part, factors[kPasses - 1], columns);
    from.release(slot), columns += p.scales[1].stage;
  } while (stage < stages);
  turn.pass();
  // This multiplies by 1. ptxas would otherwise hold the totals where the other loops' wgmmas want theirs, and spill.
  if constexpr (kPasses > 1) total.each([one = float(p.slots_a_stage)](float& x) { x *= one; });
}
