// A math warp's end of the ring of stages.
#pragma once

#include "kernels/fragment/accumulators.cuh"
#include "kernels/gemm/hopper/control.cuh"
#include "kernels/pipeline/turn.cuh"
#include "kernels/ptx/tma.cuh"
#include "kernels/ptx/wgmma.cuh"

// What a warp needs to go round the ring. All but the releaser fits in uniform registers, from which wgmma takes its
// descriptors, so that a stage costs few instructions even where its wgmmas are short.
struct StageReader {
  uint64_t a, b;  // the descriptors of its operands in the first slot
  RingPlace place;
  ClusterReleaser release;

  TL_DEVICE StageReader(const tl_hopper_params& p, RingPlace at, int first_row)
      : a(wgmma_descriptor(in_uniform_register(past_control(first_row * kLineBytes)))),
        b(wgmma_descriptor(in_uniform_register(past_control(p.b_at)))),
        place{in_uniform_register(at.slot), in_uniform_register(at.parity)},
        release(control().stages.releaser(p.sharers)) {}
};
