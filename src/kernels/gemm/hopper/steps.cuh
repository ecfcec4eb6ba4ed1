// The steps that only the Hopper kernels have: rows that another warp has staged, a result that TMA stores, and FP8.
#pragma once

#include "kernels/chain/operands.cuh"
#include "kernels/gemm/hopper/control.cuh"
#include "kernels/gemm/hopper/quantize.cuh"
#include "kernels/gemm/hopper/result.cuh"

// Each slot of the tile queue has its own staged rows.
TL_DEVICE uint32_t staged_row(const tl_hopper_params& p, int slot, int which) {
  return past_control(p.rows_at) + (slot * p.staged_rows + which) * p.row_bytes;
}

TL_DEVICE void wait_for_rows(const tl_hopper_params& p, RingPlace queued) {
  if (p.staged_rows) barrier_wait(queued.of(control().rows_full), queued.parity);
  __syncwarp();
}

// A number for each row of the tile: a row of its transpose.
template <int Rows>
TL_DEVICE void stage_column(const tl_tile& tile, tl_matrix m, uint32_t to, float weight) {
  const DensePlacement::Tile turned = {tile.outer, tile.inner, 0, 1, tile.row, tile.row_end};
  m.col = m.row;
  if (tile.row < tile.row_end) stage_row<Rows>(Patch<>{{}, turned, 0, 0, 0, to}, m, weight);
}

// The warp that is left over fetches each tile's biases and the like while the tile is being multiplied.
template <int Rows, int Cols>
TL_DEVICE void stage_rows(const tl_hopper_params& p) {
  const tl_program& chain = p.common.gemm.chain;
  for (TileQueue queue = tile_queue(p); queue.wait(); queue.pop()) {
    ProductPatch patch = {{p.common.gemm}, queue.front(), 0, 0, 0, 0};
#pragma unroll 1
    for (int pc = 0; pc < chain.length; pc++) {
      const tl_instruction& step = chain.steps[pc];
      patch.gates += tl_is_gate(step.kind);
      if (step.kind != TL_STEP_STAGED_MUL && step.kind != TL_STEP_STAGED_ADD) continue;
      patch.slabs = staged_row(p, queue.place().slot, step.which);
      const float weight = step.kind == TL_STEP_STAGED_ADD ? float(step.a) : 1.f;
      await_previous_kernel();
      if (step.operand.col == 0) {
        if constexpr (selected(TL_OPERANDS, kByRow)) stage_column<Rows>(patch.tile, step.operand, patch.slabs, weight);
      } else if (patch.region<Cols>(0, 0, 1).cols > 0) {
        if constexpr (selected(TL_OPERANDS, kByColumn)) stage_row<Cols>(patch, step.operand, weight);
      }
    }
    barrier_arrive(queue.place().of(control().rows_full));
  }
}

struct HopperSteps {
  const tl_hopper_params& p;
  int slot;  // of the tile, in the queue

  TL_DEVICE void reclaim_slabs() const {
    tma_store_wait<0>();
    __syncwarp();
  }

  template <class Acc>
  TL_DEVICE void apply_staged(Acc& acc, const tl_instruction& step, bool multiplies) const {
    if constexpr (selected(TL_OPERANDS, kByColumn)) {
      apply_staged_row(acc, staged_row(p, slot, step.which), multiplies, float(step.b));
    }
  }

  template <class Acc>
  static constexpr bool kQuantizes = Acc::kStrips == 1 && Acc::kCols >= TL_SCALE_BLOCK;

  template <class Acc>
  TL_DEVICE void quantize(Acc& acc, const ProductPatch& patch, const tl_instruction* steps) const {
    quantize_patch(acc, patch, steps);
  }

  template <class Acc>
  TL_DEVICE bool will_send(const ProductPatch& patch, const tl_instruction& step) const {
    return can_send<Acc>(p, patch, step);
  }
};
