// The two products that attention is made of, for a warpgroup. Both only issue wgmmas, as one batch.
#pragma once

#include "kernels/attention/hopper/control.cuh"
#include "kernels/fragment/slab.cuh"
#include "kernels/ptx/wgmma.cuh"

template <class S, int Which>
TL_DEVICE uint64_t other_descriptor(int slot) {
  return moved_descriptor(wgmma_descriptor(S::other_tile(Which, 0), S::kOtherPanel), slot * (S::kStageBytes / 16));
}

// A warpgroup's 64 rows of an own operand.
template <class S, int Which>
struct OwnRows {
  static constexpr int kSlices = (Which ? S::kWidth1 : S::kWidth0) / 16;
  uint4 held[S::kHoldsOwn ? kSlices : 1];
  uint64_t descriptor = wgmma_descriptor(S::own_tile(Which, 0));

  TL_DEVICE void take(int slot) {
    const uint32_t tile = S::own_tile(Which, slot);
    if constexpr (S::kHoldsOwn) {
      const uint32_t strip = tile + warp_id() * TL_SLAB_BYTES, lane = lane_id();
#pragma unroll
      for (int k = 0; k < kSlices; k++) held[k] = load_matrices(matrix_row(strip, lane, k % 4) + k / 4 * S::kOwnPanel);
    } else {
      descriptor = wgmma_descriptor(in_uniform_register(tile + warp_id() / 4 * 64 * kLineBytes));
    }
  }

  // products = own other', with the other operand in that slot of its ring.
  TL_DEVICE void multiply(Accumulators<1, S::kOthers>& products, int slot) {
    const uint64_t other = other_descriptor<S, Which>(slot);
    products.each(claim_register);
    wgmma_fence();
#pragma unroll
    for (int k = 0; k < kSlices; k++) {
      const uint64_t b = moved_descriptor(other, k / 4 * S::kOtherPanel / 16 + k % 4 * 2);
      if constexpr (S::kHoldsOwn) {
        wgmma_held<S::kOthers, S::kDtype, false>(products.x[0], held[k], b, k);
      } else {
        const uint64_t a = moved_descriptor(descriptor, k / 4 * S::kOwnPanel / 16 + k % 4 * 2);
        wgmma<S::kOthers, S::kDtype, false, false>(products.x[0], a, b, k);
      }
    }
    wgmma_commit();
  }
};

// Sums of rows of an other operand. Their weights come out of the accumulators in just the order that wgmma takes them.
template <class S, int Which>
struct WeightedSums {
  static constexpr int kWidth = Which ? S::kWidth1 : S::kWidth0;
  Accumulators<1, kWidth> sums;
  uint4 weights[S::kOthers / 16] = {};

  TL_DEVICE WeightedSums() { sums.each(claim_register); }

  TL_DEVICE void round(const Accumulators<1, S::kOthers>& exact) {
#pragma unroll
    for (int k = 0; k < S::kOthers / 16; k++) pin_registers(weights[k] = pack_fragments<S::kDtype>(exact.x[0] + 8 * k));
  }

  // sums = weights other, plus the sums unless `adds` is 0.
  TL_DEVICE void add(int slot, int adds) {
    issue(slot, adds, [&](int k, uint64_t other, int adds) {
      wgmma_held<kWidth, S::kDtype, true>(sums.x[0], weights[k], other, adds);
    });
  }

  // The same with weights that are in shared memory, a line for each row.
  TL_DEVICE void add(uint32_t stored, int slot, int adds) {
    issue(slot, adds, [&](int k, uint64_t other, int adds) {
      const uint64_t own = moved_descriptor(wgmma_descriptor(stored), k / 4 * S::kOwnPanel / 16 + k % 4 * 2);
      wgmma<kWidth, S::kDtype, false, true>(sums.x[0], own, other, adds);
    });
  }

 private:
  template <class Multiply>
  TL_DEVICE void issue(int slot, int adds, Multiply multiply) {
    const uint64_t other = other_descriptor<S, Which>(slot);
    sums.each(pin_register);
    wgmma_fence();
#pragma unroll
    for (int k = 0; k < S::kOthers / 16; k++) multiply(k, moved_descriptor(other, k * kLineBytes), k > 0 ? 1 : adds);
    wgmma_commit();
  }
};
