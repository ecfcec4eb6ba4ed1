// The portable kernels' products in bf16 and f16: cp.async brings tiles into shared memory, and mma.sync multiplies
// them. A tile is panels of 64 columns, in which each row is a swizzled line. Panels past an operand's width are left
// alone.
#pragma once

#include "kernels/attention/portable/rows.cuh"
#include "kernels/fragment/slab.cuh"
#include "kernels/ptx/mma.cuh"

template <int OwnOperands, int Width, int Others, int Strips>
struct TensorCores {
  static constexpr uint32_t kDtypes = 1 << TL_BF16 | 1 << TL_F16;
  static constexpr int kRows = 64 * Strips, kOwnPanel = kRows * kLineBytes, kOtherPanel = Others * kLineBytes;
  static constexpr int kLinesAtOnce = TL_PORTABLE_ATTENTION_THREADS / 8;

  const tl_portable_attention_params& p;
  const tl_task& task;
  uint32_t memory;

  TL_DEVICE uint32_t own_tile(int which) const { return memory + which * Width / 64 * kOwnPanel; }
  TL_DEVICE uint32_t other_tile(int which) const { return own_tile(OwnOperands) + which * Width / 64 * kOtherPanel; }

  // A warp's own rows are its alone, and become its slab when it has finished.
  TL_DEVICE uint32_t slab() const { return memory + warp_id() * Strips * TL_SLAB_BYTES; }

  // Eight threads copy a row. One that is null, and the end of the last panel, become zeros.
  TL_DEVICE void load_row(int which, uint32_t tile, int panel_bytes, int line, const uint16_t* row) const {
    const int first = threadIdx.x % 8 * kUnitBytes, row_bytes = 2 * p.common.widths[which];
#pragma unroll
    for (int panel = 0; panel < Width / 64; panel++) {
      if (panel * kLineBytes >= row_bytes) break;
      const int byte = panel * kLineBytes + first, bytes = row ? tl_clamp(row_bytes - byte, 0, kUnitBytes) : 0;
      copy_async(swizzled(tile + panel * panel_bytes, line, first), bytes ? row + byte / 2 : p.other[0].data, bytes);
    }
  }

  TL_DEVICE void load_own(int which) const {
#pragma unroll 1
    for (int line = threadIdx.x / 8; line < kRows; line += kLinesAtOnce) {
      load_row(which, own_tile(which), kOwnPanel, line, own_row<uint16_t>(p, task, which, line));
    }
  }

  // Most steps are whole tiles of whole lines in one place, and need next to no arithmetic.
  TL_DEVICE void load_other(int which, const Step& step) const {
    const int width = p.common.widths[which];
    if (step.masked || p.common.schedule.sequences.page || width % 8) return load_any_other(which, step);
    const int line = threadIdx.x / 8, col = threadIdx.x % 8 * 8;
    const uint16_t* row = other_row<uint16_t>(p, task, which, step, line) + col;
    const uint32_t to = swizzled(other_tile(which), line, 2 * col);
#pragma unroll
    for (int i = 0; i < Others; i += kLinesAtOnce, row += kLinesAtOnce * p.other[which].row) {
#pragma unroll
      for (int panel = 0; panel < Width / 64; panel++) {
        copy_async_or_zero(64 * panel + col >= width, to + i * kLineBytes + panel * kOtherPanel, row + 64 * panel);
      }
    }
  }

  TL_DEVICE void load_any_other(int which, const Step& step) const {
#pragma unroll 1
    for (int line = threadIdx.x / 8; line < Others; line += kLinesAtOnce) {
      load_row(which, other_tile(which), kOtherPanel, line, other_row<uint16_t>(p, task, which, step, line));
    }
  }

  // Until the loads so far have landed, and all warps have done with what they read before.
  TL_DEVICE void wait() const { copy_async_commit(), copy_async_wait<0>(), __syncthreads(); }

  // products = own other'
  TL_DEVICE void multiply(Accumulators<1, Others> (&products)[Strips], int which, const Step&) const {
    const uint32_t lane = lane_id(), own = own_tile(which) + warp_id() * Strips * TL_SLAB_BYTES;
    for (auto& strip : products) strip.each([](float& x) { x = 0.f; });
    with_constant<TL_BF16, TL_F16 + 1>(p.common.dtype, [&](auto type) {
#pragma unroll 1
      for (int panel = 0; 64 * panel < p.common.widths[which]; panel++) {
#pragma unroll
        for (int k = 0; k < 4; k++) {
          multiply_slice<type.value>(products, matrix_row(own + panel * kOwnPanel, lane, k),
                                     matrix_row(other_tile(which) + panel * kOtherPanel, lane, k));
        }
      }
    });
  }

  // sums += weights other
  TL_DEVICE void add(Accumulators<1, Width> (&sums)[Strips], const Accumulators<1, Others> (&weights)[Strips],
                     int which, const Step&) const {
    with_constant<TL_BF16, TL_F16 + 1>(p.common.dtype, [&](auto type) {
      uint4 rounded[Others / 16][Strips];
#pragma unroll
      for (int i = 0; i < Others / 16 * Strips; i++)
        rounded[i / Strips][i % Strips] = pack_fragments<type.value>(weights[i % Strips].x[0] + i / Strips * 8);
#pragma unroll
      for (int panel = 0; panel < Width / 64; panel++) {
        if (64 * panel < p.common.widths[which]) add_panel<type.value>(sums, rounded, other_tile(which), panel);
      }
    });
  }

  template <int Dtype>
  static TL_DEVICE void multiply_slice(Accumulators<1, Others> (&products)[Strips], uint32_t own, uint32_t other) {
    uint4 a[Strips];
#pragma unroll
    for (int strip = 0; strip < Strips; strip++) a[strip] = load_matrices(own + strip * TL_SLAB_BYTES);
#pragma unroll
    for (int n = 0; n < Others / 16; n++) {
      const uint4 b = load_matrices(other + n * TL_SLAB_BYTES);
#pragma unroll
      for (int strip = 0; strip < Strips; strip++) {
        mma<Dtype>(products[strip].x[0] + 8 * n, a[strip], b.x, b.z),
            mma<Dtype>(products[strip].x[0] + 8 * n + 4, a[strip], b.y, b.w);
      }
    }
  }

  template <int Dtype>
  static TL_DEVICE void add_panel(Accumulators<1, Width> (&sums)[Strips], const uint4 (&weights)[Others / 16][Strips],
                                  uint32_t tile, int panel) {
    const uint32_t lane = lane_id();
#pragma unroll
    for (int i = 0; i < Others / 16 * 4; i++) {
      const int k = i / 4, n = i % 4;
      const uint4 b = load_matrices<true>(matrix_row(tile, lane, n) + panel * kOtherPanel + k * TL_SLAB_BYTES);
#pragma unroll
      for (int strip = 0; strip < Strips; strip++) {
        float* x = sums[strip].x[0] + 32 * panel + 8 * n;
        mma<Dtype>(x, weights[k][strip], b.x, b.y), mma<Dtype>(x + 4, weights[k][strip], b.z, b.w);
      }
    }
  }
};
