// A program: a chain that has been bound to a call's tensors. Kernels and the reference both interpret it.
#pragma once

#include "abi/steps.h"
#include "core/types.h"

// A chain holds the user's steps, the arguments of their maps, and what an op adds: a load or a rounding,
// `accumulate`, and two stores.
enum { TL_MAX_USER_STEPS = 24, TL_MAX_ARGUMENTS = 8, TL_MAX_STEPS = TL_MAX_USER_STEPS + TL_MAX_ARGUMENTS + 4 };

// Matrices on two batch axes. Strides count elements, and are 0 where the matrix is broadcast.
typedef struct {
  void* data;
  int64_t outer, inner, row, col;
  tl_dtype dtype;
  bool aligned;  // the start, and every stride but one that is 1, are multiples of 16 bytes
  bool plain;    // set by the launcher: aligned rows, in no sparse result, and not stored with a mirror image
  bool blocked;  // the values of a sparse tensor: `inner` steps from block to block, `row` and `col` within one
} tl_matrix;

#define TL_STEP_CONSTANT(constant, name, cycles) constant,
typedef enum {
  TL_FUNCTION_TABLE(TL_STEP_CONSTANT)  // of TL_STEP_SWIGLU_OAI, a is the limit
  TL_STEP_COARSE_GELU,                 // GELU_TANH, for a product that stores only bf16
  TL_STEP_AFFINE,                      // x a + b
  TL_STEP_CLAMP,                       // to [a, b]
  TL_STEP_STAGED_MUL,  // the Hopper launcher's forms of the next two, for a row that waits in shared memory
  TL_STEP_STAGED_ADD,
  TL_STEP_MUL,       // x operand
  TL_STEP_ADD,       // x + a weight operand; the operand is not read if that factor is 0
  TL_STEP_STORE,     // to the operand
  TL_STEP_DACT,      // the operand is `pre`; the next two steps store act(pre) and the gradient, and end the chain
  TL_STEP_MAP,       // a user's function, of x and the arguments that follow
  TL_STEP_ARGUMENT,  // the operand, or if that has no data, a
  TL_STEP_REDUCE,    // to the operand, which has one column; or with TL_DOWN one row
  TL_STEP_QUANTIZE,  // the operand gets the scales, which are powers of two if `which`; the next step stores q
  TL_STEP_SEND,      // the Hopper launcher's form of a last STORE, through TMA
  TL_STEP_DROP,      // in a user's chain only
} tl_step_kind;

// The `which` of a TL_STEP_REDUCE is one of these, plus TL_DOWN if it goes along axis -2. Kernels leave a partial
// result for each patch: going down in row r / 16 of the operand, and across in a column. Tiles are `a` wide, and take
// `b`.
typedef enum { TL_FOLD_SUM, TL_FOLD_SUM_SQUARES, TL_FOLD_MAX, TL_FOLD_LOGSUMEXP } tl_fold;
enum { TL_DOWN = 4 };

enum { TL_HALVED = 1 };  // the `which` of a TL_STEP_COARSE_GELU whose input the step before has halved

// The `which` of a score's step whose operand is a position. That has no data, and its element is its offset.
enum { TL_BY_POSITION = 1 };

typedef struct {
  uint8_t kind;          // a tl_step_kind; these are bytes so that a whole chain fits in a kernel's arguments
  uint8_t which;         // the activation of TL_STEP_DACT, the number of a map's function, or of a staged row
  uint8_t weight_dtype;  // a tl_dtype
  float allowance;       // for the reference: a relative error that the backend under test adds here, beyond f32's
  double a, b;
  const void* weight;  // one element, or NULL for 1
  tl_matrix operand;
} tl_instruction;

typedef struct {
  int32_t length;
  bool symmetric;  // only the lower triangle is computed, and stores mirror it
  tl_instruction steps[TL_MAX_STEPS];
} tl_program;

#ifndef TL_FFI
TL_SHARED bool tl_is_gate(int kind) { return kind >= TL_ACTIVATIONS && kind < TL_FUNCTIONS; }
#endif
