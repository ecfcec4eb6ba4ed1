// The step that runs a user's function. Only kernels that are compiled for a chain with a map have it.
#pragma once

#include "kernels/chain/selection.cuh"
#include "kernels/fragment/transfer.cuh"

// Calls f(i, dtype, slab) for each argument that is a tensor. Each has a slab of its own.
template <class M, int I = 0, class F>
TL_DEVICE void each_tensor(uint32_t slab, F f) {
  if constexpr (I < M::kArguments) {
    constexpr int kDtype = M::kDtypes[I];
    if constexpr (kDtype >= 0) f(I, Constant<kDtype>(), slab);
    each_tensor<M, I + 1>(slab + (kDtype >= 0 ? TL_SLAB_BYTES : 0), f);
  }
}

// 32 columns, whose tensor arguments are in the slabs.
template <class M>
TL_DEVICE void map_run(float* x, float* left, float* right, uint32_t slabs) {
  const uint32_t lane = lane_id();
#pragma unroll
  for (int i = 0; i < 8; i++, x += 2) {
    each_tensor<M>(slabs, [&](int argument, auto type, uint32_t slab) {
      const float2 pair = read_pair<type.value>(slab, lane / 4 + i % 2 * 8, i / 2 * 8 + lane % 4 * 2);
      left[argument] = pair.x, right[argument] = pair.y;
    });
    x[0] = M::at(x[0], left).value, x[1] = M::at(x[1], right).value;
  }
}

template <class M, class Acc, class Placement>
TL_DEVICE void apply_map(Acc& acc, const Patch<Placement>& patch, const tl_instruction* arguments) {
  float left[M::kArguments + 1], right[M::kArguments + 1];
#pragma unroll
  for (int i = 0; i < M::kArguments; i++) left[i] = right[i] = float(arguments[i].a);
  if constexpr (!M::kHasTensors) {
    acc.each_pair([&](float& a, float& b) { a = M::at(a, left).value, b = M::at(b, left).value; });
  } else {
#pragma unroll 1
    for (int run = 0; run < slab_count<Acc>(TL_F32); run++) {
      const Region region = slab_region<Acc>(patch, TL_F32, run);
      each_tensor<M>(patch.slabs, [&](int i, auto type, uint32_t slab) {
        fetch<Placement>({patch, arguments[i].operand, region, slab, type.value});
      });
      copy_async_wait<0>();
      __syncwarp();
      float x[kRunValues];
      take_run(acc, run, x);
      map_run<M>(x, left, right, patch.slabs);
      put_run(acc, run, x);
      __syncwarp();
    }
  }
}
