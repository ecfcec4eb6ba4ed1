// A finished strip's way out: to the result, or if its tile is split, to a slot of partial results.
#pragma once

#include "kernels/attention/softmax.cuh"
#include "kernels/fragment/slab.cuh"

TL_DEVICE float* partial_row(const tl_attention_params& p, int slot, int row) {
  return p.partials + (int64_t(slot) * p.partial_rows + row) * p.partial_pitch;
}

// `rows` are the lane's two, or null where there is none.
template <int N>
TL_DEVICE void store_floats(const Accumulators<1, N>& sums, float* const (&rows)[2], int width) {
  const int first = lane_id() % 4 * 2;
#pragma unroll
  for (int i = 0; i < N / 2; i += 2) {
    float* row = rows[half_of(i)];
    if (row && first + column_of(i) < width)
      *reinterpret_cast<float2*>(row + first + column_of(i)) = {sums.x[0][i], sums.x[0][i + 1]};
  }
}

// Through a slab, so that eight lanes store 128 bytes of a row.
template <int Dtype, int N>
TL_DEVICE void store_rounded(const Strip& strip, const Accumulators<1, N>& sums, const tl_matrix& m, int width,
                             uint32_t slab) {
  const uint32_t lane = lane_id();
  char* units[4];
#pragma unroll
  for (int i = 0; i < 4; i++) {
    const OwnRow own = strip.row(lane / 8 + 4 * i);
    units[i] =
        own.has_room ? static_cast<char*>(m.data) + 2 * own.offset_in(m, strip.task) + lane % 8 * kUnitBytes : nullptr;
  }
#pragma unroll
  for (int first = 0; first < N; first += 64) {
    __syncwarp();
    first + 64 <= N ? write_slab<Dtype>(slab, &sums.x[0][first / 2], lane)
                    : write_slab<Dtype, N % 64>(slab, &sums.x[0][first / 2], lane);
    __syncwarp();
#pragma unroll
    for (int i = 0; i < 4; i++) {
      if (N > 128) __syncwarp();  // there are registers for only one unit at a time
      const uint4 unit = load_shared_128(swizzled(slab, lane / 8 + 4 * i, lane % 8 * kUnitBytes));
      if (units[i] && first + lane % 8 * 8 < width) store_unit(units[i] + 2 * first, unit);
    }
  }
}

// `Dtypes` has a bit for each dtype that the result can have.
template <uint32_t Dtypes, int N>
TL_DEVICE void store_sums(const Strip& strip, const Accumulators<1, N>& sums, int which, uint32_t slab) {
  const tl_attention_params& p = strip.p;
  const tl_matrix& m = p.results[which];
  if (!m.data) return;
  const bool is_part = __any_sync(kAllLanes, strip.task.parts > 1);
  if (is_part || selected(Dtypes, TL_F32)) {
    float* rows[2];
#pragma unroll
    for (int half = 0; half < 2; half++) {
      const OwnRow own = strip.lane_row(half);
      rows[half] =
          !own.has_room ? nullptr
          : is_part ? partial_row(p, strip.task.slot, strip.top + lane_id() / 4 + 8 * half) + which * p.partial_second
                    : static_cast<float*>(m.data) + own.offset_in(m, strip.task);
    }
    store_floats(sums, rows, p.widths[which]);
  } else if (selected(Dtypes, TL_BF16) && (!selected(Dtypes, TL_F16) || p.dtype == TL_BF16)) {
    store_rounded<TL_BF16>(strip, sums, m, p.widths[which], slab);
  } else {
    store_rounded<TL_F16>(strip, sums, m, p.widths[which], slab);
  }
}

// Stores the lse, and gives the factors that make the sums into out. A part is finished as if it were the whole, but
// without the sink, which must be counted once.
TL_DEVICE void finish_softmax(const Strip& strip, const RunningSoftmax& softmax, float (&factors)[2]) {
  const tl_attention_params& p = strip.p;
  const bool is_part = strip.task.parts > 1;
#pragma unroll
  for (int half = 0; half < 2; half++) {
    const OwnRow own = strip.lane_row(half);
    const float sink = sink_of(p.sinks, own.has_room ? own.head : 0);
    const Normalizer row(softmax.top[half], softmax.total(half), is_part ? -kInfinity : sink);
    float* lse = is_part ? partial_row(p, strip.task.slot, strip.top + lane_id() / 4 + 8 * half)
                         : p.lse + own.number(p.schedule.sequences, strip.task);
    if (own.has_room && lane_id() % 4 == 0) *lse = row.lse;
    factors[half] = row.factor;
  }
  __syncwarp();  // or ptxas takes the main loop for divergent, and keeps none of its state in uniform registers
}

template <uint32_t Dtypes, int N>
TL_DEVICE void store_out(const Strip& strip, Accumulators<1, N>& sums, const float (&factors)[2], uint32_t slab) {
  scale_rows(sums, factors);
  store_sums<Dtypes>(strip, sums, 1, slab);
}

// dq and dk are still to be scaled.
template <uint32_t Dtypes, int N>
TL_DEVICE void store_gradient(const Strip& strip, Accumulators<1, N>& sums, int which, uint32_t slab) {
  if (which == 0) scale_rows(sums, {strip.p.scale, strip.p.scale});
  store_sums<Dtypes>(strip, sums, which, slab);
}
