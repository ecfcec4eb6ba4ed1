// The ways to run a problem, and the parts that they share.
#pragma once

#include "abi/cublas.h"
#include "abi/gemm/folds.h"
#include "abi/gemm/params.h"
#include "plan/gemm/config.h"
#include "plan/gemm/problem.h"
#include "plan/variant.h"

tl_visitor tl_plan_kernels, tl_plan_cublas, tl_plan_reference;

// Runs the chain alone, whatever the problem's operands.
int tl_plan_pass(tl_plan* plan, tl_problem* p);

// How many steps fit in one of our kernels, or -1 if all do. Gates pair columns, so a transposed product holds none. A
// sparse one, whose tiles are only partly split, cannot reduce.
int tl_steps_that_fit(const tl_program* program, bool transposed, bool sparse);

// ---- Our kernels. Each function fills in its part of the product.

// A and B as lines of contiguous elements. One that is not like that, or runs the wrong way, is first copied.
int tl_describe_operands(tl_plan* plan, const tl_problem* p, tl_backend backend, const tl_gemm_config* c,
                         tl_product* product);

static inline int tl_form_of_product(const tl_product* gemm) {
  return tl_form_of(tl_math_of(gemm->dtype, gemm->tf32), gemm->a.mn_major, gemm->b.mn_major);
}

// What there is to compute.
tl_schedule tl_schedule_of(const tl_problem* p);

// How it is cut up. A sparse product also has a work list.
int tl_cut_schedule(tl_plan* plan, const tl_problem* p, tl_backend backend, const tl_gemm_config* c,
                    tl_product* product, const tl_work_list** list);

typedef struct {
  int count, outer;
  tl_folding at[TL_MAX_CHAIN];
} tl_folds;

bool tl_reduces_across(const tl_program* program);

// Points a chain's reductions at temporaries, for warps that hold so many columns of a tile. `folds` then finish them.
void tl_divert_folds(tl_plan* plan, tl_program* program, const tl_schedule* s, int patch_cols, tl_folds* folds);
int tl_plan_folds(tl_plan* plan, const tl_folds* folds);

// The program, with what the kernels can skip folded away; then the fields of `params` that follow from the product.
int tl_prepare_params(tl_gemm_params* params, const tl_problem* p);

// The part of that which must be done again if the chain changes.
void tl_count_slabs(tl_gemm_params* params);

// Whether the step is of this kind, TL_STEP_MUL or TL_STEP_ADD, with a row for its operand. An added row's weight must
// be a number, and not 0.
bool tl_is_plain_row(const tl_instruction* step, tl_step_kind kind);

// A cluster for each index, or for a persistent schedule no more than the card holds.
int tl_size_grid(const tl_card* card, const tl_gemm_params* params, int blocks_a_multiprocessor, tl_launch* launch);

// Makes the chain's last store a TL_STEP_SEND if TMA can take it.
void tl_choose_sender(tl_product* gemm, const tl_hopper_kernel* kernel);

// Whether TMA takes all that the chain stores.
bool tl_only_sends(const tl_product* gemm);

// The columns that the main loop multiplies.
static inline int tl_loop_width(const tl_hopper_params* p, const tl_hopper_kernel* kernel) {
  return kernel->cols - p->narrower * tl_width_step(kernel->rows / 64, kernel->cols, p->form);
}

// Whether the panels are the input of a gate to differentiate.
static inline bool tl_feeds_gradient(const tl_hopper_params* p) { return p->common.gemm.panel_feed.widening; }

// Whether no block has more than one tile.
static inline bool tl_has_lone_tiles(const tl_hopper_params* p, const tl_launch* launch) {
  return launch->grid == (int64_t)p->common.size * p->sharers;
}

// If the loaders can fetch the matrix of the chain's first step, gives that. A step that adds it is taken out.
tl_matrix tl_take_panels(tl_hopper_params* p, const tl_hopper_kernel* kernel, const tl_launch* launch,
                         bool batch_invariant);

// The way that the chain can take if all its rows are staged, and its steps in that way's terms.
tl_ending tl_stream_of(const tl_hopper_params* p, const tl_hopper_kernel* kernel);

// Once rows have been staged.
void tl_describe_ending(tl_hopper_params* p, const tl_hopper_kernel* kernel);

// Gives the stages, the slabs and the staged rows their places, once the size of a stage is known.
void tl_divide_shared_memory(tl_hopper_params* p, const tl_hopper_kernel* kernel, const tl_launch* launch);

// `p->common` has been prepared, and the rest is zero but for the form and the scales of FP8.
int tl_plan_hopper(tl_plan* plan, const tl_problem* problem, tl_hopper_params* p, const tl_gemm_config* c);

// ---- cuBLASLt

// Its config, which users see in other words.
typedef struct {
  int32_t suggestion;
  int32_t plain;  // leave out what some versions lack for some products
} tl_cublas_config;

// How much of a chain it runs itself. Each part is the place of its step, or -1.
typedef struct {
  int count, alpha, addend, bias, kept;
  int activation;  // a tl_cublas_activation
  bool whole;      // it also stores the result
  bool turned;     // it computes the transpose, since the result is column-major
} tl_fusion;

tl_fusion tl_fuse(const tl_problem* p, bool plain);
bool tl_is_row_major(const tl_matrix* m, int64_t rows, int64_t cols);

// Why it cannot take an FP8 call, or NULL; and the operands and scales of one that it can.
const char* tl_why_not_cublas_fp8(const tl_call* call, const tl_card* card);
int tl_arrange_cublas_fp8(tl_plan* plan, tl_problem* p, tl_cublas_gemm* g);

// ---- The reference

// Its config: what it allows the backend that it judges.
typedef struct {
  int32_t coarse_gelu;  // on the hardware's tanh
  int32_t cublas;       // so long sums are not split, and the fields below hold
  int32_t fused, rounds_fused, fuses_gelu, second_pass;
} tl_allowances;
