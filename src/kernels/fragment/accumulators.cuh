// A warp's tile of f32 values in registers. Only a constant can index registers, so each way to reach them here is
// either unrolled, or a branch to a case whose index is constant.
#pragma once

#include "kernels/ptx/common.cuh"

// A warp's accumulators: `Strips` strips of 16 rows × N columns, in the layout that mma and wgmma share. A fragment
// is 16 × 8. In fragment j, lane l holds x[strip][4 j + 2 h + e] at row l / 4 + 8 h and column 8 j + 2 (l % 4) + e.
// `AtOnce` is how many values the compiler may work on together where that takes temporaries, or 0 for all.
template <int Strips, int N,
          int AtOnce = (Strips * N > 256 ? 32
                        : N == 256       ? 64
                                         : 0)>
struct Accumulators {
  static constexpr int kStrips = Strips, kCols = N, kFragments = N / 8;
  static constexpr bool kHasRoom = Strips * N <= 256;  // for code that trades registers for speed
  float x[Strips][N / 2];

  // A strip's first 64 columns.
  TL_DEVICE auto& front(int strip) { return reinterpret_cast<Accumulators<1, 64, 0>&>(x[strip]); }

  template <class F>
  TL_DEVICE void each(F f) {
#pragma unroll
    for (int strip = 0; strip < Strips; strip++) {
#pragma unroll
      for (int i = 0; i < N / 2; i++) f(x[strip][i]);
    }
  }

  // For work with temporaries, of which there is room for only so many at a time.
  template <class F>
  TL_DEVICE void each_pair(F f) {
#pragma unroll
    for (int i = 0; i < Strips * N / 2; i += 2) {
      if constexpr (AtOnce > 0) {
        if (i % AtOnce == 0) scheduling_fence();
      }
      f(at(i), at(i + 1));
    }
  }

  TL_DEVICE float& at(int i) { return x[i / (N / 2)][i % (N / 2)]; }
};

// A run is 32 columns of a strip: what a slab of f32 holds.
constexpr int kRunCols = 32, kRunValues = kRunCols / 2;

template <class Acc, class F>
TL_DEVICE void with_run(Acc& acc, int index, F f) {
  constexpr int kPerStrip = Acc::kCols / kRunCols;
  with_constant<0, Acc::kStrips * kPerStrip>(
      index, [&](auto i) { f(&acc.x[i.value / kPerStrip][i.value % kPerStrip * kRunValues]); });
}

// The moves are volatile to keep them moves, not a tree of selects.
TL_DEVICE void move_run(float* to, const float* from) {
#pragma unroll
  for (int i = 0; i < kRunValues; i++) asm volatile("mov.b32 %0, %1;" : "=f"(to[i]) : "f"(from[i]));
}

template <class Acc>
TL_DEVICE void take_run(Acc& acc, int index, float* x) {
  with_run(acc, index, [&](const float* run) { move_run(x, run); });
}

template <class Acc>
TL_DEVICE void put_run(Acc& acc, int index, const float* x) {
  with_run(acc, index, [&](float* run) { move_run(run, x); });
}
