// Which blocks of keys each block of queries sees: as the user said it, and as the kernels take it.
#pragma once

#include "abi/attention/sequences.h"

// A layout's compressed rows, or block_indices. `size` is 0 if there is neither.
typedef struct {
  int32_t size, rows, cols;
  int32_t batches, heads;  // that differ; the others share
  const int32_t *row_starts, *columns;
  tl_indices indices;
  int32_t length;  // of a row of indices
} tl_blocks;

// The kernels cut own and other rows into tiles of up to 128, and those into bands of 16. Where two tiles meet, a mask
// has bit 8 a + b set if own band a sees other band b. A row of masks belongs to one own tile.
enum { TL_BAND = 16 };

typedef struct {
  const uint64_t* masks;  // NULL if there are no blocks
  const int32_t *starts,
      *tiles;                    // the rows are compressed; or if these are NULL, they have a mask for every other tile
  int32_t own_rows, other_rows;  // of a tile
  int32_t own_tiles, other_tiles;
  int32_t batches, heads;
} tl_tile_masks;

// The parameters of the kernel that turns block_indices into masks, which start as zeros.
typedef struct {
  tl_blocks blocks;
  tl_tile_masks to;
  bool by_keys;
  tl_alarm alarm;
} tl_marking;

#ifndef TL_FFI
// Which of `batches` × `heads` serves a query head of a sequence.
TL_SHARED int64_t tl_shared_by(const tl_sequences* s, int batches, int heads, int number, int head) {
  return (int64_t)(batches > 1 ? number : 0) * heads + head / (s->heads / heads);
}

// A bit for each band of a tile that a block covers.
TL_SHARED uint32_t tl_bands_covered(int block, int size, int tile, int rows) {
  const int first = block * size - tile * rows;
  return (1U << tl_min(first + size, rows) / TL_BAND) - (1U << tl_max(first, 0) / TL_BAND);
}

TL_SHARED uint64_t tl_mask_of_bands(uint32_t own, uint32_t other) {
  uint64_t mask = 0;
  for (int band = 0; band < 8; band++) mask |= (uint64_t)(own >> band & 1 ? other : 0) << 8 * band;
  return mask;
}

// The tiles of so many rows that a block reaches into, of `count`.
TL_SHARED tl_span tl_tiles_reached(int block, int size, int rows, int count) {
  const int first = block * size / rows, reached = tl_min(tl_ceil_div(size, rows), count - first);
  const tl_span span = {first, reached, reached};
  return span;
}
#endif
