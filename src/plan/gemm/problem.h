// A problem is a product's call with its tensors resolved to matrices on two batch axes. Every backend takes one, and
// cuts it up with the functions here where it cannot take it whole.
#pragma once

#include "abi/gemm/product.h"
#include "abi/quantize.h"
#include "plan/gemm/peel.h"
#include "plan/matrix.h"
#include "plan/planner.h"

// A call's positions, where actions can read them and may trust them.
typedef struct {
  const int32_t *offsets, *gather, *order;
} tl_placed_positions;

// Those that the host has not seen are vetted by an action, which the next must not overlap.
int tl_place_positions(tl_plan* plan, const tl_call* call, tl_placed_positions* placed);

typedef struct {
  tl_shape shape;
  int32_t outer, inner, m, n, k;
  bool multiplies;  // otherwise it is a chain alone, whose first step adds its input
  bool tf32, fast, batch_invariant;
  bool sparse_b;   // until the problem is transposed
  bool reordered;  // the sparse operand's blocks are stored in the order of the transposed layout
  tl_matrix a, b;
  tl_dtype formats[2];  // the dtypes that the call gave them
  tl_scales scales[2];  // those that are absent have no data
  const tl_positions *offsets, *gather, *order;
  tl_placed_positions placed;
  bool gathers_k;
  int32_t gathered_lines;  // that a has
  tl_layout* layout;
  struct tl_map* maps[TL_MAX_CHAIN];  // by a step's `which`
  tl_program program;
} tl_problem;

// What is done with each of several problems, which it may change.
typedef struct {
  tl_plan* plan;
  const tl_choice* choice;
  tl_placed_positions placed;
  tl_peeling peeling;
} tl_errand;
typedef int tl_visitor(const tl_errand* errand, tl_problem* p);

// Visits problems that together cover a call's batches. Neighbouring batch axes merge where every matrix steps through
// them evenly; if more than two remain, the two longest stay in the problem and the others are looped over.
int tl_each_batch(const tl_call* call, tl_visitor* visit, const tl_errand* errand);

// The first of those.
void tl_first_problem(const tl_call* call, tl_problem* p);

enum { TL_MOST_MATRICES = 4 + TL_MAX_STEPS };

// Lists a, b, any scales, and the operand of each step that has one, and returns how many those are.
int tl_list_matrices(tl_problem* p, tl_matrix* matrices[TL_MOST_MATRICES]);

// Makes it the problem whose result is the transpose, b' a'. Its chain must have no gate.
int tl_transpose_problem(tl_problem* p);

// Leaves it the columns before `first`, and gives the others to `rest`. It is dense, and its chain has neither
// reductions nor dact.
void tl_cut_columns(tl_problem* p, int first, tl_problem* rest);

// Cuts the chain after `count` steps, which then store to a temporary. `rest`, a chain alone, starts from that.
void tl_cut_problem(tl_plan* plan, tl_problem* p, int count, tl_dtype dtype, tl_problem* rest);

// Leaves out the steps past its length, which are not initialised.
void tl_copy_program(tl_program* to, const tl_program* from);

static inline tl_matrix* tl_result_of(tl_problem* p) { return &p->program.steps[p->program.length - 1].operand; }
