// The gradients of RMSNorm and LayerNorm, in one pass over dy and x. A thread keeps the same columns while it walks
// down the rows, so its part of dweight and dbias stays in registers, and its weights in shared memory. The next rows
// load into a ring of stages meanwhile. A second kernel adds up the threads' sums in a fixed order.
#include "abi/norm.h"
#include "kernels/rows/mixed.cuh"
#include "kernels/rows/slice.cuh"
#include "kernels/rows/sums.cuh"

// With n = (x - mean) scale and g = dy weight: dx = scale (g - shift - n slope).
struct Fit {
  float mean, scale, shift, slope;
};

// A thread's vectors of one operand in shared memory. A warp's slots lie side by side and its planes end to end, so
// every offset is a constant. Eight elements of f32 take two planes.
template <int Dtype, int Length>
struct Held {
  static constexpr int kVectors = TL_NORM_OWN_COLUMNS / Length, kPlanes = sizeof(Packed<Dtype, Length>) / kUnitBytes;
  static constexpr int kPlaneSlots = kVectors * 32;
  uint4* slots;

  TL_DEVICE uint4* end() const { return slots + kPlanes * kPlaneSlots; }
  TL_DEVICE uint4& slot(int i, int plane) const { return slots[plane * kPlaneSlots + i * 32]; }

  TL_DEVICE Floats<Length> floats(int i) const {
    uint4 units[kPlanes];
#pragma unroll
    for (int plane = 0; plane < kPlanes; plane++) units[plane] = slot(i, plane);
    return reinterpret_cast<const Packed<Dtype, Length>&>(units).floats();
  }
};

// A thread's columns, which are the same in each of its rows.
template <int Length>
struct Columns : Slice<Length> {
  static constexpr int kVectors = TL_NORM_OWN_COLUMNS / Length;
  static constexpr uint32_t kWhole = (1 << Length) - 1;
  uint32_t inside = 0;  // a bit for each that the row has

  TL_DEVICE Columns(const tl_norm_problem& problem, const tl_row_cut& cut)
      : Slice<Length>(problem.rows, cut, problem.out, blockIdx.x) {
#pragma unroll 1
    for (int c = 0; c < TL_NORM_OWN_COLUMNS; c++)
      inside |= uint32_t(this->read.holds(this->position(c / Length) + c % Length)) << c;
  }

  static TL_DEVICE uint32_t bits_of(uint32_t bits, int i) { return bits >> i * Length & kWhole; }
  TL_DEVICE uint32_t inside_row(int64_t row) const { return row < this->rows.count ? inside : 0; }

  // This thread's first vector of a row.
  template <int Dtype>
  TL_DEVICE Packed<Dtype, Length>* first(const tl_row_operand& operand, int64_t row) const {
    const int64_t element = row * operand.strides[0] + this->origin + this->position(0);
    return reinterpret_cast<Packed<Dtype, Length>*>(static_cast<char*>(operand.data) + element * element_bytes(Dtype));
  }

  // The halves of a wide vector share a sector, so they go through L1. A half outside the row may not be readable.
  template <int Dtype>
  TL_DEVICE void start_loading(const tl_row_operand& operand, int64_t row, Held<Dtype, Length> to) const {
    constexpr int kPlanes = Held<Dtype, Length>::kPlanes, kRun = Length / kPlanes;
    const uint4* from = reinterpret_cast<const uint4*>(first<Dtype>(operand, row));
    const uint32_t wanted = inside_row(row);
#pragma unroll
    for (int i = 0; i < kVectors; i++, from += kPlanes << this->lane_shift) {
#pragma unroll
      for (int plane = 0; plane < kPlanes; plane++) {
        if (!(bits_of(wanted, i) >> plane * kRun & (1 << kRun) - 1)) continue;
        copy_run<kUnitBytes, (kPlanes > 1)>(shared_address(&to.slot(i, plane)), from + plane);
      }
    }
  }

  // Writes vector i, of which the row has these bits.
  template <int Dtype>
  TL_DEVICE void write(Packed<Dtype, Length>* first, int i, uint32_t bits, const Floats<Length>& x) const {
    Packed<Dtype, Length>* const to = first + (i << this->lane_shift);
    const auto packed = Packed<Dtype, Length>::from(x);
    if (bits == kWhole) {
      *to = packed;
      return;
    }
#pragma unroll
    for (int e = 0; e < Length; e++) {
      if (!(bits >> e & 1)) continue;
      if constexpr (Dtype == TL_F32) {
        to->words[e] = packed.words[e];
      } else {
        reinterpret_cast<uint16_t*>(to)[e] = packed.words[e / 2] >> e % 2 * 16;
      }
    }
  }
};

// One row in shared memory.
template <int Dtype, int XDtype>
struct Stage {
  static constexpr int kLength = kVectorLength<Dtype>;
  using Vector = Floats<kLength>;
  const tl_norm_problem& problem;
  const Columns<kLength>& columns;
  const Held<TL_F32, kLength> weight;
  const Held<Dtype, kLength> dy;
  const int64_t row;

  TL_DEVICE Held<XDtype, kLength> x() const { return {dy.end()}; }

  template <class F>
  TL_DEVICE void with_residual(F f) const {
    if (!problem.residual.data) return;
    if (Dtype == TL_F32 || problem.residual.dtype == TL_F32) return f(Held<TL_F32, kLength>{x().end()});
    f(Held<Dtype, kLength>{x().end()});
  }

  TL_DEVICE void start() const {
    columns.start_loading(problem.dy, row, dy), columns.start_loading(problem.x, row, x());
    with_residual([&](auto residual) { columns.start_loading(problem.residual, row, residual); });
  }

  // Calls f(i, which of its elements the row has, dy, g, x - mean) for each vector.
  template <class F>
  TL_DEVICE void each(float mean, F f) const {
    const uint32_t inside = columns.inside_row(row);
#pragma unroll
    for (int i = 0; i < columns.kVectors; i++) {
      const uint32_t bits = columns.bits_of(inside, i);
      if (!bits) continue;
      const Vector gradient = dy.floats(i), w = weight.floats(i), given = x().floats(i);
      f(i, bits, gradient, make_floats<kLength>([&](int e) { return gradient.at[e] * w.at[e]; }),
        make_floats<kLength>([&](int e) { return given.at[e] - mean; }));
    }
  }

  // Adds up terms(g, x - mean).
  template <class Terms>
  TL_DEVICE Sums sums(float mean, Terms terms) const {
    Sums total = {};
    each(mean, [&](int, uint32_t bits, const Vector&, const Vector& g, const Vector& distance) {
      const auto clip = [&](const Vector& v) {
        return make_floats<kLength>([&](int e) { return bits >> e & 1 ? v.at[e] : 0; });
      };
      total += bits == columns.kWhole ? terms(g, distance) : terms(clip(g), clip(distance));
    });
    return total;
  }
};

// False if this launch goes no further than the sums.
template <bool Centred, class Row>
TL_DEVICE bool fit_row(const tl_norm_backward_params& params, const Row& stage, SliceTeam& team, Fit& fit) {
  const auto means = [&](int round, float mean, auto terms) {
    const Sums sums =
        team.settle(round, stage.columns, stage.row, MergeBothSums(), Sums{}, [&] { return stage.sums(mean, terms); });
    return Sums{sums.first * params.share, sums.second * params.share};
  };
  Sums centre = {};
  if constexpr (Centred) {
    centre = means(TL_NORM_MEAN_ROUND, 0, [](const auto& g, const auto& x) { return Sums{x.sum(), g.sum()}; });
    if (team.stops_at(TL_NORM_MEAN_ROUND)) return false;
  }
  const Sums spread = means(TL_NORM_SPREAD_ROUND, centre.first, [](const auto& g, const auto& distance) {
    return Sums{dot(distance, distance), dot(distance, g)};
  });
  const float scale = rsqrtf(spread.first + params.eps);
  fit = {centre.first, scale, centre.second, spread.second * scale};
  return !team.stops_at(TL_NORM_SPREAD_ROUND);
}

// A thread's part of dweight and dbias. Places outside the row gather rubbish, which is never stored.
template <int Length>
struct ColumnSums {
  using Vector = Floats<Length>;
  Vector dweight[Columns<Length>::kVectors] = {}, dbias[Columns<Length>::kVectors] = {};

  // Writes the row's dx too.
  template <int Dtype, int XDtype>
  TL_DEVICE void add(const Stage<Dtype, XDtype>& stage, const Fit& fit) {
    Packed<Dtype>* const out = stage.columns.template first<Dtype>(stage.problem.out, stage.row);
    stage.each(fit.mean, [&](int i, uint32_t bits, const Vector& dy, const Vector& g, const Vector& distance) {
      Vector dx = make_floats<Length>([&](int e) {
        const float normalised = distance.at[e] * fit.scale;
        dweight[i].at[e] += dy.at[e] * normalised, dbias[i].at[e] += dy.at[e];
        return (g.at[e] - fit.shift - normalised * fit.slope) * fit.scale;
      });
      stage.with_residual([&](auto residual) {
        const Vector added = residual.floats(i);
        dx = make_floats<Length>([&](int e) { return dx.at[e] + added.at[e]; });
      });
      stage.columns.write(out, i, bits, dx);
    });
  }

  static TL_DEVICE void store(const Columns<Length>& columns, const tl_row_operand& to, const Vector* sums) {
    if (!to.data) return;
    auto* const first = columns.template first<TL_F32>(to, columns.index);
#pragma unroll
    for (int i = 0; i < columns.kVectors; i++) columns.write(first, i, columns.bits_of(columns.inside, i), sums[i]);
  }
};

template <int Length>
TL_DEVICE void hold_weights(const Columns<Length>& columns, const tl_row_operand& weight, Held<TL_F32, Length> to) {
#pragma unroll 2
  for (int run = 0; run < TL_NORM_OWN_COLUMNS; run += 4) {
    const int64_t first = columns.origin + columns.position(run / Length) + run % Length;
    const Floats<4> w = make_floats<4>([&](int e) {
      const bool given = weight.data && columns.inside >> (run + e) & 1;
      return given ? read_element(weight.data, weight.dtype, (first + e) * weight.column_stride) : 1;
    });
    reinterpret_cast<Packed<TL_F32>&>(to.slot(run / Length, run % Length / 4)) = Packed<TL_F32>::from(w);
  }
}

// A warp's weights come first in shared memory, and then each of its stages.
template <int Dtype, int XDtype, bool Centred>
TL_DEVICE void differentiate(const tl_norm_backward_params& params) {
  constexpr int kLength = kVectorLength<Dtype>, kPlaneSlots = Held<Dtype, kLength>::kPlaneSlots;
  extern __shared__ __align__(128) uint4 slots[];
  const tl_norm_problem& problem = params.problem;
  const Columns<kLength> columns(problem, params.cut);
  const Held<TL_F32, kLength> weight = {slots + threadIdx.x / 32 * params.cut.planes * kPlaneSlots + threadIdx.x % 32};
  const auto stage_for = [&](int step, int place) {
    return Stage<Dtype, XDtype>{problem,
                                columns,
                                weight,
                                {weight.end() + place * params.stage_planes * kPlaneSlots},
                                columns.index + int64_t(step) * params.teams};
  };
  const int64_t first_row = columns.index - (threadIdx.x >> columns.lane_shift);  // of the block, which keeps in step
  const int steps = (problem.rows.count - first_row + params.teams - 1) / params.teams, ahead = params.stages - 1;
  SliceTeam team(params.cut);
  ColumnSums<kLength> sums;
  wait_for_previous_kernel();

#pragma unroll 1
  for (int step = 0; step < ahead; step++) stage_for(step, step).start(), copy_async_commit();
  hold_weights(columns, problem.weight, weight);
#pragma unroll 1
  for (int step = 0, place = ahead; step < steps; step++) {
    stage_for(step + ahead, place).start(), copy_async_commit();
    place = place == ahead ? 0 : place + 1;
    with_constant<1, TL_NORM_MOST_STAGES>(ahead, [](auto pending) { copy_async_wait<decltype(pending)::value>(); });
    const auto stage = stage_for(step, place);
    Fit fit;
    if (fit_row<Centred>(params, stage, team, fit)) sums.add(stage, fit);
  }

  team.start_leaving();
  sums.store(columns, problem.dweight, sums.dweight);
  if (Centred) sums.store(columns, problem.dbias, sums.dbias);
  team.leave();
}

#define TL_NORM_KERNEL(name, ...) \
  TL_ROW_KERNEL(1) name(const __grid_constant__ tl_norm_backward_params params) { differentiate<__VA_ARGS__>(params); }

#define TL_NORM_KERNELS(suffix, dtype, x_dtype)                    \
  TL_NORM_KERNEL(rmsnorm_backward_##suffix, dtype, x_dtype, false) \
  TL_NORM_KERNEL(layernorm_backward_##suffix, dtype, x_dtype, true)

TL_NORM_KERNELS(bf16, TL_BF16, TL_BF16)
TL_NORM_KERNELS(f16, TL_F16, TL_F16)
TL_NORM_KERNELS(f32, TL_F32, TL_F32)
TL_NORM_KERNELS(bf16_by_f32, TL_BF16, TL_F32)
TL_NORM_KERNELS(f16_by_f32, TL_F16, TL_F32)

TL_ROW_KERNEL(2) sum_columns(const __grid_constant__ tl_column_sums p) {
  __shared__ float totals[TL_ROW_THREADS];
  const int width = TL_ROW_THREADS >> p.depth_shift, matrix = blockIdx.x / p.blocks;
  const int64_t column = int64_t(blockIdx.x - matrix * p.blocks) * width + threadIdx.x % width;
  const int teams = column < p.columns ? p.teams : 0;
  wait_for_previous_kernel();
  float total = 0;
#pragma unroll 8
  for (int team = threadIdx.x / width; team < teams; team += 1 << p.depth_shift) {
    total += p.from[matrix][team * p.pitch + column];
  }
  for (int half = TL_ROW_THREADS / 2; half >= width; half /= 2) {
    if (threadIdx.x >= half && threadIdx.x < 2 * half) totals[threadIdx.x] = total;
    __syncthreads();
    if (threadIdx.x < half) total += totals[threadIdx.x + half];
  }
  if (threadIdx.x < width && column < p.columns) p.to[matrix][column] = total;
}
