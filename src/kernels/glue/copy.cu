// Copies within a dtype, at the speed of memory. Every kernel reads aligned 16-byte chunks, several a thread before the
// first is needed.
#include "kernels/glue/chunk.cuh"
#include "kernels/glue/thread.cuh"

namespace {

constexpr int CHUNK = TL_COPY_CHUNK, AT_ONCE = TL_COPY_CHUNKS_AT_ONCE, TILE = TL_TRANSPOSE_TILE;

TL_DEVICE int64_t chunk_number(int turn) {
  return (int64_t{blockIdx.x} * AT_ONCE + turn) * TL_GLUE_THREADS + threadIdx.x;
}

// One aligned chunk of a destination row, which the row may cover only in part.
struct RowChunk {
  Straddle source;
  char* destination;
  int from, to;

  TL_DEVICE void load(const tl_row_copy& copy, int64_t chunk) {
    const int64_t row = uint64_t(chunk) / uint64_t(copy.chunks_per_row);
    const tl_offsets at = tl_walk_offsets(&copy.walk, 1, row);
    char* row_start = static_cast<char*>(copy.walk.operands[0].data) + at.of[0] * copy.element_bytes;
    const int64_t start = (chunk - row * copy.chunks_per_row) * CHUNK - reinterpret_cast<uint64_t>(row_start) % CHUNK;
    destination = row_start + start;
    from = chunk_from(-start);
    to = chunk < copy.chunks ? chunk_to(copy.walk.shape[0] * copy.element_bytes - start) : 0;
    source.load(static_cast<const char*>(copy.walk.operands[1].data) + at.of[1] * copy.element_bytes + start, from, to);
  }
};

// One tile of a transposing copy. The destination is contiguous along the walk's axis 0, and the source along axis 1.
template <class Element>
struct Transpose {
  static constexpr int SIZE = sizeof(Element), PER_CHUNK = CHUNK / SIZE, CHUNKS_PER_LINE = TILE / PER_CHUNK;
  static constexpr int LINES_PER_TURN = TL_GLUE_THREADS / CHUNKS_PER_LINE, TURNS = TILE / LINES_PER_TURN;
  using Tile = Element[TILE][TILE + 4 / SIZE];  // an odd number of words a line spreads a column over the banks

  Element* destination;
  const Element* source;
  int64_t destination_stride, source_stride;
  int extent0, extent1;

  __device__ explicit Transpose(const tl_walk& walk) {
    const uint32_t tiles0 = tl_pieces(walk.shape[0], TILE), tiles1 = tl_pieces(walk.shape[1], TILE);
    const int64_t first0 = int64_t{blockIdx.x % tiles0} * TILE, first1 = int64_t{blockIdx.x / tiles0 % tiles1} * TILE;
    const tl_offsets at = tl_walk_offsets(&walk, 2, blockIdx.x / tiles0 / tiles1);
    destination_stride = walk.operands[0].strides[1];
    source_stride = walk.operands[1].strides[0];
    destination = static_cast<Element*>(walk.operands[0].data) + at.of[0] + first1 * destination_stride + first0;
    source = static_cast<const Element*>(walk.operands[1].data) + at.of[1] + first0 * source_stride + first1;
    extent0 = min(walk.shape[0] - first0, int64_t{TILE});
    extent1 = min(walk.shape[1] - first1, int64_t{TILE});
  }

  static __device__ int line(int turn) { return turn * LINES_PER_TURN + threadIdx.x / CHUNKS_PER_LINE; }
  static __device__ int column() { return threadIdx.x % CHUNKS_PER_LINE * PER_CHUNK; }

  __device__ void load(Tile& tile) const {
    Straddle chunks[TURNS];
#pragma unroll
    for (int turn = 0; turn < TURNS; turn++) {
      const int bytes = line(turn) < extent0 ? chunk_to((extent1 - column()) * SIZE) : 0;
      chunks[turn].load(reinterpret_cast<const char*>(source + line(turn) * source_stride + column()), 0, bytes);
    }
#pragma unroll
    for (int turn = 0; turn < TURNS; turn++) {
      const uint4 chunk = chunks[turn].shifted();
      uint32_t* words = reinterpret_cast<uint32_t*>(&tile[line(turn)][column()]);
      words[0] = chunk.x, words[1] = chunk.y, words[2] = chunk.z, words[3] = chunk.w;
    }
  }

  __device__ void store_chunks(const Tile& tile) const {
#pragma unroll
    for (int turn = 0; turn < TURNS; turn++) {
      uint32_t w[4] = {};
#pragma unroll
      for (int i = 0; i < PER_CHUNK; i++)
        w[i * SIZE / 4] |= uint32_t{tile[column() + i][line(turn)]} << i * SIZE % 4 * 8;
      const int bytes = line(turn) < extent1 ? chunk_to((extent0 - column()) * SIZE) : 0;
      char* address = reinterpret_cast<char*>(destination + line(turn) * destination_stride + column());
      store_chunk(address, {w[0], w[1], w[2], w[3]}, 0, bytes);
    }
  }

  __device__ void store_elements(const Tile& tile) const {
    const int i0 = threadIdx.x % TILE;
    if (i0 >= extent0) return;
#pragma unroll 4
    for (int i1 = threadIdx.x / TILE; i1 < extent1; i1 += TL_GLUE_THREADS / TILE) {
      destination[i1 * destination_stride + i0] = tile[i0][i1];
    }
  }

  __device__ void run() const {
    __shared__ __align__(4) Tile tile;
    load(tile);
    __syncthreads();
    const bool aligned = (reinterpret_cast<uint64_t>(destination) | destination_stride * SIZE) % CHUNK == 0;
    aligned ? store_chunks(tile) : store_elements(tile);
  }
};

}  // namespace

TL_GLUE_KERNEL copy_flat(const tl_flat_copy copy) {
  uint4 chunks[AT_ONCE];
#pragma unroll
  for (int turn = 0; turn < AT_ONCE; turn++) {
    const int64_t start = chunk_number(turn) * CHUNK;
    if (start < copy.bytes) chunks[turn] = __ldg(reinterpret_cast<const uint4*>(copy.from + start));
  }
#pragma unroll
  for (int turn = 0; turn < AT_ONCE; turn++) {
    const int64_t start = chunk_number(turn) * CHUNK;
    if (start < copy.bytes) store_chunk(copy.to + start, chunks[turn], 0, chunk_to(copy.bytes - start));
  }
}

TL_GLUE_KERNEL fill_flat(const tl_flat_fill fill) {
  const uint32_t low = fill.pattern, high = fill.pattern >> 32;
#pragma unroll
  for (int turn = 0; turn < AT_ONCE; turn++) {
    const int64_t start = chunk_number(turn) * CHUNK;
    if (start < fill.bytes) store_chunk(fill.to + start, {low, high, low, high}, 0, chunk_to(fill.bytes - start));
  }
}

TL_GLUE_KERNEL copy_rows(const __grid_constant__ tl_row_copy copy) {
  RowChunk chunks[AT_ONCE];
  wait_for_previous_kernel();
#pragma unroll
  for (int turn = 0; turn < AT_ONCE; turn++) chunks[turn].load(copy, chunk_number(turn));
#pragma unroll
  for (const RowChunk& chunk : chunks) store_chunk(chunk.destination, chunk.source.shifted(), chunk.from, chunk.to);
}

TL_GLUE_KERNEL copy_transposed_8(const __grid_constant__ tl_walk walk) { Transpose<uint8_t>(walk).run(); }

TL_GLUE_KERNEL copy_transposed_16(const __grid_constant__ tl_walk walk) { Transpose<uint16_t>(walk).run(); }

TL_GLUE_KERNEL copy_transposed_32(const __grid_constant__ tl_walk walk) { Transpose<uint32_t>(walk).run(); }
