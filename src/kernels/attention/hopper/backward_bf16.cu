#include "kernels/attention/hopper/backward.cuh"

#define KERNEL(...) TL_HOPPER_ATTENTION(TL_BF16, __VA_ARGS__)
TL_HOPPER_BACKWARD_TABLE(KERNEL)
