// Attention's reference on the GPU: a thread block a team.
#include "reference/attention.h"

extern "C" __global__ void __launch_bounds__(TL_TEAM_CHUNK, 2)
    attention_f64(const __grid_constant__ tl_attention_problem problem) {
  extern __shared__ tl_team_memory memory[];
  tl_attention_team(&problem, blockIdx.x, memory, threadIdx.x, TL_TEAM_CHUNK);
}
