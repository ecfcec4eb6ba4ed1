// Which slice of which dense row a thread works on, and how it meets the threads on the row's other slices.
#pragma once

#include "abi/rows.h"
#include "kernels/rows/team.cuh"
#include "kernels/rows/window.cuh"

// So many of the largest blocks must fit a multiprocessor, which sets the registers that a thread may have.
#define TL_ROW_KERNEL(blocks) extern "C" __global__ void __launch_bounds__(TL_ROW_THREADS, blocks)

// The last rows go first: whatever made them wrote them last, so L2 still holds them.
TL_DEVICE uint32_t block_from_the_end() { return gridDim.x - 1 - blockIdx.x; }

// Vectors are cut where the guide is aligned, so a row of any width moves in whole vectors but for its two ends.
template <int Length>
struct Slice : Share<Length> {
  const tl_rows& rows;
  int64_t index;   // of the row; past the last, the slice is empty
  int64_t origin;  // the column at position 0; negative if the row starts inside a vector
  int part;

  TL_DEVICE Slice(const tl_rows& rows, const tl_row_cut& cut, const tl_row_operand& guide, uint32_t block)
      : rows(rows) {
    this->take_turns(cut.lane_shift);
    const uint32_t group = block / cut.parts;
    part = block - group * cut.parts;
    index = int64_t(group) * (blockDim.x >> cut.lane_shift) + (threadIdx.x >> cut.lane_shift);
    const uint64_t first = reinterpret_cast<uint64_t>(guide.data) >> (guide.dtype == TL_F32 ? 2 : 1);
    const int length = cut.slice_vectors * Length;
    origin = int64_t(part) * length - int((first + tl_row_start(&rows, &guide, index)) & (cut.alignment - 1));
    const int end = index < rows.count ? min(max(rows.columns - origin, int64_t(0)), int64_t(length)) : 0;
    this->cover(max(-origin, int64_t(0)), end, end);
  }

  TL_DEVICE DenseLine line(const tl_row_operand& operand) const {
    const int bytes = element_bytes(operand.dtype);
    const int64_t offset = tl_row_start(&rows, &operand, index) + origin * operand.column_stride;
    char* start = static_cast<char*>(operand.data) + offset * bytes;
    const bool packed = operand.column_stride == 1 && is_aligned<Length>(reinterpret_cast<uint64_t>(start), bytes);
    return {start, operand.column_stride, packed};
  }

  // Where the row starts in an operand, in elements.
  TL_DEVICE int64_t start(const tl_row_operand& operand) const { return tl_row_start(&rows, &operand, index); }
};

// A team whose blocks may meet between launches. Every thread of the block makes the same calls.
class SliceTeam : public Team {
 public:
  TL_DEVICE explicit SliceTeam(const tl_row_cut& cut) : Team(cut.lane_shift, cut.partials ? 1 : cut.parts), cut_(cut) {}

  // Whether this launch only leaves that round's partial results for the next.
  TL_DEVICE bool stops_at(int round) const { return cut_.partials && round == cut_.round; }

  // Merges what own() gives each thread on a row. If an earlier launch has done the round, own() is not called.
  template <class Row, class Merge, class Partial, class Own>
  TL_DEVICE Partial settle(int round, const Row& slice, int64_t row, Merge merge, Partial none, Own own) {
    const auto partials = [&] {
      return static_cast<Partial*>(cut_.partials) + (round * slice.rows.count + row) * cut_.parts;
    };
    Partial partial = none;
    if (!cut_.partials || round == cut_.round) {
      partial = own();
    } else if (row < slice.rows.count) {
#pragma unroll 1
      for (int part = slice.lane; part < cut_.parts; part += 1 << slice.lane_shift) {
        partial = merge.join(partial, partials()[part]);
      }
    }
    partial = reduce(turn_++, partial, merge);
    if (stops_at(round) && slice.lane == 0 && row < slice.rows.count) partials()[slice.part] = partial;
    return partial;
  }

 private:
  const tl_row_cut& cut_;
  int turn_ = 0;
};
