// The gradients of RMSNorm and LayerNorm: from a call and a config to launches. The kernel is simple because it is
// given regular rows; operands that are not so are first copied.
#include "plan/rows/norm_backward.h"

enum { TEAMS_A_THREAD = 8, DEEPEST_SUM = TL_ROW_THREADS / 8 };  // of sum_columns, whose reads then still fill sectors
enum { LEAST_PACED_STEPS = 16, LEAST_PACED_THREADS = 256 };     // of a block; with fewer, a pace gains nothing

// The kernel writes dx in the dtype in which it reads dy.
static tl_dtype working_dtype(const tl_call* call) { return tl_dtype_beside(call->inputs[0]->dtype, call->outputs[0]); }

// How far into a vector an operand's first row starts, and each later row beyond that.
typedef struct {
  int64_t first, step;
  bool regular;  // one stride leads from row to row, and the kernel reads this dtype
} lead;

static lead lead_of(const tl_tensor* t, tl_dtype working) {
  const tl_dims dims = tl_dims_of(t);
  const int length = tl_vector_length(working);
  tl_row_operand o;
  const tl_rows rows = tl_line_up(&dims, &(tl_row_binding){t, &o}, 1);
  return (lead){(int64_t)((uintptr_t)t->data / tl_dtype_size(t->dtype) % length), o.strides[0] % length,
                rows.rank == 1 && o.column_stride == 1 && t->dtype == tl_dtype_beside(working, t)};
}

static bool has_lead(const tl_tensor* t, tl_dtype working, lead wanted) {
  const lead own = lead_of(t, working);
  return own.regular && own.first == wanted.first && own.step == wanted.step;
}

// Rows may start inside a vector if they do so alike in every operand.
static lead common_lead(const tl_call* call) {
  const tl_dtype working = working_dtype(call);
  const lead of_dx = lead_of(call->outputs[0], working), aligned = {0, 0, true};
  bool shared = of_dx.regular && !call->batch_invariant && call->outputs[0]->dtype == call->inputs[0]->dtype;
  for (int i = 0; i <= tl_most(call->norm.residual, 1); i++) shared &= has_lead(call->inputs[i], working, of_dx);
  return shared ? of_dx : aligned;
}

static int traits_of(const tl_call* call, const tl_card* card, tl_backend backend, void* traits) {
  const lead common = common_lead(call);
  tl_row_traits* t = traits;
  t->dtype = working_dtype(call), t->reduces = true;
  t->planes = 1 + tl_planes_beside(t->dtype, call->inputs[1]) +
              tl_planes_beside(t->dtype, tl_input_at(call, call->norm.residual));
  tl_measure_rows(call, card, backend, call->outputs[0], common.first || common.step ? tl_vector_length(t->dtype) : 1,
                  t);
  return 0;
}

// A temporary whose rows have this lead.
static tl_tensor led_temporary(tl_plan* plan, tl_dtype dtype, tl_dims dims, int length, lead wanted) {
  const int64_t columns = dims.at[dims.rank - 1];
  dims.at[dims.rank - 1] = tl_round_up(columns + wanted.first, length) + wanted.step;
  tl_tensor t = tl_plan_temporary(plan, dtype, dims);
  t.shape[t.rank - 1] = columns, t.data = (char*)t.data + wanted.first * tl_dtype_size(dtype);
  return t;
}

// Replaces an operand that the kernel cannot take as it is. What the kernel reads is copied.
static int make_regular(tl_plan* plan, tl_tensor* t, tl_dtype dtype, tl_dtype working, lead common, bool is_read) {
  if (t->rank == 0 || (t->dtype == dtype && has_lead(t, working, common))) return 0;
  const tl_tensor given = *t;
  *t = led_temporary(plan, dtype, tl_dims_of(t), tl_vector_length(working), common);
  return is_read ? tl_plan_copy(plan, t, &given, 0) : 0;
}

static int make_all_regular(tl_plan* plan, tl_norm_tensors* all, tl_dtype working, lead common) {
  TL_TRY(make_regular(plan, &all->dy, working, working, common, true));
  TL_TRY(make_regular(plan, &all->x, tl_dtype_beside(working, &all->x), working, common, true));
  TL_TRY(make_regular(plan, &all->residual, tl_dtype_beside(working, &all->residual), working, common, true));
  if (all->weight.dtype == TL_F64) TL_TRY(tl_plan_clone(plan, &all->weight, TL_F32, &all->weight));
  return make_regular(plan, &all->out, working, working, common, false);
}

// As many groups of blocks as the card holds. A team's rows must all have one lead, so it skips whole periods of them.
static int64_t count_groups(const tl_card* card, const tl_norm_backward_config* c, int64_t rows, int length,
                            lead common) {
  const tl_row_sharing* s = &c->sharing;
  const int rows_a_group = s->block_threads / s->threads_per_row;
  const int64_t held = (int64_t)c->blocks_per_sm * card->clusters[s->cluster] / s->split;
  int64_t period = 1;
  while (period * rows_a_group * common.step % length) period *= 2;
  return tl_least(tl_most(held / period, 1) * period, tl_divide_up(rows, rows_a_group));
}

// Points the problem's dweight or dbias at the rows that the blocks leave, and has `sums` add those up.
static void redirect(tl_plan* plan, tl_row_operand* operand, int length, lead common, tl_column_sums* sums) {
  if (!operand->data) return;
  const tl_tensor rows = led_temporary(plan, TL_F32, (tl_dims){2, {sums->teams, sums->columns}}, length, common);
  const int matrix = sums->to[0] != NULL;
  sums->from[matrix] = rows.data, sums->to[matrix] = operand->data, sums->pitch = rows.strides[0];
  operand->data = rows.data, operand->strides[0] = rows.strides[0];
}

static int plan_column_sums(tl_plan* plan, tl_column_sums* sums) {
  const int64_t depth = tl_least(tl_power_above(sums->teams / TEAMS_A_THREAD), DEEPEST_SUM);
  sums->depth_shift = __builtin_ctzll((uint64_t)depth);
  sums->blocks = (int32_t)tl_divide_up(sums->columns, TL_ROW_THREADS / depth);
  const int64_t matrices = (sums->to[0] != NULL) + (sums->to[1] != NULL);
  const tl_launch launch = {"norm/backward", "sum_columns", matrices * sums->blocks, TL_ROW_THREADS, .early = true};
  return TL_PLAN_KERNEL(plan, launch, sums);
}

// A block may be a step and a quarter ahead of the mean. With less than a step it would always wait to hear the count.
// Rows that start inside a vector are not held back by memory, so they run free.
static tl_pace pace_of(const tl_plan* plan, const tl_row_traits* t, const tl_row_sharing* s, int64_t groups,
                       int64_t rows) {
  const int64_t blocks = groups * s->cluster;
  const int64_t steps = tl_divide_up(rows, s->block_threads / s->threads_per_row) * s->cluster;
  const bool pays = s->split == 1 && s->block_threads >= LEAST_PACED_THREADS && steps >= LEAST_PACED_STEPS * blocks;
  if (!pays || t->alignment > 1 || steps > INT32_MAX / 2) return (tl_pace){0};
  return (tl_pace){plan->places.counters, (int32_t)steps, (int32_t)(blocks * 5 / 4)};
}

// The rows of dweight that the blocks leave. The last block may have more teams than there are rows left.
static int32_t count_partial_rows(const tl_norm_backward_params* params, const tl_row_sharing* s, int64_t groups) {
  const int kept = params->column_threads / s->threads_per_row;
  const int64_t before_last = params->teams - s->block_threads / s->threads_per_row;
  return (int32_t)((groups - 1) * kept + tl_least(kept, params->problem.rows.count - before_last));
}

static int plan_kernels(tl_plan* plan, const tl_call* call, const tl_choice* choice, tl_norm_problem p, lead common) {
  static const char* const KERNELS[2][3][2] = {TL_NORM_KERNELS("rmsnorm_backward"),
                                               TL_NORM_KERNELS("layernorm_backward")};
  const tl_norm_backward_config* c = (const tl_norm_backward_config*)choice->config.at;
  const tl_row_sharing* s = &c->sharing;
  tl_row_traits t = {0};
  TL_TRY(traits_of(call, plan->card, choice->backend, &t));
  const int length = tl_vector_length(t.dtype);
  const int64_t groups = count_groups(plan->card, c, p.rows.count, length, common);
  const int rounds = TL_NORM_ROUNDS << p.centred;  // LayerNorm's have twice the sums
  tl_norm_backward_params params = {.problem = p,
                                    .cut = tl_cut_rows(plan, &t, s, p.rows.count, rounds),
                                    .teams = (int32_t)groups * (s->block_threads / s->threads_per_row),
                                    .stages = c->stages,
                                    .stage_planes = t.planes,
                                    .column_threads = tl_column_threads(&t, s->threads_per_row, s->block_threads),
                                    .eps = (float)p.eps,
                                    .share = 1 / (float)p.rows.columns,
                                    .pace = pace_of(plan, &t, s, groups, p.rows.count)};
  tl_column_sums sums = {.columns = p.rows.columns, .teams = count_partial_rows(&params, s, groups)};
  redirect(plan, &params.problem.dweight, length, common, &sums);
  redirect(plan, &params.problem.dbias, length, common, &sums);

  tl_row_cut* cut = &params.cut;
  cut->planes = c->stages * t.planes, cut->capacity = TL_NORM_OWN_COLUMNS / length;
  const tl_launch launch = tl_row_launch("norm/backward", KERNELS[p.centred][t.dtype][p.x.dtype != t.dtype], s, groups,
                                         tl_norm_backward_bytes(&t, s->threads_per_row, s->block_threads, c->stages));
  const int first_round = p.centred ? TL_NORM_MEAN_ROUND : TL_NORM_SPREAD_ROUND;
  for (cut->round = cut->partials ? first_round : TL_NORM_ROUNDS; cut->round <= TL_NORM_ROUNDS; cut->round++) {
    TL_TRY(TL_PLAN_KERNEL(plan, launch, &params));
  }
  return plan_column_sums(plan, &sums);
}

static int plan_norm_backward(tl_plan* plan, const tl_call* call, const tl_choice* choice) {
  const tl_tensor* dx = call->outputs[0];
  if (choice->backend == TL_REFERENCE || tl_count_of(dx) == 0) return tl_plan_norm_reference(plan, call);
  const lead common = common_lead(call);
  tl_norm_tensors all = tl_norm_tensors_of(call);
  TL_TRY(make_all_regular(plan, &all, working_dtype(call), common));
  TL_TRY(plan_kernels(plan, call, choice, tl_norm_problem_of(call, &all), common));
  return all.out.data == dx->data ? 0 : tl_plan_copy(plan, dx, &all.out, 0);
}

static const tl_configurer CONFIGURER = {tl_norm_backward_fields,   {"heuristic", "asked for"}, traits_of,
                                         tl_complete_norm_backward, tl_list_norm_backward,      tl_row_key};

const tl_planner tl_norm_backward_planner = {plan_norm_backward, .has_hopper = true, .refusal = tl_row_refusal,
                                             .configurer = &CONFIGURER};
