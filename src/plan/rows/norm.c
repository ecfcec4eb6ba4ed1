// RMSNorm and LayerNorm: from a call and a config to launches.
#include "plan/rows/norm.h"

static int traits_of(const tl_call* call, const tl_card* card, tl_backend backend, void* traits) {
  tl_row_traits* t = traits;
  t->dtype = call->inputs[0]->dtype, t->reduces = true;
  t->planes = 1 + tl_planes_beside(t->dtype, tl_input_at(call, call->norm.residual));
  tl_measure_rows(call, card, backend, call->outputs[0], tl_window_alignment(call->inputs[0]), t);
  return 0;
}

// The kernel reads the weight and the bias in whole aligned vectors. Unless one allows that as it is, this makes
// `copies` of it, the i-th of which starts i elements into a vector.
static int align_term(tl_plan* plan, tl_tensor* t, tl_dtype dtype, int length, int copies, int64_t pitch) {
  if (t->rank == 0) return 0;
  const bool is_whole =
      t->strides[0] == 1 && t->shape[0] % length == 0 && (uintptr_t)t->data % TL_ROW_VECTOR_BYTES == 0;
  if (is_whole && t->dtype == dtype && copies == 1) return 0;
  tl_tensor shifted = tl_plan_temporary(plan, dtype, (tl_dims){2, {copies, pitch}});
  shifted.shape[1] = t->shape[0];
  TL_TRY(tl_plan_copy(plan, &shifted, t, 0));
  *t = tl_contiguous(shifted.data, dtype, shifted.device, &(tl_dims){1, {t->shape[0]}});
  return 0;
}

static int align_terms(tl_plan* plan, const tl_call* call, tl_norm_tensors* all, tl_dtype dtype, int64_t* shift_pitch) {
  const int length = tl_vector_length(all->x.dtype);
  const int copies = !call->batch_invariant && tl_longest_lead(&all->out, length) > 0 ? length : 1;
  const int64_t pitch = tl_round_up(all->x.shape[all->x.rank - 1], length) + length + 1;
  *shift_pitch = copies > 1 ? pitch : 0;
  TL_TRY(align_term(plan, &all->weight, dtype, length, copies, pitch));
  return align_term(plan, &all->bias, dtype, length, copies, pitch);
}

// Whether each row is held at once, and nothing but aligned vectors of one dtype go in and out.
static bool is_plain(const tl_norm_params* params) {
  const tl_norm_problem* p = &params->problem;
  const tl_row_cut* cut = &params->cut;
  const int length = tl_vector_length(p->x.dtype);
  bool aligned = cut->alignment >= length && ((uintptr_t)p->x.data - (uintptr_t)p->out.data) % TL_ROW_VECTOR_BYTES == 0;
  for (int axis = 0; axis < p->rows.rank; axis++) aligned &= (p->x.strides[axis] - p->out.strides[axis]) % length == 0;
  return aligned && !p->residual.data && p->out.dtype == p->x.dtype && p->out.column_stride == 1 && !cut->partials &&
         cut->slice_vectors <= cut->capacity << cut->lane_shift;
}

static int plan_norm(tl_plan* plan, const tl_call* call, const tl_choice* choice) {
  static const char* const KERNELS[2][3][2] = {TL_NORM_KERNELS("rmsnorm"), TL_NORM_KERNELS("layernorm")};
  if (choice->backend == TL_REFERENCE) return tl_plan_norm_reference(plan, call);
  tl_norm_tensors all = tl_norm_tensors_of(call);
  const tl_dtype dtype = all.x.dtype;
  const bool alike = (!all.weight.rank || all.weight.dtype == dtype) && (!all.bias.rank || all.bias.dtype == dtype);
  const tl_dtype term_dtype = alike ? dtype : TL_F32;
  const bool widens_sum = all.sum.dtype == TL_F64, centred = call->norm.centred;
  tl_norm_params params = {.eps = (float)call->norm.eps, .share = 1 / (float)all.x.shape[all.x.rank - 1]};
  TL_TRY(tl_plan_dense_rows(plan, &all.x, dtype));
  if (all.residual.rank) TL_TRY(tl_plan_dense_rows(plan, &all.residual, tl_dtype_beside(dtype, &all.residual)));
  if (widens_sum) all.sum = tl_plan_temporary(plan, TL_F32, tl_dims_of(&all.sum));
  TL_TRY(align_terms(plan, call, &all, term_dtype, &params.shift_pitch));
  params.problem = tl_norm_problem_of(call, &all);
  TL_TRY(tl_cut_windows(plan, call, choice, TL_NORM_ROUNDS, &params.cut));
  const tl_window_kernel kernel = {is_plain(&params) ? "norm/plain" : "norm/forward",
                                   KERNELS[centred][dtype][term_dtype != dtype],
                                   centred ? TL_NORM_MEAN_ROUND : TL_NORM_SPREAD_ROUND, TL_NORM_ROUNDS};
  TL_TRY(tl_plan_windows(plan, call, choice, kernel, &params.cut, &params, sizeof params));
  return widens_sum ? tl_plan_copy(plan, call->outputs[1], &all.sum, 0) : 0;
}

static const tl_configurer CONFIGURER = {
    tl_window_fields, {"heuristic", "asked for"}, traits_of, tl_complete_windows, tl_list_windows, tl_row_key};

const tl_planner tl_norm_planner = {plan_norm, .has_hopper = true, .refusal = tl_row_refusal,
                                    .configurer = &CONFIGURER};
