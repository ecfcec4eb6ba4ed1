// Attention's small kernels, which go before and after the main ones.
#include "kernels/attention/merge.cuh"
#include "kernels/attention/result.cuh"
#include "kernels/glue/thread.cuh"
#include "kernels/ptx/reduce.cuh"

#define TL_PASS extern "C" __global__ __launch_bounds__(TL_ROW_PASS_THREADS) void

// ---- From block_indices to masks. A thread takes an index.

static TL_DEVICE void mark_block(const tl_marking& p, int64_t list, int own_block, int other_block) {
  const tl_tile_masks& m = p.to;
  const int size = p.blocks.size;
  const tl_span own = tl_tiles_reached(own_block, size, m.own_rows, m.own_tiles);
  const tl_span other = tl_tiles_reached(other_block, size, m.other_rows, m.other_tiles);
  for (int i = own.start; i < own.start + own.size; i++) {
    for (int j = other.start; j < other.start + other.size; j++) {
      const uint64_t bits = tl_mask_of_bands(tl_bands_covered(own_block, size, i, m.own_rows),
                                             tl_bands_covered(other_block, size, j, m.other_rows));
      auto* mask = (unsigned long long*)m.masks + (list * m.own_tiles + i) * m.other_tiles + j;
      if (atomicOr(mask, bits) & bits) tl_raise_alarm(&p.alarm, &p.blocks.indices);
    }
  }
}

TL_PASS mark_blocks(const __grid_constant__ tl_marking p) {
  const tl_blocks& b = p.blocks;
  const int64_t row = thread_number() / b.length;
  wait_for_previous_kernel();
  if (row >= int64_t{b.batches} * b.heads * b.rows) return;
  const int queries = row % b.rows, keys = tl_position_within(&p.alarm, &b.indices, thread_number(), -1, b.cols - 1);
  if (keys >= 0) mark_block(p, row / b.rows, p.by_keys ? keys : queries, p.by_keys ? queries : keys);
}

// ---- Merging the parts of split tiles. A warp takes a row.

// The main kernel has waited for whatever wrote the positions, so the task is found while that one still runs. The next
// kernel may start as that one's blocks leave.
TL_PASS merge_parts(const __grid_constant__ tl_attention_params p) {
  const int blocks_a_tile = tl_ceil_div(p.partial_rows, TL_MERGED_ROWS),
            row = blockIdx.x % blocks_a_tile * TL_MERGED_ROWS + threadIdx.x / 32;
  tl_task task;
  admit_next_kernel();
  const bool is_first = tl_task_at(&p.schedule, blockIdx.x / blocks_a_tile * p.schedule.splits, &task) &&
                        task.part == 0 && task.parts > 1;
  await_previous_kernel();
  const OwnRow own(p.schedule, task, row);
  if (!is_first || !own.has_room) return;
  const float* first = partial_row(p, task.slot, row);
  const int64_t apart = int64_t{p.partial_rows} * p.partial_pitch;
  const bool is_out = p.sums == TL_SUMS_OUT;
  // Gradients just add up. A product that is not fused gives the heaviest part of out a weight of exactly 1.
  const auto weight_of = [=](const float* part) { return Weight{is_out ? __fmul_rn(*part, kLog2E) : 0.f, 1.f}; };
  for (int which = is_out; which < 2; which++) {
    const tl_matrix& m = p.results[which];
    const int width = m.data ? p.widths[which] : 0;
    for (int col = 4 * lane_id(); col < max(width, is_out); col += 4 * 32) {
      const Merged merged =
          merge_rows<8>(first, apart, task.parts, col < width ? which * p.partial_second + col : 0, weight_of);
      const Normalizer whole(merged.top, merged.total, is_out ? sink_of(p.sinks, own.head) : 0.f);
      if (is_out && col == 0) p.lse[own.number(p.schedule.sequences, task)] = whole.lse;
      if (col < width)
        store_four(m.data, m.dtype, own.offset_in(m, task) + col, merged.times(is_out ? whole.factor : 1.f));
    }
  }
}

// ---- What the gradient needs of each query

static TL_DEVICE int64_t count_queries(const tl_query_params& p) { return int64_t{p.batches} * p.heads * p.rows; }

static TL_DEVICE char* row_of(const tl_matrix& m, const tl_query_params& p, int64_t query) {
  const int64_t head = query / p.rows;
  return static_cast<char*>(m.data) +
         (head / p.heads * m.outer + head % p.heads * m.inner + query % p.rows * m.row << size_shift(m.dtype));
}

template <int Dtype>
static TL_DEVICE float product_of_units(uint4 a, uint4 b) {
  const auto of_words = [](uint32_t x, uint32_t y) {
    if constexpr (Dtype == TL_F32) {
      return __uint_as_float(x) * __uint_as_float(y);
    } else {
      return fmaf(unpack<Dtype>(x).x, unpack<Dtype>(y).x, unpack<Dtype>(x).y * unpack<Dtype>(y).y);
    }
  };
  return of_words(a.x, b.x) + of_words(a.y, b.y) + of_words(a.z, b.z) + of_words(a.w, b.w);
}

// A few lanes share a row: they take its whole units, and then any elements that are left.
template <int Dtype>
static TL_DEVICE float share_of_delta(const char* dout, const char* out, int width) {
  constexpr int kBytes = Dtype == TL_F32 ? 4 : 2;
  const int lane = threadIdx.x % TL_LANES_A_QUERY, units = width * kBytes / kUnitBytes,
            rest = units * kUnitBytes + lane * kBytes;
  float sum = 0;
#pragma unroll 2
  for (int unit = lane; unit < units; unit += TL_LANES_A_QUERY) {
    sum +=
        product_of_units<Dtype>(reinterpret_cast<const uint4*>(dout)[unit], reinterpret_cast<const uint4*>(out)[unit]);
  }
  return rest < width * kBytes ? fmaf(load_float(dout + rest, Dtype), load_float(out + rest, Dtype), sum) : sum;
}

TL_PASS find_deltas(const __grid_constant__ tl_query_params p) {
  const int64_t query = min(thread_number() / TL_LANES_A_QUERY, count_queries(p) - 1);
  const char *dout = row_of(p.dout, p, query), *out = row_of(p.out, p, query);
  float delta;
  wait_for_previous_kernel();
  const float lse = load_float(row_of(p.given_lse, p, query), p.given_lse.dtype);
  with_constant<TL_BF16, TL_F32 + 1>(p.out.dtype,
                                     [&](auto type) { delta = share_of_delta<type.value>(dout, out, p.width); });
  delta = lanes_sum(delta, TL_LANES_A_QUERY);
  if (thread_number() == query * TL_LANES_A_QUERY)
    p.delta[query] = delta, p.lse[query] = lse == -kInfinity ? kInfinity : lse * kLog2E;
  static_assert(TL_DQ_RUN == 4 * TL_LANES_A_QUERY, "a lane zeroes a unit of each plane");
  for (int plane = 0; plane < p.sums.cols / TL_DQ_RUN; plane++) {
    reinterpret_cast<float4*>(p.sums.data + plane * p.sums.plane +
                              query * TL_DQ_RUN)[threadIdx.x % TL_LANES_A_QUERY] = {};
  }
}

// A thread makes a unit.
TL_PASS round_dq(const __grid_constant__ tl_query_params p) {
  const int units = p.sums.cols / 8, col = threadIdx.x % units * 8;
  const int64_t query = blockIdx.x * int64_t{TL_ROW_PASS_THREADS / units} + threadIdx.x / units;
  wait_for_previous_kernel();
  if (query >= count_queries(p) || col >= p.dq_width) return;
  const float* sums =
      p.sums.data + col / TL_DQ_RUN * p.sums.plane + query * TL_DQ_RUN + tl_dq_column(query, col % TL_DQ_RUN);
  const float4 left = reinterpret_cast<const float4*>(sums)[0], right = reinterpret_cast<const float4*>(sums)[1];
  float x[] = {left.x, left.y, left.z, left.w, right.x, right.y, right.z, right.w};
  for (float& value : x) value *= p.scale;
  store_unit(row_of(p.dq, p, query) + 2 * col,
             p.dq.dtype == TL_BF16 ? pack_fragments<TL_BF16>(x) : pack_fragments<TL_F16>(x));
}

// A block takes a head.
TL_PASS sum_dsinks(const __grid_constant__ tl_query_params p) {
  wait_for_previous_kernel();
  const float sink = sink_of(p.sinks, blockIdx.x);
  float sum = 0;
  for (int64_t batch = 0; batch < p.batches && sink != -kInfinity; batch++) {
    const int64_t first = (batch * p.heads + blockIdx.x) * p.rows;
#pragma unroll 8
    for (int row = threadIdx.x; row < p.rows; row += TL_ROW_PASS_THREADS)
      sum -= fast_exp2(sink * kLog2E - p.lse[first + row]) * p.delta[first + row];
  }
  sum = block_sum(sum);
  if (threadIdx.x == 0) p.dsinks[blockIdx.x] = sum;
}
