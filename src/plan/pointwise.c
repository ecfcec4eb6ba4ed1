// Chooses the kernel for a copy, a fill or elementwise arithmetic.
#include <float.h>
#include <string.h>

#include "plan/glue.h"

enum { SHORTEST_RUN = 8 };  // below this many contiguous elements, chunks and tiles would be mostly empty

static bool has_contiguous_rows(const tl_walk* walk) {
  return walk->operands[0].strides[0] == 1 && walk->operands[1].strides[0] == 1 && walk->shape[0] >= SHORTEST_RUN;
}

static bool rows_are_aligned(const tl_walk* walk, const tl_walk_operand* operand) {
  uint64_t bits = (uintptr_t)operand->data;
  for (int axis = 1; axis < walk->rank; axis++)
    bits |= (uint64_t)operand->strides[axis] * tl_dtype_size(operand->dtype);
  return bits % TL_COPY_CHUNK == 0;
}

static int copy_rows(tl_plan* plan, const tl_walk* walk) {
  const tl_walk_operand *to = &walk->operands[0], *from = &walk->operands[1];
  const int64_t size = tl_dtype_size(to->dtype), row_bytes = walk->shape[0] * size;
  const bool aligned = rows_are_aligned(walk, to);
  const int64_t chunks_per_row = tl_pieces(row_bytes + (aligned ? 0 : TL_COPY_CHUNK - size), TL_COPY_CHUNK);
  const int64_t chunks = walk->count / walk->shape[0] * chunks_per_row;
  const int64_t threads = tl_pieces(chunks, TL_COPY_CHUNKS_AT_ONCE);
  if (walk->rank == 1 && aligned && rows_are_aligned(walk, from)) {
    const tl_flat_copy flat = {to->data, from->data, row_bytes};
    return TL_PLAN_KERNEL(plan, tl_glue_launch("glue/copy", "copy_flat", threads), &flat);
  }
  const tl_row_copy rows = {*walk, size, chunks_per_row, chunks};
  return TL_PLAN_KERNEL(plan, tl_early_launch("glue/copy", "copy_rows", threads), &rows);
}

// The slower axis along which the source is contiguous, or 0 if the transposing kernels do not apply.
static int transposed_axis(const tl_walk* walk) {
  const tl_walk_operand *to = &walk->operands[0], *from = &walk->operands[1];
  if (to->strides[0] != 1 || walk->shape[0] < SHORTEST_RUN || tl_dtype_size(to->dtype) > 4) return 0;
  for (int axis = 1; axis < walk->rank; axis++) {
    if (from->strides[axis] == 1 && walk->shape[axis] >= SHORTEST_RUN) return axis;
  }
  return 0;
}

static int copy_transposed(tl_plan* plan, tl_walk walk) {
  tl_walk_swap_axes(&walk, 1, transposed_axis(&walk));
  const int64_t matrices = walk.count / walk.shape[0] / walk.shape[1];
  const int64_t tiles = tl_pieces(walk.shape[0], TL_TRANSPOSE_TILE) * tl_pieces(walk.shape[1], TL_TRANSPOSE_TILE);
  const int size = tl_dtype_size(walk.operands[0].dtype);
  const char* kernel = size == 1 ? "copy_transposed_8" : size == 2 ? "copy_transposed_16" : "copy_transposed_32";
  return TL_PLAN_KERNEL(plan, tl_glue_launch("glue/copy", kernel, matrices * tiles * TL_GLUE_THREADS), &walk);
}

static bool is_flat_fill(const tl_pointwise_problem* problem) {
  const tl_walk* walk = &problem->walk;
  const tl_walk_operand* out = &walk->operands[0];
  return problem->op == TL_POINTWISE_COPY && !walk->operands[1].data && out->dtype != TL_EXPECTED && walk->rank == 1 &&
         out->strides[0] == 1 && rows_are_aligned(walk, out);
}

static int fill_flat(tl_plan* plan, const tl_pointwise_problem* problem) {
  const tl_walk_operand* out = &problem->walk.operands[0];
  const int size = tl_dtype_size(out->dtype);
  _Alignas(tl_expected) char element[sizeof(tl_expected)];  // room for any dtype
  tl_put(element, out->dtype, 0, problem->scalar, 0);
  tl_flat_fill fill = {out->data, problem->walk.count * size, 0};
  for (int at = 0; at < (int)sizeof fill.pattern; at += size) memcpy((char*)&fill.pattern + at, element, (size_t)size);
  const int64_t threads = tl_pieces(fill.bytes, (int64_t)TL_COPY_CHUNK * TL_COPY_CHUNKS_AT_ONCE);
  return TL_PLAN_KERNEL(plan, tl_glue_launch("glue/copy", "fill_flat", threads), &fill);
}

// A fill is rounded here, once. Arithmetic rounds its scalar to f32, so that must not overflow or vanish.
static bool prepare_scalar(tl_pointwise_problem* problem) {
  if (problem->op == TL_POINTWISE_COPY) {
    const tl_dtype dtype = problem->walk.operands[0].dtype;
    if (dtype == TL_BF16) problem->scalar = tl_widen_bf16(tl_narrow(problem->scalar, TL_BF16_FRACTION_BITS));
    if (dtype == TL_F16) problem->scalar = tl_widen_f16(tl_narrow(problem->scalar, TL_F16_FRACTION_BITS));
    return true;
  }
  const double magnitude = tl_magnitude(problem->scalar);
  return magnitude == 0 || (magnitude >= FLT_MIN && magnitude <= FLT_MAX);
}

static int plan_problem(tl_plan* plan, tl_pointwise_problem problem, bool reference) {
  const tl_walk* walk = &problem.walk;
  if (walk->count == 0) return 0;
  if (!plan->card) return TL_PLAN_ON_CPU(plan, tl_pointwise_on_cpu, &problem);
  if (!reference && is_flat_fill(&problem)) return fill_flat(plan, &problem);
  if (!reference && tl_moves_bits(&problem)) {
    if (has_contiguous_rows(walk)) return copy_rows(plan, walk);
    if (transposed_axis(walk)) return copy_transposed(plan, *walk);
  } else if (!reference && tl_walk_fits_f32(walk) && prepare_scalar(&problem)) {
    return TL_PLAN_KERNEL(plan, tl_glue_launch("glue/arithmetic", "pointwise", tl_pack_count(walk)), &problem);
  }
  return TL_PLAN_KERNEL(plan, tl_glue_launch("reference/glue", "pointwise_f64", walk->count), &problem);
}

int tl_plan_copy(tl_plan* plan, const tl_tensor* to, const tl_tensor* from, double number) {
  return plan_problem(plan, (tl_pointwise_problem){tl_walk_over(to, from, NULL), TL_POINTWISE_COPY, number}, false);
}

int tl_plan_clone(tl_plan* plan, const tl_tensor* t, tl_dtype dtype, tl_tensor* copy) {
  const tl_tensor from = *t;
  *copy = tl_plan_temporary(plan, dtype, tl_dims_of(t));
  return tl_plan_copy(plan, copy, &from, 0);
}

int tl_plan_rounded_inputs(tl_plan* plan, tl_call* call, tl_tensor copies[TL_MAX_INPUTS]) {
  for (int i = 0; i < call->input_count; i++) {
    if (call->inputs[i]->dtype != TL_F64) continue;
    TL_TRY(tl_plan_clone(plan, call->inputs[i], TL_F32, &copies[i]));
    call->inputs[i] = &copies[i];
  }
  return 0;
}

static int plan_pointwise(tl_plan* plan, const tl_call* call, const tl_choice* choice) {
  const tl_pointwise_call* p = &call->pointwise;
  const tl_tensor* operands[3] = {0};
  for (int i = 0; i < call->input_count; i++) operands[i + p->scalar_first] = call->inputs[i];
  const tl_pointwise_problem problem = {tl_walk_over(call->outputs[0], operands[0], operands[1]), p->op, p->scalar};
  return plan_problem(plan, problem, choice->backend == TL_REFERENCE);
}

const tl_planner tl_pointwise_planner = {.plan = plan_pointwise};
