// Where a product's tile lies in the matrices of its chain, which may be symmetric or sparse.
#pragma once

#include "abi/gemm/params.h"
#include "kernels/chain/selection.cuh"
#include "kernels/fragment/patch.cuh"

// The columns of a sparse result's tile are compact positions.
struct ProductPlacement {
  using Tile = tl_tile;
  const tl_product& gemm;

  TL_DEVICE bool symmetric() const { return !TL_ONLY_PLAIN && gemm.chain.symmetric; }
  TL_DEVICE bool picks_columns() const { return !TL_ONLY_PLAIN && gemm.schedule.shape == TL_SHAPE_SAMPLED; }

  TL_DEVICE int true_column(int col) const {
    if (!picks_columns()) return col;
    const tl_sparsity& s = gemm.sparsity;
    return ((s.columns[col >> s.shift] - (col >> s.shift)) << s.shift) + col;
  }

  TL_DEVICE int block_at(int row, int col) const {
    if (TL_ONLY_PLAIN) __builtin_unreachable();
    const tl_sparsity& s = gemm.sparsity;
    return s.blocks[(col >> s.shift) * (TL_BAND_ROWS >> s.shift) + ((row & (TL_BAND_ROWS - 1)) >> s.shift)];
  }
  TL_DEVICE int within_block(int position) const { return position & ((1 << gemm.sparsity.shift) - 1); }
};

using ProductPatch = Patch<ProductPlacement>;
