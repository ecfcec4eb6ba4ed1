// What the table of dtypes in core/tensor.h says of each.
#pragma once

#include "core/types.h"

typedef struct {
  const char* name;
  int32_t bytes, digits;  // an integer has no digits
} tl_dtype_facts;

// By dtype, with TL_EXPECTED last.
extern const tl_dtype_facts tl_dtypes[TL_EXPECTED + 1];

#ifndef TL_FFI
static inline bool tl_is_float(tl_dtype dtype) { return tl_dtypes[dtype].digits > 0; }
static inline bool tl_is_wide_float(tl_dtype dtype) { return tl_is_float(dtype) && !tl_is_fp8(dtype); }

// Of a product or a chain whose operands have this dtype.
static inline tl_dtype tl_usual_result(tl_dtype dtype) { return tl_is_fp8(dtype) ? TL_BF16 : dtype; }

// As tl_pick, among all dtypes or only the floats of 16 bits or more.
int tl_pick_dtype(const char* op, const char* option, const char* given, bool floats, int* dtype);
#endif
