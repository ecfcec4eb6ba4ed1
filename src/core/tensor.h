// Tensors, as every language and every kernel sees them. Whoever includes this has declared the fixed-width integers.
#pragma once

// X(constant, name, bytes, the bits of a float's significand or 0 for an integer)
#define TL_DTYPE_TABLE(X)  \
  X(TL_BF16, "bf16", 2, 8) \
  X(TL_F16, "f16", 2, 11)  \
  X(TL_F32, "f32", 4, 24)  \
  X(TL_F64, "f64", 8, 53)  \
  X(TL_I32, "i32", 4, 0)   \
  X(TL_I64, "i64", 8, 0)   \
  X(TL_E4M3, "e4m3", 1, 4) \
  X(TL_E5M2, "e5m2", 1, 3)

// TL_EXPECTED is the checker's own dtype, which no op takes.
#define TL_DTYPE_CONSTANT(constant, name, bytes, digits) constant,
typedef enum { TL_DTYPE_TABLE(TL_DTYPE_CONSTANT) TL_EXPECTED } tl_dtype;

typedef enum { TL_CPU, TL_GPU } tl_device;

enum { TL_MAX_RANK = 8 };

typedef struct tl_layout tl_layout;

// Describes memory that someone else owns. `data` points at the first element. Strides count elements, and none is
// negative.
typedef struct {
  void* data;
  tl_dtype dtype;
  tl_device device;
  int32_t rank;
  bool transposed;  // of a sparse tensor: it stands for the transpose of what its layout and values say
  int64_t shape[TL_MAX_RANK], strides[TL_MAX_RANK];
  tl_layout* layout;  // if not NULL the tensor is sparse, and the rest describes its values: (batch, nnz, block, block)
} tl_tensor;
