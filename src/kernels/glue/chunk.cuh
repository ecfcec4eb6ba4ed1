// Moving 16 bytes at a time between runs that are aligned differently. A run is read as the two aligned chunks around
// it and shifted into place; L1 serves the chunk that neighbouring threads share.
#pragma once

#include "abi/glue_geometry.h"
#include "kernels/ptx/common.cuh"

// The 16 bytes at any address, not yet shifted.
struct Straddle {
  uint4 low, high;
  int shift;

  // Only the bytes in [from, to), counted from `address`, are wanted, and a chunk without any is not touched.
  TL_DEVICE void load(const char* address, int from, int to) {
    shift = reinterpret_cast<uint64_t>(address) % TL_COPY_CHUNK;
    const uint4* chunks = reinterpret_cast<const uint4*>(address - shift);
    low = high = uint4{};
    if (from < to && from + shift < TL_COPY_CHUNK) low = __ldg(chunks);
    if (from < to && to + shift > TL_COPY_CHUNK) high = __ldg(chunks + 1);
  }

  TL_DEVICE uint4 shifted() const {
    uint32_t w[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
    for (int i = 0; i < 6; i++) w[i] = shift & 8 ? w[i + 2] : w[i];
#pragma unroll
    for (int i = 0; i < 5; i++) w[i] = shift & 4 ? w[i + 1] : w[i];
#pragma unroll
    for (int i = 0; i < 4; i++) w[i] = __funnelshift_r(w[i], w[i + 1], shift % 4 * 8);
    return {w[0], w[1], w[2], w[3]};
  }
};

// Stores bytes [from, to) of a chunk at an aligned address.
TL_DEVICE void store_chunk(char* address, uint4 chunk, int from, int to) {
  if (from == 0 && to == TL_COPY_CHUNK) return __stwb(reinterpret_cast<uint4*>(address), chunk);
  const uint32_t words[] = {chunk.x, chunk.y, chunk.z, chunk.w};
#pragma unroll
  for (int i = 0; i < TL_COPY_CHUNK; i++) {
    if (from <= i && i < to) address[i] = words[i / 4] >> i % 4 * 8;
  }
}

// The bytes [from, to) that a chunk has of a run, which begins and ends so many bytes after the chunk starts. Each is
// held on one side only: for sm_90, ptxas 13.0 fuses a clamp to [0, 16] with a test for 16, and gets the test
// backwards.
template <class Integer>
TL_DEVICE int chunk_from(Integer begin) {
  return max(begin, Integer{0});
}
template <class Integer>
TL_DEVICE int chunk_to(Integer end) {
  return min(end, Integer{TL_COPY_CHUNK});
}
