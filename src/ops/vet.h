// The rules that every op holds its arguments to. Each message starts with the op's name.
#pragma once

#include "core/dtype.h"
#include "core/error.h"
#include "ops/call.h"

// At most 2^48 elements, leaving out any axis that is empty.
int tl_vet_size(const char* op, const tl_dims* dims);

// A description that makes sense, of a dense or a sparse tensor; of a dense one; of either, with a float dtype
// other than FP8.
int tl_vet_operand(const char* op, const char* name, const tl_tensor* t);
int tl_vet_dense(const char* op, const char* name, const tl_tensor* t);
int tl_vet_float(const char* op, const char* name, const tl_tensor* t);

// Its elements must not overlap each other.
int tl_vet_writable(const char* op, const char* name, const tl_tensor* t);

// It must be on the call's.
int tl_vet_device(const tl_call* call, const char* name, const tl_tensor* t);

int tl_vet_scale(const char* op, double scale);
int tl_vet_chain(const char* op, const tl_chain* chain);

// Reads the two options that say how a call is to run.
int tl_take_wishes(tl_call* call, const char* backend, const char* config);

static inline const char* tl_dtype_name(const tl_tensor* t) { return tl_dtypes[t->dtype].name; }
static inline const char* tl_device_name(tl_device device) { return device == TL_GPU ? "GPU" : "CPU"; }

// Of the shape as it is seen.
tl_text tl_shape_text(const tl_tensor* t);
