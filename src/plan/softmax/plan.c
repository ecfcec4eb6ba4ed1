// Softmax and its gradient: from a call and a config to launches. The two backends share their kernels; only "hopper"
// lets a cluster of blocks share a row.
#include "ops/layout/layout.h"
#include "plan/rows/rows.h"
#include "plan/softmax/config.h"

enum { X, Y, OUT, FIRST_TERM, OPERANDS = FIRST_TERM + TL_SOFTMAX_TERMS };

// The call's tensors, in those places. One that the call lacks has a rank of -1.
typedef struct {
  tl_tensor of[OPERANDS];
} tensors;

static tensors tensors_of(const tl_call* call) {
  tensors all;
  for (int i = 0; i < OPERANDS; i++) all.of[i].rank = -1;
  for (int i = 0; i < call->input_count; i++) all.of[i == 0 || call->softmax.backward ? i : OUT + i] = *call->inputs[i];
  all.of[OUT] = *call->outputs[0];
  return all;
}

// Copies what the kernels would read slowly, or cannot read: strided rows, and terms of 64 bits.
static int make_readable(tl_plan* plan, const tl_softmax_call* s, tensors* all) {
  for (int i = 0; i < OPERANDS; i++) {
    tl_tensor* t = &all->of[i];
    if (t->rank >= 0 && i >= FIRST_TERM && tl_dtype_size(t->dtype) == 8) TL_TRY(tl_plan_clone(plan, t, TL_F32, t));
    if (t->rank < 0 || i >= OUT) continue;
    tl_tensor rows = s->transposed[i] ? tl_swapped_view(t) : *t;
    if (rows.shape[rows.rank - 1] == 1 || rows.strides[rows.rank - 1] == 1) continue;
    TL_TRY(tl_plan_clone(plan, &rows, rows.dtype, &rows));
    *t = s->transposed[i] ? tl_swapped_view(&rows) : rows;
  }
  return 0;
}

static tl_softmax_operand* operand_of(tl_softmax_problem* p, int i) {
  return i == X ? &p->x : i == Y ? &p->y : i == OUT ? &p->out : &p->terms[i - FIRST_TERM];
}

// Whether an axis carries on where the problem's last one steps, in every operand.
static bool continues(tl_softmax_problem* p, const tensors* all, int from_end, int64_t size) {
  for (int i = 0; i < OPERANDS; i++) {
    const tl_tensor* t = &all->of[i];
    if (t->rank >= 0 && operand_of(p, i)->strides[p->rank - 1] != size * tl_stride_from_end(t, from_end)) return false;
  }
  return true;
}

// Gives the operands their strides as if all were dense. Merging the axes that number the rows spares the kernels
// their divisions.
static void set_axes(tl_softmax_problem* p, const tensors* all, const tl_dims* dims, bool merge) {
  p->shape[0] = 1;
  for (int from_end = dims->rank - 1; from_end > 0; from_end--) {
    const int64_t size = tl_from_end(dims, from_end);
    if (size == 1 && merge) continue;
    if (!(merge && p->rank > 0 && continues(p, all, from_end, size))) p->shape[p->rank++] = 1;
    p->shape[p->rank - 1] *= size;
    for (int i = 0; i < OPERANDS; i++)
      operand_of(p, i)->strides[p->rank - 1] = tl_stride_from_end(&all->of[i], from_end);
  }
  p->rank = (int32_t)tl_most(p->rank, 1);
}

static int set_blocks(tl_plan* plan, tl_softmax_problem* p, const tensors* all, const tl_call* call) {
  p->block = call->layout->block;
  for (int i = X; i <= OUT; i++) {
    tl_softmax_operand* operand = operand_of(p, i);
    const bool turned = call->softmax.transposed[i];
    const int64_t* strides = all->of[i].strides;
    if (all->of[i].rank < 0) continue;
    operand->strides[0] = strides[0], operand->strides[1] = 0, operand->block_stride = strides[1];
    operand->strides[2] = strides[turned ? 3 : 2], operand->column_stride = strides[turned ? 2 : 3];
    if (turned) TL_TRY(tl_plan_table(plan, tl_layout_transposed_numbers(call->layout), &operand->numbers));
  }
  TL_TRY(tl_plan_table(plan, tl_layout_row_starts(call->layout), &p->row_starts));
  return tl_plan_table(plan, tl_layout_columns(call->layout), &p->block_columns);
}

static int describe_problem(tl_plan* plan, const tl_call* call, const tensors* all, bool merge, tl_softmax_problem* p) {
  const tl_softmax_call* s = &call->softmax;
  p->columns = tl_from_end(&s->dims, 0), p->rows = tl_dims_count(&s->dims) / p->columns;
  p->causal_rows = s->causal ? tl_from_end(&s->dims, 1) : 0, p->causal_shift = s->causal_shift;
  p->scale = s->scale, p->backward = s->backward, p->zero_if_empty = s->zero_if_empty;
  p->term_count = s->backward ? 0 : call->input_count - 1;
  for (int i = 0; i < OPERANDS; i++) {
    const tl_tensor* t = &all->of[i];
    if (t->rank < 0) continue;
    *operand_of(p, i) = (tl_softmax_operand){t->data, t->dtype, i >= FIRST_TERM && s->keeps[i - FIRST_TERM],
                                             .column_stride = tl_stride_from_end(t, 0)};
  }
  set_axes(p, all, &s->dims, merge);
  return call->layout ? set_blocks(plan, p, all, call) : 0;
}

static int plan_reference(tl_plan* plan, const tl_softmax_problem* p) {
  if (!plan->card) return TL_PLAN_ON_CPU(plan, tl_softmax_on_cpu, p);
  const tl_launch launch = {"reference/softmax", "softmax_reference", .grid = tl_least(p->rows, 65536),
                            .block = p->columns <= 1024    ? 32
                                     : p->columns <= 65536 ? 128
                                                           : 512};
  return TL_PLAN_KERNEL(plan, launch, p);
}

static void cut_dense_rows(tl_plan* plan, const tl_softmax_traits* t, const tl_softmax_config* c,
                           tl_softmax_plan* spread) {
  spread->parts = c->cluster * c->split, spread->alignment = t->alignment;
  spread->slice_vectors =
      (int32_t)tl_round_up(tl_divide_up(t->vectors, spread->parts), tl_most(t->alignment / t->length, 1));
  spread->capacity = (int32_t)tl_least(spread->capacity, tl_divide_up(spread->slice_vectors, c->threads_per_row));
  if (c->split > 1) spread->partials = tl_plan_temporary(plan, TL_F32, (tl_dims){3, {t->rows, spread->parts, 2}}).data;
}

// How rows are cut and dealt out to thread blocks.
static int spread_rows(tl_plan* plan, const tl_call* call, const tl_choice* choice, tl_softmax_plan* spread) {
  const tl_softmax_config* c = (const tl_softmax_config*)choice->config.at;
  tl_softmax_traits t;
  TL_TRY(tl_softmax_traits_of(call, plan->card, choice->backend, &t));
  *spread = (tl_softmax_plan){c->algorithm == TL_TWO_PASS, t.scored, c->block_threads, .parts = 1,
                              .lane_shift = __builtin_ctz((unsigned)c->threads_per_row)};
  if (c->algorithm == TL_TILED) return tl_cut_tiles(&t, c, spread), 0;
  if (c->algorithm == TL_REGISTERS) return spread->in_registers = true, 0;
  spread->planes = t.held_bytes / TL_VECTOR_BYTES;
  spread->capacity = c->shared_kib * 1024 / (c->block_threads * t.held_bytes);
  if (call->layout) {
    TL_TRY(tl_deal_sparse_rows(plan, call->layout, &t, c, spread));
  } else {
    cut_dense_rows(plan, &t, c, spread);
  }
  spread->shared_bytes = spread->capacity * c->block_threads * t.held_bytes;
  return 0;
}

#define BY_DTYPE(name) \
  { name "_bf16", name "_f16", name "_f32" }
#define BY_KIND(rows) \
  { BY_DTYPE(rows "_softmax_forward"), BY_DTYPE(rows "_softmax_scored"), BY_DTYPE(rows "_softmax_backward") }

static tl_launch launch_for(const tl_softmax_problem* p, const tl_softmax_plan* spread) {
  static const char* const MODULES[] = {"softmax/dense", "softmax/tiled", "softmax/sparse", "softmax/registers"};
  static const char* const KERNELS[4][3][3] = {BY_KIND("dense"), BY_KIND("tiled"), BY_KIND("sparse"), BY_KIND("held")};
  const int rows = spread->in_registers ? 3 : p->block ? 2 : spread->tile_rows > 0;
  const int rows_a_block = spread->tile_rows ? spread->tile_rows : spread->block_threads >> spread->lane_shift;
  return (tl_launch){
      .module = MODULES[rows],
      .kernel = KERNELS[rows][p->backward ? 2 : spread->scored][p->x.dtype],
      .grid = p->block ? p->shape[0] * spread->task_count : tl_divide_up(p->rows, rows_a_block) * spread->parts,
      .block = spread->block_threads,
      .cluster = spread->partials ? 1 : spread->parts,
      .shared = spread->shared_bytes,
      .early = true};
}

static int plan_softmax(tl_plan* plan, const tl_call* call, const tl_choice* choice) {
  tensors all = tensors_of(call);
  tl_softmax_params params = {.phase = TL_SOFTMAX_WHOLE, .scale = (float)call->softmax.scale};
  if (choice->backend != TL_REFERENCE) TL_TRY(make_readable(plan, &call->softmax, &all));
  const bool in_registers =
      choice->backend != TL_REFERENCE && ((const tl_softmax_config*)choice->config.at)->algorithm == TL_REGISTERS;
  TL_TRY(describe_problem(plan, call, &all, !call->layout && !in_registers, &params.problem));
  if (choice->backend == TL_REFERENCE) return plan_reference(plan, &params.problem);
  TL_TRY(spread_rows(plan, call, choice, &params.plan));
  if (in_registers) tl_order_rows(&params.problem, &params.plan);
  const tl_launch launch = launch_for(&params.problem, &params.plan);
  if (params.plan.partials) {
    params.phase = TL_SOFTMAX_REDUCE;
    TL_TRY(TL_PLAN_KERNEL(plan, launch, &params));
    params.phase = TL_SOFTMAX_FINISH;
  }
  return TL_PLAN_KERNEL(plan, launch, &params);
}

const tl_planner tl_softmax_planner = {plan_softmax, .has_hopper = true, .refusal = tl_row_refusal,
                                       .configurer = &tl_softmax_configurer};
