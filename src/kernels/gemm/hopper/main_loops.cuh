// A warpgroup's way through the stages of one tile, for each kind of math.
#pragma once

#include "kernels/chain/selection.cuh"
#include "kernels/gemm/hopper/fp8_loops.cuh"
#include "kernels/gemm/hopper/stage_reader.cuh"

// Issues the wgmmas for A in one slot and B in another, or the same. They overwrite `acc` unless `adds`.
template <int Width, int Dtype, int Orders, class Acc>
TL_DEVICE void multiply_slots(const tl_hopper_params& p, Acc& acc, const StageReader& from, int of_a, int of_b,
                              int adds) {
  // A quarter of a slot's k is 16 lines of an MN-major tile, and 32 bytes along a K-major one.
  constexpr bool kAMnMajor = Orders / 2, kBMnMajor = Orders % 2;
  constexpr int kStrideA = kAMnMajor ? 128 : 2, kStrideB = kBMnMajor ? 128 : 2, kStrip = 64 * kLineBytes / 16;
  const uint32_t a = of_a * (p.stage_bytes >> 4), b = of_b * (p.stage_bytes >> 4);
#pragma unroll
  for (int k = 0; k < 4; k++) {
#pragma unroll
    for (int strip = 0; strip < Acc::kStrips; strip++) {
      const uint64_t left = moved_descriptor(from.a, a + strip * kStrip + k * kStrideA);
      const uint64_t right = moved_descriptor(from.b, b + k * kStrideB);
      if constexpr (Dtype == TL_E4M3) {
        wgmma_fp8<Width, Dtype, Dtype>(acc.x[strip], left, right, k > 0 ? 1 : adds);
      } else {
        wgmma<Width, Dtype, kAMnMajor, kBMnMajor>(acc.x[strip], left, right, k > 0 ? 1 : adds);
      }
    }
  }
}

// One stage's wgmmas are always in flight while the warp waits for the next stage.
template <int Width, int Dtype, int Orders, class Acc>
TL_DEVICE void main_loop(const tl_hopper_params& p, Acc& acc, StageReader& from, int stages, Turn<2> turn) {
  acc.each(claim_register);  // here and not before the choice of loop, or ptxas serializes the wgmmas
  int previous = 0, stage = 0;
#pragma unroll 1
  do {
    wait_to_multiply(from.place);
    if (p.gathers) async_proxy_fence();
    wgmma_fence();
    multiply_slots<Width, Dtype, Orders>(p, acc, from, from.place.slot, from.place.slot, stage);
    wgmma_commit();
    wgmma_wait<1>();
    from.release(previous, stage > 0);
    previous = from.place.slot;
    from.place.advance(p.stages);
  } while (++stage < stages);
  turn.pass();
  wgmma_wait<0>();
  from.release(previous);
}

// f32, from its planes: of their nine products, the six that reach f32's precision, the smallest first. Tensor cores
// truncate as they add, so they sum only one stage, and ordinary additions do the rest. The other warpgroup multiplies
// meanwhile.
template <int Width, int Orders, class Acc>
TL_DEVICE void planes_loop(const tl_hopper_params& p, Acc& total, StageReader& from, int stages, Turn<2> turn) {
  constexpr int kOfA[] = {2, 0, 1, 1, 0, 0}, kOfB[] = {0, 2, 1, 0, 1, 0};
  Accumulators<1, Width> part;
  total.each([](float& x) { x = 0.f; });
  part.each(claim_register);
#pragma unroll 1
  do {
    const int first = from.place.slot;
    const auto slot = [&](int plane) { return first + plane - (first + plane < p.stages ? 0 : p.stages); };
#pragma unroll
    for (int i = 0; i < TL_PLANES; i++, from.place.advance(p.stages)) wait_to_multiply(from.place);
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < 6; i++) multiply_slots<Width, TL_BF16, Orders>(p, part, from, slot(kOfA[i]), slot(kOfB[i]), i);
    wgmma_commit();
    wgmma_wait<0>();
    part.each(pin_register);
#pragma unroll
    for (int i = 0; i < TL_PLANES; i++) from.release(slot(i));
#pragma unroll
    for (int i = 0; i < Width / 2; i++) total.x[0][i] += part.x[0][i];
  } while ((stages -= TL_PLANES) > 0);
  turn.pass();
}

// A lane's values of an MN-major A of f32, for 8 of k. A line holds 32 rows at one k. Odd lanes read their later k
// first, which spreads the warp over all banks.
struct TurnedFragment {
  uint4 read;

  static TL_DEVICE uint32_t first_address(int first_row) {
    const uint32_t lane = lane_id(), row = first_row + warp_id() % 4 * 16 + lane / 4;
    return swizzled(past_control(row / 32 * 32 * kLineBytes), lane % 4 + lane % 2 * 4, row % 32 * sizeof(float));
  }

  TL_DEVICE void load(uint32_t first, int bytes_on) {
    constexpr uint32_t kEightRows = 8 * sizeof(float), kFourLines = 4 * (kLineBytes + kUnitBytes);
    const auto at = [=](uint32_t apart) { return load_shared_32((first ^ apart) + bytes_on); };
    read = {at(0), at(kEightRows), at(kFourLines), at(kFourLines ^ kEightRows)};
  }

  TL_DEVICE uint4 in_order(bool odd) const { return odd ? uint4{read.z, read.w, read.x, read.y} : read; }
};

// wgmma cannot transpose TF32, so an MN-major A goes through registers. A stage is read while the last is multiplied.
template <int Width, class Acc>
TL_DEVICE void turning_loop(const tl_hopper_params& p, Acc& acc, StageReader& from, int stages, int first_row,
                            Turn<2> turn) {
  const uint32_t first = TurnedFragment::first_address(first_row);
  const bool odd = lane_id() % 2;
  TurnedFragment fragments[4];
  const auto read_stage = [&] {
    wait_to_multiply(from.place);
#pragma unroll
    for (int k = 0; k < 4; k++) fragments[k].load(first + from.place.slot * p.stage_bytes, 8 * k * kLineBytes);
  };
  int stage = 0;
  acc.each(claim_register);
  read_stage();
#pragma unroll 1
  do {
    const int slot = from.place.slot;
    uint4 a[4];
#pragma unroll
    for (int k = 0; k < 4; k++) pin_registers(a[k] = fragments[k].in_order(odd));
    wgmma_fence();
#pragma unroll
    for (int k = 0; k < 4; k++) {
      wgmma_held_tf32<Width>(acc.x[0], a[k], moved_descriptor(from.b, slot * (p.stage_bytes >> 4) + 2 * k),
                             k > 0 ? 1 : stage);
    }
    wgmma_commit();
    from.place.advance(p.stages);
    if (++stage < stages) read_stage();
    wgmma_wait<0>();
    from.release(slot);
  } while (stage < stages);
  turn.pass();
}

// f32 and FP8 need room for a second set of accumulators, and an MN-major A in TF32 for two of its stages. Of
// FP8's mixes, which cost the build time, only one kernel has all.
template <class Acc>
TL_DEVICE constexpr bool has_loop(int math, int orders, int width) {
  if (math == TL_MATH_FP8_STEADY) return orders == 0 && Acc::kCols == 256;
  if (math == TL_MATH_FP8_FAST) return orders == 0 && Acc::kStrips * Acc::kCols <= 256;
  if (math == TL_MATH_FP8_BY_COLUMNS) return Acc::kStrips == 1 && Acc::kCols == 128;
  if (math == TL_MATH_FP8 && Acc::kCols == 64) return orders == 0 && width < 64;
  if (math == TL_MATH_FP8) return Acc::kStrips == 1 && (Acc::kCols == 128 || orders % 2 == 0);
  if (math == TL_MATH_TF32) return orders == 0 || (orders == 2 && Acc::kStrips == 1);
  return math != TL_MATH_F32 || Acc::kStrips * Acc::kCols == 128;
}

// FP8's scales that hold for all of K. They are applied after the choice of loop, or ptxas copies the accumulators.
template <class Acc>
using FinalScales = StageScales<Acc::kStrips, Acc::kCols, Acc::kCols == 256 ? 64 : Acc::kCols>;

// wgmma takes the width, the dtype and the operands' orders as constants, so the kernel holds a loop for each. A tile
// that is narrower than the accumulators leaves the last of them alone.
template <int Narrowest, class Acc>
TL_DEVICE void multiply(const tl_hopper_params& p, Acc& acc, const tl_tile& tile, RingPlace& place, int stages,
                        int first_row, Turn<2> turn) {
  StageReader from(p, place, first_row);
  timeline_span("wait for its turn");
  turn.take();
  jump_to_constant<0, 4 * TL_MATH_FP8_STEADY + 1>(p.form, [&](auto form) {
    constexpr int kForm = decltype(form)::value, kMath = kForm / 4, kOrders = kForm % 4;
    constexpr int kStep = tl_width_step(Acc::kStrips, Acc::kCols, kForm);
    constexpr int kWidths = selected(TL_FORMS, kForm) ? (Acc::kCols - Narrowest) / kStep + 1 : 1;
    jump_to_constant<0, kWidths>(p.narrower, [&](auto narrower) {
      constexpr int kWidth = Acc::kCols - narrower.value * kStep;
      if constexpr (!has_loop<Acc>(kMath, kOrders, kWidth) || !selected(TL_FORMS, kForm) ||
                    !selected(TL_TILE_WIDTHS, narrower.value)) {
        __builtin_unreachable();
      } else if constexpr (kMath >= TL_MATH_FP8_FAST) {
        FinalScales<Acc>{p, tile, first_row, 1};  // only to bring them into L1
        if constexpr (kMath == TL_MATH_FP8_FAST) main_loop<kWidth, TL_E4M3, 0>(p, acc, from, stages, turn);
        if constexpr (kMath == TL_MATH_FP8_STEADY) adding_loop<kWidth>(p, acc, from, stages, turn);
      } else if constexpr (kMath >= TL_MATH_FP8) {
        scaling_loop<kWidth, kOrders, kMath == TL_MATH_FP8_BY_COLUMNS>(p, acc, from, tile, stages, first_row, turn);
      } else if constexpr (kMath == TL_MATH_F32) {
        planes_loop<kWidth, kOrders>(p, acc, from, stages, turn);
      } else if constexpr (kMath == TL_MATH_TF32 && kOrders > 0) {
        turning_loop<kWidth>(p, acc, from, stages, first_row, turn);
      } else {
        main_loop<kWidth, kMath == TL_MATH_TF32 ? TL_F32 : kMath, kOrders>(p, acc, from, stages, turn);
      }
    });
  });
  acc.each(pin_register);
  place = from.place;
}

// For a warpgroup with nothing to multiply. It still frees the stages, which others in the cluster are filling too.
TL_DEVICE void sit_out(const tl_hopper_params& p, RingPlace& place, int stages, Turn<2> turn) {
  timeline_span("wait for the other rows");
  turn.take();
#pragma unroll 1
  for (int stage = 0; stage < stages; stage++, place.advance(p.stages)) {
    control().stages.wait_until_full(place);
    __syncwarp();
    control().stages.releaser(p.sharers)(place.slot);
  }
  turn.pass();
}
