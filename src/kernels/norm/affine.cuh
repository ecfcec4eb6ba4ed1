// The last step of a norm going forward. The weight and the bias go from the caches straight to registers, which leaves
// shared memory to the rows that are in flight.
#pragma once

#include "abi/norm.h"
#include "kernels/rows/mixed.cuh"
#include "kernels/rows/slice.cuh"

// The weight of one vector, and for LayerNorm its bias.
template <int Dtype, int Length, bool Centred>
struct Affine {
  using Vector = Packed<Dtype, Length>;
  static constexpr int kBytes = sizeof(Vector) * (1 + Centred);
  Vector weight, bias;

  TL_DEVICE Affine() : weight(Vector::from(make_floats<Length>([](int) { return 1; }))), bias() {}

  // Where the slice starts in either.
  static TL_DEVICE int64_t start(const tl_norm_params& params, const Slice<Length>& slice) {
    return (-slice.origin & (Length - 1)) * params.shift_pitch + slice.origin;
  }
  static TL_DEVICE const Vector* at(const tl_row_operand& operand, int64_t element) {
    return reinterpret_cast<const Vector*>(static_cast<const char*>(operand.data) + element * element_bytes(Dtype));
  }

  // One that is not there keeps its value.
  TL_DEVICE void fetch(const tl_norm_problem& problem, int64_t element) {
    if (problem.weight.data) weight = *at(problem.weight, element);
    if (Centred && problem.bias.data) bias = *at(problem.bias, element);
  }

  TL_DEVICE Floats<Length> apply(const Floats<Length>& x, float mean, float scale) const {
    const Floats<Length> w = weight.floats(), b = bias.floats();
    return make_floats<Length>(
        [&](int e) { return Centred ? fmaf((x.at[e] - mean) * scale, w.at[e], b.at[e]) : x.at[e] * scale * w.at[e]; });
  }
};

// A decoding step has one row, and weights that have left the caches since the last.
template <class Terms, int Length>
TL_DEVICE void prefetch_terms(const tl_norm_params& params, const Slice<Length>& slice) {
  if (slice.index > 0 || !slice.written.holds(slice.position(0))) return;
  const int64_t element = Terms::start(params, slice) + slice.position(0);
  if (params.problem.weight.data) prefetch_l2(Terms::at(params.problem.weight, element));
  if (params.problem.bias.data) prefetch_l2(Terms::at(params.problem.bias, element));
}

// Writes result(i, its terms) for each slot i. The terms of a wide row come from L2, and each trip there is as slow as
// one to memory, so those of up to `Most` vectors are fetched together, in at most 32 bytes for each.
template <class Terms, int Most, int Length, class Result>
TL_DEVICE void write_results(const tl_norm_params& params, const Slice<Length>& slice, Window window,
                             const DenseLine& out, const tl_dtype& dtype, Result result) {
  constexpr int kAtOnce = Terms::kBytes > 32 ? Most / 2 : Most;
  const auto position = [&](int i) { return slice.position(window.first + i); };
  const int64_t start = Terms::start(params, slice);
  const Span whole = out.packed ? window.inside(slice, slice.written) : Span{};
  window.each_outside(whole, [&](int i) {
    if (position(i) + Length <= slice.written.begin) return;
    Terms terms;
    terms.fetch(params.problem, start + position(i));
    write_elements(out, dtype, position(i), slice.written, result(i, terms));
  });
#pragma unroll 1
  for (int i = whole.begin; i < whole.end; i += kAtOnce) {
    Terms terms[kAtOnce];
#pragma unroll
    for (int j = 0; j < kAtOnce; j++) terms[j].fetch(params.problem, start + position(min(i + j, whole.end - 1)));
#pragma unroll
    for (int j = 0; j < kAtOnce; j++) {
      if (i + j >= whole.end) break;
      write_whole_vector(out, dtype, position(i + j), result(i + j, terms[j]));
    }
  }
}
