#include "kernels/attention/hopper/forward.cuh"

#define KERNEL(...) TL_HOPPER_ATTENTION(TL_F16, __VA_ARGS__)
TL_HOPPER_FORWARD_TABLE(KERNEL)
