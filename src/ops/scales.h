// The rules of FP8's scales, for the ops that make them and those that take them.
#pragma once

#include "ops/call.h"

// Reads the options of T.quantize, or of the chain's step.
int tl_read_quantizing(const char* op, const tl_quantize_options* o, tl_quantize_call* how);

// The shape of the scales of a tensor of this shape.
tl_dims tl_scale_dims(tl_dims dims, tl_per per);

// Holds scales to the tensor that they are for, and makes them an input of the call. Along `summed`, which is -1 or -2
// for a factor of a product and otherwise 0, a scale must cover 128 elements or all. They may be NULL.
int tl_bind_scales(tl_call* call, const char* name, const tl_tensor* scales, const tl_tensor* of, int summed,
                   tl_bound_scales* bound);
