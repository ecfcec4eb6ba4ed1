// The rotary embedding, on rows of whole aligned vectors. The tables of a row can be twice its size, so a thread turns
// the same columns of up to four heads by one load of them. All its loads come before its first store, so it may work
// in place.
#include "abi/rope.h"
#include "kernels/glue/thread.cuh"
#include "kernels/routing/watch.cuh"
#include "kernels/rows/vector.cuh"

// A vector's worth of angles.
template <int Length>
struct Turn {
  Floats<Length> cos, sin;

  template <int Dtype>
  static TL_DEVICE Turn load(const tl_rope_problem& problem, int64_t row, int unit) {
    const auto vector = [&](const tl_rope_table& table) {
      const char* start = static_cast<const char*>(table.data) + row * table.row_stride * element_bytes(Dtype);
      return reinterpret_cast<const Packed<Dtype, Length>*>(start)[unit];
    };
    const auto cos = vector(problem.cos), sin = vector(problem.sin);
    const Floats<Length> forward = sin.floats();
    return {cos.floats(), make_floats<Length>([&](int e) { return problem.inverse ? -forward.at[e] : forward.at[e]; })};
  }

  // The pairs are the like elements of the two vectors, or else neighbours.
  template <bool Interleaved, int Dtype>
  TL_DEVICE void apply(Packed<Dtype> (&vectors)[2]) const {
    Floats<Length> x[2] = {vectors[0].floats(), vectors[1].floats()};
#pragma unroll
    for (int e = 0; e < Length; e++) {
      float& a = Interleaved ? x[2 * e / Length].at[2 * e % Length] : x[0].at[e];
      float& b = Interleaved ? x[2 * e / Length].at[2 * e % Length + 1] : x[1].at[e];
      const float turned = fmaf(a, cos.at[e], -(b * sin.at[e]));
      b = fmaf(a, sin.at[e], b * cos.at[e]), a = turned;
    }
    vectors[0] = Packed<Dtype>::from(x[0]), vectors[1] = Packed<Dtype>::from(x[1]);
  }
};

// The tables are f32, or have x's dtype. The units after those that turn only copy.
template <int Dtype>
TL_DEVICE void rope(const tl_rope_params& params) {
  constexpr int kLength = kVectorLength<Dtype>;
  using Vector = Packed<Dtype>;
  const tl_rope_problem& problem = params.problem;
  const int64_t row = uint64_t(thread_number()) / params.units;
  const int unit = thread_number() - row * params.units, turning = problem.pairs / kLength;
  const bool turns = unit < turning, apart = turns && !problem.interleaved;
  const int first = apart ? unit : 2 * unit, second = first + (apart ? turning : 1);
  const bool has_second = second < problem.width / kLength;
  const tl_offsets at = tl_walk_offsets(&problem.rows, 0, row);
  const auto vectors_of = [&](int operand, int i) {
    char* const data = static_cast<char*>(problem.rows.operands[operand].data);
    return reinterpret_cast<Vector*>(data +
                                     (at.of[operand] + i * params.share_strides[operand]) * element_bytes(Dtype));
  };
  wait_for_previous_kernel();
  if (row >= problem.rows.count) return;

  Watch positions(problem.positions);
  Vector x[TL_ROPE_SHARE][2] = {};
#pragma unroll
  for (int i = 0; i < TL_ROPE_SHARE; i++) {
    if (i < params.share) x[i][0] = vectors_of(1, i)[first];
    if (i < params.share && has_second) x[i][1] = vectors_of(1, i)[second];
  }
  if (turns) {
    const int64_t place = problem.positions.indices.at ? positions.at(at.of[2]) : at.of[2];
    const auto turn = problem.cos.dtype == TL_F32 ? Turn<kLength>::template load<TL_F32>(problem, place, unit)
                                                  : Turn<kLength>::template load<Dtype>(problem, place, unit);
#pragma unroll
    for (auto& vectors : x)
      problem.interleaved ? turn.template apply<true>(vectors) : turn.template apply<false>(vectors);
  }
#pragma unroll
  for (int i = 0; i < TL_ROPE_SHARE; i++) {
    if (i < params.share) vectors_of(0, i)[first] = x[i][0];
    if (i < params.share && has_second) vectors_of(0, i)[second] = x[i][1];
  }
}

TL_GLUE_KERNEL rope_bf16(const __grid_constant__ tl_rope_params params) { rope<TL_BF16>(params); }
TL_GLUE_KERNEL rope_f16(const __grid_constant__ tl_rope_params params) { rope<TL_F16>(params); }
TL_GLUE_KERNEL rope_f32(const __grid_constant__ tl_rope_params params) { rope<TL_F32>(params); }
