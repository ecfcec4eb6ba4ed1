// The planners of products and of apply: which backends can run a call, and how it reaches them.
#include <math.h>
#include <string.h>

#include "abi/cublas.h"
#include "ops/chain.h"
#include "ops/positions.h"
#include "ops/request.h"
#include "ops/vet.h"
#include "plan/gemm/backends.h"
#include "plan/gemm/fp8.h"
#include "plan/glue.h"
#include "plan/quantize.h"

enum { MOST_F32_TERMS = 1 << 28 };  // so that the planes' positions fit 32 bits

static const char* refusal(const tl_call* call, const tl_card* card, tl_backend backend) {
  const tl_gemm_call* g = &call->gemm;
  bool f64 = g->factors > 0 && g->dtype == TL_F64;
  for (int i = 0; i < call->output_count; i++) f64 |= call->outputs[i]->dtype == TL_F64;
  if (f64) return "only backend = \"reference\" multiplies or stores f64";
  if (backend == TL_CUBLAS && g->gather) return "it cannot gather";
  if (backend == TL_CUBLAS && g->offsets && g->offsets->unseen) return "the host must have seen its offsets";
  if (backend == TL_CUBLAS && call->batch_invariant) return "it cannot be batch_invariant";
  if (backend == TL_CUBLAS && tl_is_fp8(g->dtype)) return tl_why_not_cublas_fp8(call, card);
  if (backend != TL_HOPPER) return NULL;
  if (tl_why_not_hopper(card)) return tl_why_not_hopper(card);
  const bool is_plain = !g->gather && !call->layout && g->shape != TL_SHAPE_K_GROUPS && g->k <= MOST_F32_TERMS;
  if (g->dtype != TL_F32 || is_plain) return NULL;
  return "it multiplies f32 only without gather, k_offsets or a layout, and up to K = 2^28; the portable backend does";
}

// A GELU on the hardware's tanh is a quarter cheaper, and off by at most |x| / 4096. That is less than bf16 rounds a
// positive result by, so the Hopper kernels use it if they store nothing finer.
static bool allows_coarse_gelu(const tl_call* call, tl_backend backend) {
  for (int i = 0; i < call->output_count; i++) {
    if (call->outputs[i]->dtype != TL_BF16) return false;
  }
  return backend == TL_HOPPER;
}

static int expand(tl_plan* plan, tl_call* call, tl_tensor* dense) {
  tl_gemm_call* g = &call->gemm;
  tl_tensor sparse = *call->inputs[g->sparse_b];
  sparse.layout = g->reordered ? tl_layout_transposed(call->layout) : call->layout, sparse.transposed = false;
  if (!sparse.layout) return -1;
  *dense = tl_plan_temporary(plan, sparse.dtype, tl_seen_dims(&sparse));
  TL_TRY(tl_plan_to_dense(plan, &sparse, sparse.layout, dense));
  if (g->reordered) *dense = tl_swapped_view(dense);
  call->inputs[g->sparse_b] = dense, call->layout = NULL;
  g->shape = TL_SHAPE_DENSE, g->sparse_b = g->reordered = false;
  return 0;
}

static int settle_peeling(const tl_call* call, tl_errand* errand) {
  const tl_gemm_config* c = (const tl_gemm_config*)errand->choice->config.at;
  if (errand->choice->backend != TL_HOPPER || call->gemm.factors == 0 || !c->peel) return 0;
  tl_gemm_traits t = {0};
  TL_TRY(tl_gemm_traits_of(call, errand->plan->card, TL_HOPPER, &t));
  errand->peeling = tl_peeling_of(&t, c, &tl_fitted_weights);
  return 0;
}

// Kernels read positions before they wait for the previous one.
static int plan_batches(tl_plan* plan, const tl_call* call, const tl_choice* choice) {
  static tl_visitor* const VISITORS[] = {tl_plan_kernels, tl_plan_kernels, tl_plan_cublas, tl_plan_reference};
  const tl_gemm_call* g = &call->gemm;
  const tl_action* before = plan->last;
  tl_errand errand = {plan, .choice = choice};
  TL_TRY(settle_peeling(call, &errand));
  if (g->offsets || g->gather || g->order) TL_TRY(tl_place_positions(plan, call, &errand.placed));
  const tl_action* vetting = plan->last != before ? plan->last : NULL;
  TL_TRY(tl_each_batch(call, VISITORS[choice->backend], &errand));
  if (vetting && vetting->next) vetting->next->launch.early = false;
  return 0;
}

// The portable kernels have no FP8, and multiply copies in f32. The others read scales of that dtype.
static int adapt_fp8(tl_plan* plan, tl_call* call, tl_backend backend, tl_tensor copies[TL_MAX_INPUTS]) {
  tl_gemm_call* g = &call->gemm;
  for (int i = 0; i < 2; i++) {
    const int place = g->scales[i].input;
    const tl_tensor* scales = place >= 0 ? call->inputs[place] : NULL;
    if (backend == TL_PORTABLE) {
      copies[i] = tl_plan_temporary(plan, TL_F32, tl_dims_of(call->inputs[i]));
      TL_TRY(tl_plan_dequantize(plan, call->inputs[i], scales, g->scales[i].shifts, &copies[i], false));
      call->inputs[i] = &copies[i], g->dtype = g->b_dtype = TL_F32;
    } else if (scales && scales->dtype != TL_F32) {
      tl_tensor distinct = *scales;  // the config goes by which axes they differ along
      for (int axis = 0; axis < distinct.rank; axis++)
        distinct.shape[axis] = scales->strides[axis] ? scales->shape[axis] : 1;
      TL_TRY(tl_plan_clone(plan, &distinct, TL_F32, &copies[place]));
      call->inputs[place] = &copies[place];
    }
  }
  return 0;
}

// Chains run in f32, so kernels read f64 operands from a rounded copy.
static int plan_adapted(tl_plan* plan, const tl_call* given, const tl_choice* choice) {
  tl_call call;  // most of which is room for steps
  memcpy(&call, given, offsetof(tl_call, gemm.steps) + (size_t)given->gemm.step_count * sizeof *given->gemm.steps);
  tl_tensor copies[TL_MAX_INPUTS];
  bool expands = false;
  TL_TRY(tl_should_expand(&call, &expands));
  if (expands) TL_TRY(expand(plan, &call, &copies[call.gemm.sparse_b]));
  if (tl_is_fp8(call.gemm.dtype)) TL_TRY(adapt_fp8(plan, &call, choice->backend, copies));
  TL_TRY(tl_plan_rounded_inputs(plan, &call, copies));
  for (int i = 0; i < call.gemm.step_count; i++) {
    int32_t* kind = &call.gemm.steps[i].step.kind;
    if (*kind == TL_STEP_GELU_TANH && allows_coarse_gelu(&call, choice->backend)) *kind = TL_STEP_COARSE_GELU;
  }
  return plan_batches(plan, &call, choice);
}

// A call is large, so it is copied only if something in it may have to change.
static int plan_on_gpu(tl_plan* plan, const tl_call* call, const tl_choice* choice) {
  bool adapts = call->gemm.shape == TL_SHAPE_SPARSE_A || tl_is_fp8(call->gemm.dtype);
  for (int i = 0; i < call->input_count; i++) adapts |= call->inputs[i]->dtype == TL_F64;
  for (int i = 0; i < call->gemm.step_count; i++) adapts |= call->gemm.steps[i].step.kind == TL_STEP_GELU_TANH;
  return (adapts ? plan_adapted : plan_batches)(plan, call, choice);
}

static int plan_backend(tl_plan* plan, const tl_call* call, const tl_choice* choice) {
  return (choice->backend == TL_REFERENCE ? plan_batches : plan_on_gpu)(plan, call, choice);
}

// A position is read from a temporary that counts along its axis. With no plan, that is only described.
static int count_positions(tl_plan* plan, tl_call* call, tl_tensor counts[TL_MAX_STEPS]) {
  tl_gemm_call* g = &call->gemm;
  const tl_dims all = tl_extended(tl_extended(g->batch, g->m), g->n);
  for (int i = 0; i < g->step_count; i++) {
    if (!g->steps[i].step.position) continue;
    tl_dims dims = {1, {tl_from_end(&all, g->steps[i].step.axis)}};
    while (dims.rank <= g->steps[i].step.axis) dims = tl_extended(dims, 1);
    counts[i] = plan ? tl_plan_temporary(plan, TL_F32, dims) : tl_contiguous(TL_NO_WORKSPACE, TL_F32, TL_GPU, &dims);
    g->steps[i].input = (int8_t)tl_add_input(call, &counts[i]);
    if (plan) TL_TRY(tl_plan_draw(plan, &counts[i], (tl_draw){TL_DRAW_COUNT, .scale = 1}));
  }
  return 0;
}

static int plan_with_positions(tl_plan* plan, const tl_call* given, const tl_choice* choice) {
  tl_call call = *given;
  tl_tensor counts[TL_MAX_STEPS];
  TL_TRY(count_positions(plan, &call, counts));
  return plan_backend(plan, &call, choice);
}

// Only reductions can have results then.
static int plan_empty(tl_plan* plan, const tl_call* call) {
  for (const tl_bound_step* bound = call->gemm.steps; bound < call->gemm.steps + call->gemm.step_count; bound++) {
    const double nothing = bound->step.which % TL_DOWN >= TL_FOLD_MAX ? -INFINITY : 0;
    if (bound->output >= 0) TL_TRY(tl_plan_copy(plan, call->outputs[bound->output], NULL, nothing));
  }
  return 0;
}

static int plan_steps(tl_plan* plan, const tl_call* call, const tl_choice* choice) {
  if (call->gemm.m == 0 || call->gemm.n == 0) return plan_empty(plan, call);
  bool has_positions = false;
  for (int i = 0; i < call->gemm.step_count; i++) has_positions |= call->gemm.steps[i].step.position;
  return (has_positions ? plan_with_positions : plan_backend)(plan, call, choice);
}

static bool quantizes(const tl_gemm_call* g) {
  return g->step_count > 1 && g->steps[g->step_count - 2].step.kind == TL_STEP_QUANTIZE;
}

static bool quantizes_apart(const tl_call* call, const tl_card* card, const tl_choice* choice) {
  if (!quantizes(&call->gemm) || choice->backend != TL_HOPPER) return quantizes(&call->gemm);
  const tl_gemm_config* c = (const tl_gemm_config*)choice->config.at;
  tl_gemm_traits t = {0};
  if (tl_gemm_traits_of(call, card, TL_HOPPER, &t)) return true;
  const tl_gemm_work work = tl_work_of(&t, c);
  return !tl_quantizes_in_kernel(&t, c, tl_split_of(&t, c, &work).splits);
}

// The same call without its quantize step, which stores to `unquantized`.
static tl_call before_quantizing(const tl_call* given, const tl_tensor* unquantized) {
  tl_call call = *given;
  tl_bound_step* last = &call.gemm.steps[--call.gemm.step_count - 1];
  *last = last[1], call.outputs[0] = unquantized, call.output_count--;
  return call;
}

static int plan_product(tl_plan* plan, const tl_call* given, const tl_choice* choice) {
  if (!quantizes_apart(given, plan->card, choice)) return plan_steps(plan, given, choice);
  const bool reference = choice->backend == TL_REFERENCE;
  const tl_step* step = &given->gemm.steps[given->gemm.step_count - 2].step;
  const tl_tensor x = tl_plan_temporary(plan, reference ? TL_EXPECTED : TL_F32, tl_dims_of(given->outputs[0]));
  const tl_call call = before_quantizing(given, &x);
  const tl_quantize_call how = {(tl_dtype)step->dtype, TL_PER_RUN, step->which};
  TL_TRY(plan_steps(plan, &call, choice));
  return tl_plan_quantize(plan, &how, &x, given->outputs[0], given->outputs[given->output_count - 1], reference);
}

// As it will be planned: an f64 operand's copy may be fused, where the operand could not.
static tl_fusion fusion_of(const tl_call* given, const tl_choice* choice) {
  const tl_dims of_result = tl_dims_of(given->outputs[0]);
  const tl_tensor unquantized = tl_contiguous(TL_NO_WORKSPACE, TL_F32, TL_GPU, &of_result);
  tl_call call = quantizes(&given->gemm) ? before_quantizing(given, &unquantized) : *given;
  tl_tensor copies[TL_MAX_INPUTS], counts[TL_MAX_STEPS];
  count_positions(NULL, &call, counts);
  for (int i = 0; i < call.input_count; i++) {
    const tl_dims dims = tl_dims_of(call.inputs[i]);
    copies[i] = tl_contiguous(TL_NO_WORKSPACE, TL_F32, TL_GPU, &dims);
    if (call.inputs[i]->dtype == TL_F64) call.inputs[i] = &copies[i];
  }
  tl_problem p;
  tl_first_problem(&call, &p);
  return tl_fuse(&p, ((const tl_cublas_config*)choice->config.at)->plain);
}

static void allow(const tl_call* call, const tl_choice* judged, tl_config* config) {
  tl_allowances* allowances = (tl_allowances*)config->at;
  allowances->coarse_gelu = allows_coarse_gelu(call, judged->backend);
  if (judged->backend != TL_CUBLAS) return;
  const tl_fusion fused = fusion_of(call, judged);
  *allowances = (tl_allowances){false,
                                true,
                                fused.count,
                                fused.bias >= 0 || fused.activation != TL_CUBLAS_LINEAR,
                                fused.activation == TL_CUBLAS_GELU,
                                !fused.whole};
}

// How many steps run before a second pass, or -1 if there is none.
static int cut_of(const tl_call* call, const tl_choice* choice, bool expands) {
  if (choice->backend == TL_REFERENCE) return -1;
  if (choice->backend == TL_CUBLAS) return fusion_of(call, choice).whole ? -1 : fusion_of(call, choice).count;
  tl_problem p;
  tl_first_problem(call, &p);
  return tl_steps_that_fit(&p.program, p.sparse_b && !expands, p.layout && !expands);
}

static int describe(const tl_call* call, const tl_choice* choice, char* text, size_t capacity) {
  const tl_gemm_call* g = &call->gemm;
  bool expands = false;
  if (choice->backend != TL_REFERENCE) TL_TRY(tl_should_expand(call, &expands));
  if (expands)
    tl_append_text(text, capacity, "(the sparse operand is expanded, since at this density that is faster)\n");
  for (int i = 0, cut = cut_of(call, choice, expands); i < g->step_count; i++) {
    const tl_step* step = &g->steps[i].step;
    tl_text line = {""};
    if (i == cut) tl_append_text(text, capacity, "(the rest runs as a second pass, from a temporary)\n");
    if (step->name) tl_step_text(step, &line);
    if (!step->name && step->kind == TL_STEP_ADD) line = tl_format("add a given tensor");
    if (!step->name && g->steps[i].output == 0) line = tl_format("store %s", tl_dtype_name(call->outputs[0]));
    if (line.s[0]) tl_append_text(text, capacity, "%s\n", line.s);
  }
  return 0;
}

const tl_planner tl_dense_planner = {plan_product, true, true, refusal, &tl_gemm_configurer, allow, describe};
const tl_planner tl_sparse_planner = {plan_product, true, false, refusal, &tl_gemm_configurer, allow, describe};
const tl_planner tl_apply_planner = {plan_product, .refusal = refusal, .describe = describe};
