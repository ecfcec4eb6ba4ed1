// Two sums over a row at once.
#pragma once

#include "kernels/rows/window.cuh"

struct alignas(8) Sums {
  float first, second;

  TL_DEVICE void operator+=(Sums other) { first += other.first, second += other.second; }
};

struct MergeBothSums {
  TL_DEVICE Sums join(Sums a, Sums b) const { return a += b, a; }
  TL_DEVICE Sums across(Sums s, int lanes) const {
#pragma unroll 1
    for (int other = lanes / 2; other > 0; other /= 2) {
      s += {__shfl_xor_sync(kAllLanes, s.first, other), __shfl_xor_sync(kAllLanes, s.second, other)};
    }
    return s;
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
