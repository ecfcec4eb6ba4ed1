// Attention's small kernels, which go before and after the main ones.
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

// ---- Merging the parts of split tiles, first to last. A warp takes a row.

// Of out, a part's weight is its share of the softmax's denominator. Gradients just add up.
struct Parts {
  const float* first;
  int64_t apart;
  int count;
  bool weighed;
  float top;

  TL_DEVICE float exponent(int part) const { return first[part * apart] * kLog2E; }
  TL_DEVICE float weight(int part) const { return weighed ? fast_exp2(exponent(part) - top) : 1.f; }

  TL_DEVICE Normalizer weigh(float sink) {
    float most = kNoTop, sum = 0;
    for (int part = lane_id(); part < count; part += 32) most = fmaxf(most, exponent(part));
    weighed = true, top = lanes_max(most);
    for (int part = lane_id(); part < count; part += 32) sum += weight(part);
    return {top, lanes_sum(sum), sink};
  }

  // So that the sums' way from L2 overlaps that of the weights.
  TL_DEVICE void prefetch(int col) const {
    for (int part = 0; part < count; part++) prefetch_l1(first + part * apart + col);
  }

  TL_DEVICE float4 sum_at(int col) const {
    float4 sum = {};
#pragma unroll 8
    for (int part = 0; part < count; part++) {
      const float4 x = *reinterpret_cast<const float4*>(first + part * apart + col);
      const float w = weight(part);
      sum = {fmaf(w, x.x, sum.x), fmaf(w, x.y, sum.y), fmaf(w, x.z, sum.z), fmaf(w, x.w, sum.w)};
    }
    return sum;
  }
};

static TL_DEVICE void store_four(const tl_matrix& m, int64_t offset, float4 x) {
  if (m.dtype == TL_F32) {
    *reinterpret_cast<float4*>(static_cast<float*>(m.data) + offset) = x;
  } else {
    const uint2 bits = m.dtype == TL_BF16 ? uint2{pack<TL_BF16>(x.x, x.y), pack<TL_BF16>(x.z, x.w)}
                                          : uint2{pack<TL_F16>(x.x, x.y), pack<TL_F16>(x.z, x.w)};
    *reinterpret_cast<uint2*>(static_cast<uint16_t*>(m.data) + offset) = bits;
  }
}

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
  Parts parts = {partial_row(p, task.slot, row), int64_t{p.partial_rows} * p.partial_pitch, task.parts};
  float factor = 1;
  if (p.sums == TL_SUMS_OUT) {
    if (4 * lane_id() < p.widths[1]) parts.prefetch(p.partial_second + 4 * lane_id());
    const Normalizer whole = parts.weigh(sink_of(p.sinks, own.head));
    if (lane_id() == 0) p.lse[own.number(p.schedule.sequences, task)] = whole.lse;
    factor = whole.factor;
  }
  for (int which = 0; which < 2; which++) {
    const tl_matrix& m = p.results[which];
    for (int col = 4 * lane_id(); m.data && col < p.widths[which]; col += 4 * 32) {
      const float4 x = parts.sum_at(which * p.partial_second + col);
      store_four(m, own.offset_in(m, task) + col, {factor * x.x, factor * x.y, factor * x.z, factor * x.w});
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
