// The usual chains in bf16, without the interpreter: a bias, an activation, a row of factors, a clamp, and the store. A
// rolled loop takes 64 columns at a time, in the registers of the first 64. Unrolled, its code would not stay in the
// instruction cache from one tile to the next. A branch costs a lone warp 40 cycles, so each activation has its own.
#pragma once

#include "kernels/chain/chain.cuh"
#include "kernels/gemm/hopper/steps.cuh"

// A lane's biases for 64 columns. -0 stands for none.
struct ColumnBiases {
  uint32_t staged;
  bool exist;
  float4 of[4];

  TL_DEVICE ColumnBiases(const tl_ending& e, uint32_t staged) : staged(staged), exist(e.has_bias) { load(0); }

  TL_DEVICE void load(int col) {
    const uint32_t lane = lane_id();
#pragma unroll
    for (int j = 0; j < 4; j++) of[j] = {-0.f, -0.f, -0.f, -0.f};
#pragma unroll
    for (int j = 0; j < 4 && exist; j++) of[j] = staged_columns(staged + col * sizeof(float), j, lane);
  }

  TL_DEVICE float at(int, int i) const { return of_value(of[i / 8], i); }
};

// A turned result has them for its rows.
template <int Strips>
struct RowBiases {
  float of[Strips][2];

  TL_DEVICE RowBiases(const tl_ending& e, uint32_t staged, int first_row) {
    const uint32_t first = staged_column(staged, lane_id() / 4) + first_row * sizeof(float);
#pragma unroll
    for (int i = 0; i < 2 * Strips; i++) {
      const uint32_t address = first + staged_column(0, i / 2 * 64 + i % 2 * 8);
      of[i / 2][i % 2] = e.has_bias ? __uint_as_float(load_shared_32(address)) : -0.f;
    }
  }

  TL_DEVICE void load(int) {}
  TL_DEVICE float at(int strip, int i) const { return of[strip][i / 2 % 2]; }
};

// Adding the biases moves the 64 columns from `col` on to the front. It is volatile so as not to become selects.
template <class Acc, class Biases>
TL_DEVICE void bring_forward(Acc& acc, int col, float scale, const Biases& biases) {
  with_constant<0, Acc::kCols / 64>(col / 64, [&](auto nth) {
#pragma unroll
    for (int i = 0; i < 32 * Acc::kStrips; i++) {
      float* x = &acc.x[i / 32][i % 32];
      asm volatile("fma.rn.f32 %0, %1, %2, %3;"
                   : "=f"(*x)
                   : "f"(x[32 * nth.value]), "f"(scale), "f"(biases.at(i / 32, i % 32)));
    }
  });
}

// A sum of products stays finite only if every factor is, which tests two values an instruction.
template <class Front>
TL_DEVICE bool may_hold_infinity(Front& front) {
  float sum = 0.f;
  front.each_pair([&](float left, float right) { sum = fmaf(left, right, sum); });
  return __any_sync(kAllLanes, !isfinite(sum));
}

template <int Kind, class Front>
TL_DEVICE void activate_front(Front& front, const tl_ending& e) {
  if constexpr (Kind == TL_STEP_RELU) {
    front.each([&](float& x) { x = max_nan(x, e.floor); });
  } else if constexpr (Kind == TL_STEP_COARSE_GELU) {
    if (may_hold_infinity(front)) front.each([](float& x) { x = held_below(x); });
    front.each([](float& x) { x = coarse_gelu(x); });
  } else {
    scheduling_fence();
    apply_function<Kind>(front);
    if constexpr (Kind == TL_STEP_SWIGLU) close_ranks(front);
  }
}

// Rounding keeps order, so a clamp gives the same bits after it as before, and then takes two values at a time.
TL_DEVICE void write_slab_clamped(uint32_t slab, const float* x, uint32_t lane, const tl_ending& e) {
  const uint32_t low = pack<TL_BF16>(e.low, e.low), high = pack<TL_BF16>(e.high, e.high);
  const auto held = [=](uint32_t pair) { return clamp_pair<TL_BF16>(pair, low, high); };
#pragma unroll
  for (int i = 0; i < 4; i++) {
    const uint4 v = pack_fragments<TL_BF16>(x + 8 * i);
    store_matrices(matrix_row(slab, lane, i), {held(v.x), held(v.y), held(v.z), held(v.w)});
  }
}

// Each strip's 64 columns go to a slab of its own. A gate's 32 fill the left or the right half.
template <int Kind, bool Turned, class Acc>
TL_DEVICE void write_fronts(const tl_ending& e, Acc& acc, uint32_t slabs, int col, uint32_t factors) {
  const uint32_t lane = lane_id();
  const auto each_strip = [&](auto f) {
#pragma unroll
    for (int strip = 0; strip < Acc::kStrips; strip++) f(acc.front(strip), slabs + strip * TL_SLAB_BYTES);
  };
  if constexpr (Kind == TL_STEP_SWIGLU) {
    each_strip([&](auto& front, uint32_t slab) {
#pragma unroll
      for (int i = 0; i < 2; i++) {
        store_matrices(matrix_row(slab, lane, col / 32 % 4 + i), pack_fragments<TL_BF16>(front.x[0] + 8 * i));
      }
    });
  } else if constexpr (Turned) {
    each_strip([&](auto& front, uint32_t slab) { write_slab_turned<TL_BF16>(slab, front.x[0], lane); });
  } else if (!e.has_more) {
    each_strip([&](auto& front, uint32_t slab) { write_slab<TL_BF16>(slab, front.x[0], lane); });
  } else {
    if (e.has_factors) {
      combine_columns<64>(acc, factors + col * sizeof(float), [&](float x, float v) { return fmaf(x, v, e.addend); });
    }
    each_strip([&](auto& front, uint32_t slab) { write_slab_clamped(slab, front.x[0], lane, e); });
  }
}

// `rows` are the tile's staged ones. A lone strip fills two slabs in turn.
template <int Kind, bool Turned, class Biases, class Acc>
TL_DEVICE void stream_columns(const tl_hopper_params& p, Acc& acc, const Outlet& outlet, Biases biases, uint32_t rows) {
  constexpr int kGates = Kind == TL_STEP_SWIGLU, kInTurn = Acc::kStrips == 1;
  const tl_ending& e = p.ending;
  const uint32_t width = outlet.cols << kGates, factors = rows + e.has_bias * p.row_bytes;
  uint32_t col = 0;
#pragma unroll 1
  do {
    bring_forward(acc, col, e.scale, biases);
#pragma unroll
    for (int strip = 0; strip < Acc::kStrips; strip++) activate_front<Kind>(acc.front(strip), e);
    const uint32_t slabs = outlet.slabs + (col >> kGates) / 64 % 2 * kInTurn * TL_SLAB_BYTES, next = col + 64;
    tma_store_wait<kInTurn>();
    __syncwarp();
    write_fronts<Kind, Turned>(e, acc, slabs, col, factors);
    biases.load(next < width ? next : 0);
    if (!kGates || col & 64 || next >= width) outlet.send<Acc::kStrips>(slabs, 0, col >> kGates & ~63u, Turned);
    col = next;
  } while (col < width);
}

template <class Acc>
TL_DEVICE void stream_result(const tl_hopper_params& p, Acc& acc, const ProductPatch& patch, RingPlace queued) {
  const tl_ending& e = p.ending;
  const uint32_t rows = staged_row(p, queued.slot, 0);
  const Outlet outlet(p, patch);
  wait_for_rows(p, queued);
  if (outlet.rows <= 0 || outlet.cols <= 0) return;
  const auto by_rows = [&](auto kind) {
    stream_columns<kind.value, false>(p, acc, outlet, ColumnBiases(e, rows), rows);
  };
  const auto stream = [&](auto kind) {
    if (e.which < 3 * TL_RESULT_COLUMNS) return by_rows(kind);
    stream_columns<kind.value, true>(p, acc, outlet, RowBiases<Acc::kStrips>(e, rows, patch.row), rows);
  };
  if (e.function == TL_STEP_COARSE_GELU) return stream(Constant<TL_STEP_COARSE_GELU>());
  if (e.function == TL_STEP_RELU) return stream(Constant<TL_STEP_RELU>());
  if (e.function == TL_STEP_SILU) return by_rows(Constant<TL_STEP_SILU>());
  by_rows(Constant<TL_STEP_SWIGLU>());
}
