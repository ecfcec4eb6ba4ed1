// The steps that multiply by a tensor or add one. The operand's strides tell what it is: a single number, one number
// a row, one a column, or a whole matrix.
#pragma once

#include "kernels/chain/selection.cuh"
#include "kernels/fragment/staged_row.cuh"
#include "kernels/fragment/transfer.cuh"

// x becomes x scale + shift. Adding -0 changes nothing, not even the sign of a zero.
struct Affine {
  float scale, shift;
  TL_DEVICE float operator()(float x) const { return fmaf(x, scale, shift); }
};

// Every form of operand rounds alike, which batch_invariant counts on.
struct OperandStep {
  const tl_matrix& matrix;
  bool multiplies;
  float weight;

  TL_DEVICE Affine with(float v) const { return {multiplies ? v : 1.f, multiplies ? -0.f : weight * v}; }
  TL_DEVICE float operator()(float x, float v) const { return multiplies ? x * v : x + __fmul_rn(weight, v); }
};

// An operand that is constant along each row.
template <class Acc, class Placement>
TL_DEVICE void apply_by_row(Acc& acc, const Patch<Placement>& patch, OperandStep step) {
#pragma unroll
  for (int strip = 0; strip < Acc::kStrips; strip++) {
    const Region w = patch.template region<Acc::kCols>(strip, 0, 1);
    const int row = lane_id() / 4, dtype = step.matrix.dtype;
    if (w.empty()) continue;
    const uint32_t upper = load_bits(patch.locate(step.matrix, w.row + row, w.col), dtype, row < w.rows);
    const uint32_t lower = load_bits(patch.locate(step.matrix, w.row + row + 8, w.col), dtype, row + 8 < w.rows);
    const Affine f[2] = {step.with(decode(upper, dtype)), step.with(decode(lower, dtype))};
#pragma unroll
    for (int i = 0; i < Acc::kCols / 2; i++) acc.x[strip][i] = f[i / 2 % 2](acc.x[strip][i]);
  }
}

// Copies a patch's width of an operand's row into the first slab, as f32 times a weight.
template <int Cols, class Placement>
TL_DEVICE void stage_row(const Patch<Placement>& patch, const tl_matrix& m, float weight) {
  const Region w = patch.template region<Cols>(0, 0, Cols);
  const int lane = lane_id(), shift = size_shift(m.dtype);
  const char* start =
      static_cast<const char*>(m.data) + ((patch.tile.outer * m.outer + patch.tile.inner * m.inner) << shift);
  uint32_t cols[Cols / 32];
#pragma unroll
  for (int i = 0; i < Cols / 32; i++) cols[i] = w.col + min(lane + 32 * i, w.cols - 1);
  if (__builtin_expect(patch.placement.picks_columns(), 0)) {
#pragma unroll
    for (int i = 0; i < Cols / 32; i++) cols[i] = patch.placement.true_column(cols[i]);
  }
  const uint32_t place = staged_column(patch.slabs, lane);
  with_constant<TL_BF16, TL_F32 + 1>(m.dtype, [&](auto type) {
    uint32_t bits[Cols / 32];
#pragma unroll
    for (int i = 0; i < Cols / 32; i++) {
      const char* address = start + cols[i] * uint64_t(m.col << shift);
      bits[i] = type.value == TL_F32 ? __ldca((const uint32_t*)address) : __ldca((const uint16_t*)address);
    }
#pragma unroll
    for (int i = 0; i < Cols / 32; i++) {
      store_shared_32(place + 32 * i * sizeof(float), __float_as_uint(weight * decode(bits[i], type.value)));
    }
  });
  __syncwarp();
}

// Each value takes one fused multiply-add, whose spare factor or term is the step's b: the launcher folds a scalar step
// into it.
template <class Acc>
TL_DEVICE void apply_staged_row(Acc& acc, uint32_t row, bool multiplies, float b) {
  if (multiplies) {
    combine_columns<Acc::kCols>(acc, row, [&](float x, float v) { return fmaf(x, v, b); });
  } else {
    combine_columns<Acc::kCols>(acc, row, [&](float x, float v) { return fmaf(x, b, v); });
  }
}

// An operand that is constant down each column, a bias say. The warp reads it once, and shares it through a slab.
template <class Acc, class Placement>
TL_DEVICE void apply_by_column(Acc& acc, const Patch<Placement>& patch, OperandStep step, float b) {
  stage_row<Acc::kCols>(patch, step.matrix, step.multiplies ? 1.f : step.weight);
  apply_staged_row(acc, patch.slabs, step.multiplies, b);
  __syncwarp();
}

template <class Acc, class Placement>
TL_DEVICE void apply_matrix(Acc& acc, const Patch<Placement>& patch, OperandStep step) {
  const int dtype = step.matrix.dtype;
  const bool whole = WholeRows::serve<Acc>(patch, step.matrix);
  const WholeRows rows(Transfer<Placement>{patch, step.matrix, patch.template region<Acc::kCols>(0, 0, Acc::kCols)});
  stream_slabs(
      patch.slabs, slab_count<Acc>(dtype),
      [&](int i, uint32_t slab) {
        if (whole) return rows.fetch(64u * i / Acc::kCols * patch.strip_stride, 64u * i % Acc::kCols, slab);
        fetch<Placement>({patch, step.matrix, slab_region<Acc>(patch, dtype, i), slab, dtype});
      },
      [&](int i, uint32_t slab) {
        with_slab_registers<TL_DTYPES>(acc, dtype, i,
                                       [&](float* x, auto type) { combine_slab<type.value>(slab, x, step); });
      });
}

template <class Acc, class Placement>
TL_DEVICE void apply_operand(Acc& acc, const Patch<Placement>& patch, const tl_instruction& s) {
  const float weight = float(s.a) * (s.weight ? load_float(s.weight, s.weight_dtype) : 1.f);
  const OperandStep step = {s.operand, s.kind == TL_STEP_MUL, weight};
  if (!step.multiplies && weight == 0.f) return;
  if (s.operand.col == 0) {
    if constexpr (selected(TL_OPERANDS, kByRow)) apply_by_row(acc, patch, step);
  } else if (s.operand.row == 0) {
    if constexpr (selected(TL_OPERANDS, kByColumn)) apply_by_column(acc, patch, step, float(s.b));
  } else {
    if constexpr (selected(TL_OPERANDS, kByElement)) apply_matrix(acc, patch, step);
  }
}
