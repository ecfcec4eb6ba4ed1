// A warp's part of a tile, and where its elements lie in global memory.
#pragma once

#include "abi/program.h"
#include "abi/slab.h"
#include "kernels/fragment/elements.cuh"

// A placement says how a tile's elements are found in the matrices that it reads and writes. This is the plain one,
// and under it the code for all other cases compiles to nothing. Another has the same members.
struct DensePlacement {
  // Rows [row, row_end) and columns [col, col_end) of the matrices at (outer, inner) on the batch axes.
  struct Tile {
    int outer, inner, row, row_end, col, col_end;
  };

  // Whether only the lower triangle is computed, which stores then mirror.
  TL_DEVICE bool symmetric() const { return false; }

  // Whether the tile's columns are picked from the matrix's, and which one a column then stands for.
  TL_DEVICE bool picks_columns() const { return false; }
  TL_DEVICE int true_column(int col) const { return col; }

  // For a blocked matrix: the stored block that holds an element, or -1, and its row or column there.
  TL_DEVICE int block_at(int row, int col) const { return -1; }
  TL_DEVICE int within_block(int position) const { return position; }
};

// In a dense matrix whose dtype is known.
template <class Element, class Tile>
TL_DEVICE Element* element_of(const tl_matrix& m, const Tile& tile, int row, int col) {
  return static_cast<Element*>(m.data) + tile.outer * m.outer + tile.inner * m.inner + row * m.row + col * m.col;
}

// Up to 16 rows of a matrix. It may be empty.
struct Region {
  int row, col, rows, cols;
  TL_DEVICE bool empty() const { return rows <= 0 || cols <= 0; }
};

template <class Placement = DensePlacement>
struct Patch {
  Placement placement;
  const typename Placement::Tile& tile;  // best in shared memory: it is reread at need, which costs no registers
  int row, col;                          // of the first strip, within the tile
  int strip_stride;                      // in rows
  uint32_t slabs;                        // the shared address of this warp's first, aligned to 1024 bytes
  int gates = 0;                         // how many times the width has been halved

  // Columns [first, first + count) of a strip that was N wide before any gate, less what lies outside the problem.
  template <int N>
  TL_DEVICE Region region(int strip, int first, int count) const {
    const int top = tile.row + row + strip * strip_stride, left = ((tile.col + col) >> gates) + first;
    return {top, left, min(TL_SLAB_ROWS, tile.row_end - top),
            min(count, min((N >> gates) - first, (tile.col_end >> gates) - left))};
  }

  // The address of an element, or null if the matrix does not store it.
  TL_DEVICE char* locate(const tl_matrix& m, int r, int c) const {
    int inner = tile.inner;
    if (m.blocked) {
      inner = placement.block_at(r, c);
      if (inner < 0) return nullptr;
      r = placement.within_block(r), c = placement.within_block(c);
    } else {
      c = placement.true_column(c);
    }
    const int64_t offset = tile.outer * m.outer + inner * m.inner + r * m.row + c * m.col;
    return static_cast<char*>(m.data) + (offset << size_shift(m.dtype));
  }
};
