// The columns that a thread keeps while it walks down the rows, and their way between global and shared memory.
#pragma once

#include "abi/norm.h"
#include "kernels/rows/slice.cuh"

// A thread's vectors of one operand in shared memory. A warp's slots lie side by side and its planes end to end, so
// every offset is a constant. Eight elements of f32 take two planes.
template <int Dtype, int Length>
struct Held {
  static constexpr int kVectors = TL_NORM_OWN_COLUMNS / Length, kPlanes = sizeof(Packed<Dtype, Length>) / kUnitBytes;
  static constexpr int kPlaneSlots = kVectors * 32;
  uint4* slots;

  TL_DEVICE uint4* end() const { return slots + kPlanes * kPlaneSlots; }
  TL_DEVICE uint4& slot(int i, int plane) const { return slots[plane * kPlaneSlots + i * 32]; }

  TL_DEVICE Floats<Length> floats(int i) const {
    uint4 units[kPlanes];
#pragma unroll
    for (int plane = 0; plane < kPlanes; plane++) units[plane] = slot(i, plane);
    return reinterpret_cast<const Packed<Dtype, Length>&>(units).floats();
  }

  // Four elements of f32, from the thread's column `first` on.
  TL_DEVICE Packed<TL_F32>& run(int first) const {
    return reinterpret_cast<Packed<TL_F32>&>(slot(first / Length, first % Length / 4));
  }
};

// A thread's columns, which are the same in each of its rows.
template <int Length>
struct Columns : Slice<Length> {
  static constexpr int kVectors = TL_NORM_OWN_COLUMNS / Length;
  static constexpr uint32_t kWhole = (1 << Length) - 1;
  int64_t column;       // the first
  uint32_t inside = 0;  // a bit for each that the row has

  TL_DEVICE Columns(const tl_norm_problem& problem, const tl_row_cut& cut)
      : Slice<Length>(problem.rows, cut, problem.out, blockIdx.x), column(this->origin + this->position(0)) {
    asm("" : "+l"(column));  // hides its terms, which would each keep a register
#pragma unroll 1
    for (int c = 0; c < TL_NORM_OWN_COLUMNS; c++)
      inside |= uint32_t(this->read.holds(this->position(c / Length) + c % Length)) << c;
  }

  static TL_DEVICE uint32_t bits_of(uint32_t bits, int i) { return bits >> i * Length & kWhole; }
  TL_DEVICE uint32_t inside_row(int64_t row) const { return row < this->rows.count ? inside : 0; }

  // This thread's first vector of a row.
  template <int Dtype>
  TL_DEVICE Packed<Dtype, Length>* first(const tl_row_operand& operand, int64_t row) const {
    const int64_t element = row * operand.strides[0] + column;
    return reinterpret_cast<Packed<Dtype, Length>*>(static_cast<char*>(operand.data) + element * element_bytes(Dtype));
  }

  // The halves of a wide vector share a sector, so they go through L1. A half outside the row may not be readable.
  template <int Dtype>
  TL_DEVICE void start_loading(const tl_row_operand& operand, int64_t row, Held<Dtype, Length> to) const {
    constexpr int kPlanes = Held<Dtype, Length>::kPlanes, kRun = Length / kPlanes;
    const uint4* from = reinterpret_cast<const uint4*>(first<Dtype>(operand, row));
    const uint32_t wanted = inside_row(row);
#pragma unroll
    for (int i = 0; i < kVectors; i++, from += kPlanes << this->lane_shift) {
#pragma unroll
      for (int plane = 0; plane < kPlanes; plane++) {
        if (!(bits_of(wanted, i) >> plane * kRun & (1 << kRun) - 1)) continue;
        copy_run<kUnitBytes, (kPlanes > 1)>(shared_address(&to.slot(i, plane)), from + plane);
      }
    }
  }

  // Writes vector i, of which the row has these bits.
  template <int Dtype>
  TL_DEVICE void write(Packed<Dtype, Length>* first, int i, uint32_t bits, const Floats<Length>& x) const {
    Packed<Dtype, Length>* const to = first + (i << this->lane_shift);
    const auto packed = Packed<Dtype, Length>::from(x);
    if (bits == kWhole) {
      *to = packed;
      return;
    }
#pragma unroll
    for (int e = 0; e < Length; e++) {
      if (!(bits >> e & 1)) continue;
      if constexpr (Dtype == TL_F32) {
        to->words[e] = packed.words[e];
      } else {
        reinterpret_cast<uint16_t*>(to)[e] = packed.words[e / 2] >> e % 2 * 16;
      }
    }
  }
};
