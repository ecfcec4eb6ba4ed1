// Between slabs and global memory. These few rolled loops serve every edge, stride, dtype, triangle and sparse block,
// and move 16 bytes a lane wherever alignment allows.
#pragma once

#include "kernels/chain/slab.cuh"

// One slab's window on one matrix.
struct Transfer {
  const Patch& patch;
  const tl_matrix& matrix;
  Window window;
  uint32_t slab;
  int slab_dtype;
  bool mirrored = false;  // element (r, c) stands for the matrix's (c, r)

  TL_DEVICE int64_t row_stride() const { return mirrored ? matrix.col : matrix.row; }
  TL_DEVICE int64_t col_stride() const { return mirrored ? matrix.row : matrix.col; }
  TL_DEVICE int shift() const { return Patch::size_shift(matrix.dtype); }

  TL_DEVICE char* locate(int r, int c) const {
    r += window.row, c += window.col;
    return patch.locate(matrix, mirrored ? c : r, mirrored ? r : c);
  }

  TL_DEVICE bool units_run_across() const {
    return matrix.aligned && matrix.dtype == slab_dtype && col_stride() == 1 &&
           (window.cols << shift()) % kUnitBytes == 0;
  }

  TL_DEVICE bool units_run_down() const {
    return matrix.aligned && matrix.dtype == slab_dtype && row_stride() == 1 && slab_dtype != TL_F32 &&
           (window.row | window.rows) % 8 == 0;
  }

  // The usual case, which is tested first and needs no table.
  TL_DEVICE bool plain() const {
    return matrix.plain & (matrix.dtype == slab_dtype) & ((window.cols << shift()) % kUnitBytes == 0);
  }

  // Calls f(global, shared) for each unit along the rows: eight lanes take a row.
  template <bool Plain, class F>
  TL_DEVICE void each_unit(F f) const {
    const uint32_t lane = lane_id();
    const int top = lane / 8, byte = lane % 8 * kUnitBytes;
    int rows = byte < window.cols << shift() ? window.rows : 0;
    char* global = Plain ? plain_address(top) + byte : rows > 0 ? locate(top, byte >> shift()) : nullptr;
    if (!Plain && !global) rows = 0;
    const uint64_t stride =
        Plain ? uint64_t(uint32_t(matrix.row) * 4 << shift()) : uint64_t(row_stride() * 4 << shift());
    const uint32_t even = swizzled(slab, top, byte), odd = (even ^ 4 * kUnitBytes) + 4 * kLineBytes;
#pragma unroll
    for (int i = 0; i < 4; i++, global += stride) {
      if (top + 4 * i < rows) f(global, (i % 2 ? odd : even) + i / 2 * 8 * kLineBytes);
    }
  }

  TL_DEVICE char* plain_address(uint32_t r) const {
    const tl_tile& tile = patch.tile;
    const uint64_t batch =
        uint32_t(tile.outer) * uint64_t(matrix.outer) + uint32_t(tile.inner) * uint64_t(matrix.inner);
    const uint64_t within = uint64_t(window.row + r) * uint32_t(matrix.row) + uint32_t(window.col);
    return static_cast<char*>(matrix.data) + ((batch + within) << shift());
  }
};

// One lane's walk over 16 elements of 32 columns. Neighbouring lanes follow the matrix's contiguous axis.
struct ElementWalk {
  int row, col, row_step, col_step, count;
  char* global;
  int64_t stride;

  TL_DEVICE ElementWalk(const Transfer& t, int first_col) {
    const uint32_t lane = lane_id();
    const bool down = t.row_stride() == 1 && !t.patch.sampled();
    row = down ? lane % 16 : 0, col = first_col + (down ? lane / 16 : lane);
    row_step = down ? 0 : 1, col_step = down ? 2 : 0;
    global = row < t.window.rows && col < t.window.cols ? t.locate(row, col) : nullptr;
    count = !global ? 0 : down ? min(16, (t.window.cols - col + 1) / 2) : t.window.rows;
    stride = (down ? 2 * t.col_stride() : t.row_stride()) << t.shift();
  }

  TL_DEVICE uint32_t next_in_slab(const Transfer& t) {
    const uint32_t address = swizzled(t.slab, row, col << Patch::size_shift(t.slab_dtype));
    row += row_step, col += col_step;
    return address;
  }
};

TL_DEVICE void fetch_elements(const Transfer& t) {
  constexpr int kInFlight = 4;
#pragma unroll 1
  for (int first = 0; first < t.window.cols; first += 32) {
#pragma unroll 1
    for (ElementWalk walk(t, first); walk.count > 0; walk.count -= kInFlight) {
      uint32_t bits[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; i++, walk.global += walk.stride) {
        bits[i] = load_bits(walk.global, t.matrix.dtype, i < walk.count);
      }
#pragma unroll
      for (int i = 0; i < kInFlight; i++) {
        if (t.slab_dtype == TL_F32) {
          store_shared_32(walk.next_in_slab(t), __float_as_uint(decode(bits[i], t.matrix.dtype)));
        } else {
          store_shared_16(walk.next_in_slab(t), bits[i]);
        }
      }
    }
  }
}

// Starts filling a slab, as one group of asynchronous copies. The slab's dtype is the matrix's, or f32.
TL_DEVICE void fetch(const Transfer& t) {
  const auto copy = [](const char* global, uint32_t shared) { copy_async_streaming(shared, global); };
  if (__builtin_expect(t.plain(), 1)) {
    t.each_unit<true>(copy);
  } else if (t.units_run_across()) {
    t.each_unit<false>(copy);
  } else if (!t.window.empty()) {
    fetch_elements(t);
  }
  copy_async_commit();
}

TL_DEVICE void flush_elements(const Transfer& t) {
#pragma unroll 1
  for (int first = 0; first < t.window.cols; first += 32) {
    ElementWalk walk(t, first);
    if (t.slab_dtype != TL_F32) {
#pragma unroll 4
      for (int i = 0; i < 16; i++, walk.global += walk.stride) {
        store_bits(walk.global, load_shared_16(walk.next_in_slab(t)), TL_BF16, i < walk.count);
      }
    } else {
#pragma unroll 2
      for (int i = 0; i < 16; i++, walk.global += walk.stride) {
        const float x = __uint_as_float(load_shared_32(walk.next_in_slab(t)));
        store_bits(walk.global, encode(x, t.matrix.dtype), t.matrix.dtype, i < walk.count);
      }
    }
  }
}

// For a matrix whose columns are contiguous. The rows given to a transposing ldmatrix are ordered so that each lane
// receives eight consecutive rows of one column.
TL_DEVICE void flush_columns(const Transfer& t) {
  const uint32_t lane = lane_id();
  const uint32_t named_row = lane / 2 % 2 * 8 + lane / 8 * 2 + lane % 2, named_unit = lane / 4 % 2;
  const int row = lane % 2 * 8, col = lane / 2 % 2 * 8 + lane / 4;
  char* global = t.locate(row, col);
#pragma unroll
  for (int i = 0; i < 4; i++, global += t.col_stride() * 16 * 2) {
    const uint4 unit = load_matrices<true>(swizzled(t.slab, named_row, (named_unit + 2 * i) * kUnitBytes));
    if (row < t.window.rows && col + 16 * i < t.window.cols) store_unit(global, unit);
  }
}

// Overwrites the upper triangle of the slab's 16 × 16 block at column `first` with its lower one.
TL_DEVICE void mirror_block(const Transfer& t, int first) {
  const int lane = lane_id(), row = lane % 16, shift = Patch::size_shift(t.slab_dtype);
#pragma unroll 2
  for (int col = lane / 16; col < row; col += 2) {
    const uint32_t from = swizzled(t.slab, row, (first + col) << shift),
                   to = swizzled(t.slab, col, (first + row) << shift);
    if (t.slab_dtype == TL_F32) {
      store_shared_32(to, load_shared_32(from));
    } else {
      store_shared_16(to, load_shared_16(from));
    }
  }
  __syncwarp();
}

// Writes a slab out. Of a symmetric result it writes the columns up to the end of the block on the diagonal, and then
// the mirror image of those before that block, so every element has one writer.
TL_DEVICE void flush(Transfer t) {
  const auto copy = [](char* global, uint32_t shared) { store_unit(global, load_shared_128(shared)); };
  if (__builtin_expect(t.plain(), 1)) return t.each_unit<true>(copy);
  const bool symmetric = t.patch.params.gemm.chain.symmetric;
  const int diagonal = t.window.row - t.window.col;
  if (symmetric && diagonal >= 0 && diagonal < t.window.cols) mirror_block(t, diagonal);
#pragma unroll 1
  for (int pass = 0; pass <= symmetric; pass++) {
    t.mirrored = pass == 1;
    if (symmetric) t.window.cols = min(t.window.cols, t.mirrored ? diagonal : diagonal + TL_SLAB_ROWS);
    if (t.units_run_across()) {
      t.each_unit<false>(copy);
    } else if (t.units_run_down() && !t.patch.sampled()) {
      flush_columns(t);
    } else {
      flush_elements(t);
    }
  }
}
