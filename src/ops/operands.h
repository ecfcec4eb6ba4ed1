// Binding a call's dense operands and results, for the ops that work on rows. Each message starts with the op's name.
#pragma once

#include "ops/request.h"
#include "ops/vet.h"

// A dense tensor of a float dtype, with at least so many axes.
int tl_vet_rows(const char* op, const char* name, const tl_tensor* t, int least_rank);

// A dense tensor on the call's device that has this shape, for the reason `why`.
int tl_vet_shaped(const tl_call* call, const char* name, const tl_tensor* t, const tl_dims* dims, const char* why);

// Makes such a tensor of a float dtype an input, counts its bytes, and gives its place. If it is NULL that is -1.
int tl_bind_float(tl_call* call, const char* name, const tl_tensor* t, const tl_dims* dims, const char* why,
                  int8_t* place);

// Adds a new tensor to the call's outputs and the request's results, and counts its bytes.
int tl_add_new_output(tl_request* r, tl_call* call, const tl_dims* dims, tl_dtype dtype);

// The same under the options `out` and `dtype`. A result that is a float by default must stay one.
int tl_add_output(tl_request* r, tl_call* call, const tl_dims* dims, tl_dtype by_default, const tl_tensor* out,
                  const char* dtype);

// The first output must lie apart from every input, or be one of the first `in_place` inputs, which `names` names.
int tl_refuse_overlap(const tl_call* call, int in_place, const char* names);
