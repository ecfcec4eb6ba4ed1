// What the small ops share on the way to a kernel, and those that other ops' plans use.
#pragma once

#include "abi/glue_geometry.h"
#include "plan/planner.h"
#include "reference/glue.h"
#include "reference/host.h"

static inline tl_launch tl_glue_launch(const char* module, const char* kernel, int64_t threads) {
  return (tl_launch){module, kernel, .grid = tl_pieces(threads, TL_GLUE_THREADS), .block = TL_GLUE_THREADS};
}

// For a glue kernel that waits for the one before it.
static inline tl_launch tl_early_launch(const char* module, const char* kernel, int64_t threads) {
  tl_launch launch = tl_glue_launch(module, kernel, threads);
  launch.early = true;
  return launch;
}

// Whether f32 arithmetic serves every operand.
static inline bool tl_walk_fits_f32(const tl_walk* walk) {
  for (int i = 0; i < TL_WALK_OPERANDS; i++) {
    if (walk->operands[i].data && walk->operands[i].dtype > TL_F32) return false;
  }
  return true;
}

// With no `from`, fills `to` with the number.
int tl_plan_copy(tl_plan* plan, const tl_tensor* to, const tl_tensor* from, double number);

// Sets *copy to a row-major temporary with the values of t, which it may be.
int tl_plan_clone(tl_plan* plan, const tl_tensor* t, tl_dtype dtype, tl_tensor* copy);

// Points each f64 input of the call at an f32 temporary, which its place in `copies` describes.
int tl_plan_rounded_inputs(tl_plan* plan, tl_call* call, tl_tensor copies[TL_MAX_INPUTS]);

// Fills the row-major `out`.
int tl_plan_draw(tl_plan* plan, const tl_tensor* out, tl_draw draw);

// Positions as the actions will read them: in their tensor, in a row-major i32 copy of that, or in a table.
int tl_plan_positions(tl_plan* plan, const tl_call* call, const tl_bound_positions* bound, tl_indices* indices);

static inline tl_alarm tl_alarm_of(const tl_plan* plan, const tl_call* call) {
  return (tl_alarm){plan->places.bad_position, call->name};
}

// Zeroes `dense`, which has four axes, and copies into it the blocks of a sparse tensor that is stored in this layout.
int tl_plan_to_dense(tl_plan* plan, const tl_tensor* values, const tl_layout* layout, const tl_tensor* dense);
