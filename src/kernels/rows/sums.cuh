// Several sums over a row at once.
#pragma once

#include "kernels/rows/window.cuh"

struct alignas(8) Sums {
  float first, second;

  TL_DEVICE void operator+=(Sums other) { first += other.first, second += other.second; }
  TL_DEVICE Sums of_lane(int other) const {
    return {__shfl_xor_sync(kAllLanes, first, other), __shfl_xor_sync(kAllLanes, second, other)};
  }
};

// For Sums, or anything else that has its two methods.
struct MergeAllSums {
  template <class All>
  TL_DEVICE All join(All a, All b) const {
    return a += b, a;
  }
  template <class All>
  TL_DEVICE All across(All sums, int lanes) const {
    if (lanes == 32) {
#pragma unroll
      for (int other = 16; other > 0; other /= 2) sums += sums.of_lane(other);
      return sums;
    }
#pragma unroll 1
    for (int other = lanes >> 1; other > 0; other >>= 1) sums += sums.of_lane(other);
    return sums;
  }
};

template <int Length>
TL_DEVICE float dot(const Floats<Length>& a, const Floats<Length>& b) {
  float sum = a.at[0] * b.at[0];
#pragma unroll
  for (int e = 1; e < Length; e++) sum = fmaf(a.at[e], b.at[e], sum);
  return sum;
}

// Adds up terms(i, clip) over a window's slots. clip(x) zeroes what lies outside the row, and costs nothing inside.
template <class Row, class Terms>
TL_DEVICE Sums sum_slots(const Row& row, Window window, Terms terms) {
  using Vector = Floats<Row::kLength>;
  const Span inside = window.inside(row, row.read);
  Sums total = {};
#pragma unroll 1
  for (int i = inside.begin; i < inside.end; i++) total += terms(i, [](const Vector& x) { return x; });
  window.each_outside(inside, [&](int i) {
    total += terms(i, [&](const Vector& x) { return padded(row, row.position(window.first + i), x, 0); });
  });
  return total;
}
