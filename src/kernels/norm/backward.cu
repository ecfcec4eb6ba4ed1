// The gradients of RMSNorm and LayerNorm, in one pass over dy and x. A thread keeps the same columns while it walks
// down the rows, so its part of dweight and dbias stays in registers, and its weights in shared memory. The next rows
// load into a ring of stages meanwhile. A second kernel adds up the blocks' sums in a fixed order.
#include "kernels/norm/columns.cuh"
#include "kernels/norm/kernels.cuh"
#include "kernels/norm/moments.cuh"
#include "kernels/norm/pace.cuh"
#include "kernels/rows/mixed.cuh"

// With n = (x - mean) scale and g = dy weight: dx = scale (g - shift - n slope).
struct Fit {
  float mean, scale, shift, slope;
};

// What LayerNorm sums over a row, with d the distance of x from the mean as far as that is known.
struct alignas(16) CentredSums {
  Sums distances, gradients;  // of d and d d; of g and g d

  TL_DEVICE void operator+=(CentredSums other) { distances += other.distances, gradients += other.gradients; }
  TL_DEVICE CentredSums of_lane(int other) const { return {distances.of_lane(other), gradients.of_lane(other)}; }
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

  // Adds up terms(g, x - mean) over the row.
  template <class Terms>
  TL_DEVICE auto sums(SliceTeam& team, int round, float mean, Terms terms) const {
    using All = decltype(terms(Vector(), Vector()));
    return team.settle(round, columns, row, MergeAllSums(), All{}, [&] {
      All total = {};
      each(mean, [&](int, uint32_t bits, const Vector&, Vector g, Vector distance) {
        const auto clip = [&](const Vector& v) {
          return make_floats<kLength>([&](int e) { return bits >> e & 1 ? v.at[e] : 0; });
        };
        if (bits != columns.kWhole) g = clip(g), distance = clip(distance);
        total += terms(g, distance);
      });
      return total;
    });
  }
};

// Both are false if this launch goes no further than the sums.
template <class Row>
TL_DEVICE bool fit_row(const tl_norm_backward_params& params, const Row& stage, SliceTeam& team, Fit& fit) {
  const Sums sums = stage.sums(team, TL_NORM_SPREAD_ROUND, 0, [](const auto& g, const auto& x) {
    return Sums{dot(x, x), dot(g, x)};
  });
  const float scale = rsqrtf(sums.first * params.share + params.eps);
  fit = {0, scale, 0, sums.second * params.share * scale};
  return !team.stops_at(TL_NORM_SPREAD_ROUND);
}

template <class Row>
TL_DEVICE bool fit_centred_row(const tl_norm_backward_params& params, const Row& stage, SliceTeam& team, Fit& fit) {
  Moments moments;
  float shift = 0, covariance = 0;
#pragma unroll 1
  for (int round = TL_NORM_MEAN_ROUND; round < TL_NORM_ROUNDS; round++) {
    const CentredSums sums = stage.sums(team, round, moments.mean, [](const auto& g, const auto& d) {
      return CentredSums{{d.sum(), dot(d, d)}, {g.sum(), dot(g, d)}};
    });
    if (team.stops_at(round)) return false;
    if (!moments.is_exact) {
      shift = sums.gradients.first * params.share;
      covariance = fmaf(-shift, sums.distances.first, sums.gradients.second) * params.share;
    }
    moments.refine(sums.distances, params.share);
    if (!params.cut.partials && !team.any_in_step(!moments.is_exact)) break;
  }
  const float scale = rsqrtf(moments.variance + params.eps);
  fit = {moments.mean, scale, shift, covariance * scale};
  return true;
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
};

// Adds up the sums of the block's threads that have the same columns, and stores them as the block's rows of `to`.
// `own` lies in this thread's stages, which it no longer needs.
template <int Length>
TL_DEVICE void store_sums(const tl_norm_backward_params& params, const Columns<Length>& columns,
                          const Floats<Length>* sums, Held<TL_F32, Length> own, const tl_row_operand& to) {
  if (!to.data) return;
#pragma unroll
  for (int c = 0; c < TL_NORM_OWN_COLUMNS; c += 4) {
    own.run(c) = Packed<TL_F32>::from(make_floats<4>([&](int e) { return sums[c / Length].at[c % Length + e]; }));
  }
  __syncthreads();
  if (threadIdx.x >= params.column_threads) return;
  const int64_t row =
      (int64_t(blockIdx.x / params.cut.parts) * params.column_threads + threadIdx.x) >> columns.lane_shift;
  const int apart = params.column_threads / 32 * params.cut.planes * own.kPlaneSlots;
#pragma unroll 1
  for (int i = 0; i < columns.kVectors; i++) {
    Floats<Length> total = {};
    Held<TL_F32, Length> other = own;
#pragma unroll 1
    for (int thread = 0; thread < blockDim.x; thread += params.column_threads, other.slots += apart) {
      const Floats<Length> added = other.floats(i);
      total = make_floats<Length>([&](int e) { return total.at[e] + added.at[e]; });
    }
    columns.write(columns.template first<TL_F32>(to, row), i, columns.bits_of(columns.inside, i), total);
  }
}

template <int Length>
TL_DEVICE void hold_weights(const Columns<Length>& columns, const tl_row_operand& weight, Held<TL_F32, Length> to) {
#pragma unroll 2
  for (int run = 0; run < TL_NORM_OWN_COLUMNS; run += 4) {
    const int64_t first = columns.origin + columns.position(run / Length) + run % Length;
    const Floats<4> w = make_floats<4>([&](int e) {
      const bool given = weight.data && columns.inside >> (run + e) & 1;
      return given ? read_element(weight.data, weight.dtype, (first + e) * weight.column_stride) : 1;
    });
    to.run(run) = Packed<TL_F32>::from(w);
  }
}

// A thread's places in shared memory. The weights of the first `column_threads` come first, and then each warp's
// stages.
template <int Length>
struct Places {
  static constexpr int kPlaneSlots = Held<TL_F32, Length>::kPlaneSlots;
  static constexpr int kWeightSlots = TL_NORM_OWN_COLUMNS * sizeof(float) / kUnitBytes;  // of a thread
  Held<TL_F32, Length> weight;
  uint4* stages;

  TL_DEVICE explicit Places(const tl_norm_backward_params& params) {
    extern __shared__ __align__(128) uint4 slots[];
    const int lane = threadIdx.x % 32, warp_slots = params.cut.planes * kPlaneSlots;
    weight = {slots + ((threadIdx.x & (params.column_threads - 1)) - lane) * kWeightSlots + lane};
    stages = slots + params.column_threads * kWeightSlots + threadIdx.x / 32 * warp_slots + lane;
  }
};

// All of a block's teams take as many steps as its first.
TL_DEVICE int count_steps(const tl_norm_backward_params& params) {
  const int64_t first_row = int64_t(blockIdx.x / params.cut.parts) * (blockDim.x >> params.cut.lane_shift);
  return (params.problem.rows.count - first_row + params.teams - 1) / params.teams;
}

template <int Dtype, int XDtype, bool Centred>
TL_DEVICE void differentiate(const tl_norm_backward_params& params) {
  constexpr int kLength = kVectorLength<Dtype>;
  const tl_norm_problem& problem = params.problem;
  const Columns<kLength> columns(problem, params.cut);
  const Places<kLength> places(params);
  const auto stage_for = [&](int64_t row, int place) {
    uint4* const slots = places.stages + place * params.stage_planes * places.kPlaneSlots;
    return Stage<Dtype, XDtype>{problem, columns, places.weight, {slots}, row};
  };
  const int steps = count_steps(params), ahead = params.stages - 1;
  SliceTeam team(params.cut);
  ColumnSums<kLength> sums;
  int64_t row = columns.index;
  Pacer pacer(params.pace);
  wait_for_previous_kernel();

#pragma unroll 1
  for (int step = 0; step < ahead; step++)
    stage_for(columns.index + int64_t(step) * params.teams, step).start(), copy_async_commit();
  if (threadIdx.x < params.column_threads) hold_weights(columns, problem.weight, places.weight);
  __syncthreads();
#pragma unroll 1
  for (int step = 0, place = ahead; step < steps; step++, row += params.teams) {
    stage_for(row + int64_t(ahead) * params.teams, place).start(), copy_async_commit();
    pacer.start_step(step);
    if (params.pace.started && columns.lane_shift <= 5) __syncthreads();  // rows within a warp have no other barrier
    place = place == ahead ? 0 : place + 1;
    with_constant<1, TL_NORM_MOST_STAGES>(ahead, [](auto pending) { copy_async_wait<decltype(pending)::value>(); });
    const auto stage = stage_for(row, place);
    Fit fit;
    if (Centred ? fit_centred_row(params, stage, team, fit) : fit_row(params, stage, team, fit)) sums.add(stage, fit);
  }

  team.start_leaving();
  const Held<TL_F32, kLength> spare = {places.stages};
  store_sums(params, columns, sums.dweight, spare, problem.dweight);
  if (Centred) store_sums(params, columns, sums.dbias, {spare.end()}, problem.dbias);
  team.leave();
}

#define TL_NORM_KERNEL(name, ...) \
  TL_ROW_KERNEL(1) name(const __grid_constant__ tl_norm_backward_params params) { differentiate<__VA_ARGS__>(params); }

TL_NORM_KERNELS(TL_NORM_KERNEL, _backward)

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
