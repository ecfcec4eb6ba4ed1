#include "kernels/attention/decoding.cuh"

TL_DECODING_TABLE(TL_DECODING)
