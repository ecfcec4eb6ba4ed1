// take and index_copy within a dtype, at the speed of memory. A thread finds its row once, and then has four chunks of
// 16 bytes in flight: four of one line for a copy, or one from each of four rows for a weighted sum. Chunks are aligned
// in the destination, and the source is shifted to match.
#include "kernels/glue/chunk.cuh"
#include "kernels/glue/thread.cuh"
#include "kernels/routing/watch.cuh"
#include "kernels/rows/mixed.cuh"
#include "reference/routing.h"

// Which listed row a thread works on, where its line lies in that row, and the number of its first chunk.
struct Task {
  int64_t row, first_chunk;
  tl_offsets at;

  TL_DEVICE Task(const tl_move_params& params, int chunks) {
    const uint64_t group = thread_number() >> params.lane_shift;
    const uint64_t line = params.pieces == 1 ? group : group / params.pieces;
    const int piece = group - line * params.pieces;
    row = params.lines_a_row == 1 ? line : line / params.lines_a_row;
    at = tl_walk_offsets(&params.problem.row, 1, line - row * params.lines_a_row);
    first_chunk = (int64_t(piece) * chunks << params.lane_shift) + (threadIdx.x & ((1 << params.lane_shift) - 1));
  }
};

// One aligned chunk of a line of the destination, and those that lie so many bytes after it.
struct Chunk {
  int64_t start;   // in bytes from the line's
  int begin, end;  // of the line, from here

  TL_DEVICE Chunk(const tl_move_params& params, const char* line, int size, int64_t number)
      : start(number * TL_COPY_CHUNK - (reinterpret_cast<uint64_t>(line) & (params.alignment - 1))),
        begin(max(-start, int64_t{0})),
        end(min(params.problem.row.shape[0] * size - start, int64_t{1} << 30)) {}

  TL_DEVICE int from(int later = 0) const { return chunk_from(begin - later); }
  TL_DEVICE int to(int later = 0) const { return chunk_to(end - later); }
};

// A thread spends half its life waiting for its position, so it takes many to keep memory busy. Where all chunks are
// `Whole` and aligned on both sides, more fit.
template <bool Whole>
TL_DEVICE void move(const tl_move_params& params) {
  const tl_move_problem& problem = params.problem;
  const int size = tl_dtype_size(problem.row.operands[0].dtype), apart = TL_COPY_CHUNK << params.lane_shift;
  Task task(params, TL_MOVE_AT_ONCE);
  wait_for_previous_kernel();
  if (task.row >= problem.listed.count || !tl_find_move(&problem, task.row, &task.at)) return;

  char* const line = static_cast<char*>(problem.row.operands[0].data) + task.at.of[0] * size;
  const Chunk chunk(params, line, size, task.first_chunk);
  const char* const from = static_cast<const char*>(problem.row.operands[1].data) + task.at.of[1] * size + chunk.start;
  const auto bytes = [&](int i) { return int2{chunk.from(i * apart), chunk.to(i * apart)}; };
  Straddle sources[TL_MOVE_AT_ONCE];
#pragma unroll
  for (int i = 0; i < TL_MOVE_AT_ONCE; i++) {
    if (!Whole) sources[i].load(from + i * apart, bytes(i).x, bytes(i).y);
    if (Whole && bytes(i).x < bytes(i).y) sources[i].low = __ldg(reinterpret_cast<const uint4*>(from + i * apart));
  }
  scheduling_fence();  // or what the stores need would be worked out early, and take registers
#pragma unroll
  for (int i = 0; i < TL_MOVE_AT_ONCE; i++) {
    char* const to = line + chunk.start + i * apart;
    if (!Whole) sources[i].shift = sources[0].shift;  // which frees a register
    if (bytes(i).x >= bytes(i).y) continue;
    Whole ? store_chunk(to, sources[i].low, 0, TL_COPY_CHUNK)
          : store_chunk(to, sources[i].shifted(), bytes(i).x, bytes(i).y);
  }
}

#define TL_MOVE_KERNEL(name, whole, blocks)                             \
  extern "C" __global__ void __launch_bounds__(TL_GLUE_THREADS, blocks) \
      name(const __grid_constant__ tl_move_params params) {             \
    move<whole>(params);                                                \
  }
TL_MOVE_KERNEL(move_rows, false, 4)
TL_MOVE_KERNEL(move_whole_chunks, true, 6)

// The weights are f32, or have the rows' dtype.
template <int Dtype>
TL_DEVICE void sum_rows(const tl_move_params& params) {
  constexpr int kLength = kVectorLength<Dtype>, kSize = TL_COPY_CHUNK / kLength;
  const tl_move_problem& problem = params.problem;
  const tl_walk_operand& weights = problem.listed.operands[2];
  const Task task(params, 1);
  const tl_offsets listed = tl_walk_offsets(&problem.listed, 0, task.row);
  char* const to = static_cast<char*>(problem.row.operands[0].data) + (task.at.of[0] + listed.of[1]) * kSize;
  const Chunk chunk(params, to, kSize, task.first_chunk);
  const char* const from = static_cast<const char*>(problem.row.operands[1].data) + task.at.of[1] * kSize + chunk.start;
  wait_for_previous_kernel();
  if (task.row >= problem.listed.count || chunk.from() >= chunk.to()) return;

  Watch positions(problem.positions);
  Floats<kLength> total = {};
#pragma unroll 1
  for (int first = 0; first < problem.terms; first += TL_MOVE_AT_ONCE) {
    const auto term = [&](int i) { return first + min(i, problem.terms - 1 - first); };
    int rows[TL_MOVE_AT_ONCE];
    Straddle sources[TL_MOVE_AT_ONCE];
#pragma unroll
    for (int i = 0; i < TL_MOVE_AT_ONCE; i++) rows[i] = positions.at(task.row * problem.terms + term(i));
    const auto weights_in = [&](int dtype) {
      return make_floats<TL_MOVE_AT_ONCE>(
          [&](int i) { return read_element(weights.data, dtype, listed.of[2] + term(i) * problem.weight_stride); });
    };
    const Floats<TL_MOVE_AT_ONCE> factors = weights.dtype == TL_F32 ? weights_in(TL_F32) : weights_in(Dtype);
#pragma unroll
    for (int i = 0; i < TL_MOVE_AT_ONCE; i++) {
      sources[i].load(from + rows[i] * problem.indexed_stride * kSize, chunk.from(), chunk.to());
    }
#pragma unroll
    for (int i = 0; i < TL_MOVE_AT_ONCE; i++) {
      const uint4 bits = sources[i].shifted();
      const Floats<kLength> x = Packed<Dtype>{{bits.x, bits.y, bits.z, bits.w}}.floats();
      if (i < problem.terms - first)
        total = make_floats<kLength>([&](int e) { return fmaf(factors.at[i], x.at[e], total.at[e]); });
    }
  }
  const Packed<Dtype> sum = Packed<Dtype>::from(total);
  store_chunk(to + chunk.start, {sum.words[0], sum.words[1], sum.words[2], sum.words[3]}, chunk.from(), chunk.to());
}

TL_GLUE_KERNEL sum_rows_bf16(const __grid_constant__ tl_move_params params) { sum_rows<TL_BF16>(params); }
TL_GLUE_KERNEL sum_rows_f16(const __grid_constant__ tl_move_params params) { sum_rows<TL_F16>(params); }
TL_GLUE_KERNEL sum_rows_f32(const __grid_constant__ tl_move_params params) { sum_rows<TL_F32>(params); }
