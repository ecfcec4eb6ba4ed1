// The rules of the kernels of the norms and of cross-entropy.
#include <string.h>

#include "abi/cross_entropy.h"
#include "audit.h"
#include "core/dtype.h"
#include "reference/norm.h"

enum { STATIC_BYTES = 1024, SAMPLED_ROWS = 70 };

void audit_row_operand(const audit* a, use how, const tl_rows* rows, const tl_row_operand* o, int64_t columns) {
  int64_t sizes[TL_MAX_RANK], strides[TL_MAX_RANK];
  memcpy(sizes, rows->shape, sizeof rows->shape), memcpy(strides, o->strides, sizeof o->strides);
  sizes[rows->rank] = columns, strides[rows->rank] = o->column_stride;
  if (o->data) audit_memory(a, how, o->data, o->dtype, rows->rank + 1, sizes, strides);
}

static int length_of(tl_dtype dtype) { return TL_ROW_VECTOR_BYTES / tl_dtype_size(dtype); }

static int64_t first_element(const tl_rows* rows, const tl_row_operand* o, int64_t row) {
  return (uintptr_t)o->data / tl_dtype_size(o->dtype) + tl_row_start(rows, o, row);
}

// The slices cover every row, and meet in a cluster or in partials that a later launch reads.
static void audit_cut(const audit* a, const tl_rows* rows, const tl_row_cut* cut, const tl_row_operand* guide,
                      tl_dtype dtype, int rounds) {
  const tl_launch* launch = &a->action->launch;
  const int64_t slice = (int64_t)cut->slice_vectors * length_of(dtype);
  CHECK(strstr(launch->kernel, tl_format("_%s", tl_dtypes[dtype].name).s) && launch->block <= TL_ROW_THREADS);
  CHECK(1 << cut->lane_shift <= launch->block && (launch->cluster == 1 || 1 << cut->lane_shift == launch->block));
  CHECK(launch->cluster == (cut->partials || rounds == 0 ? 1 : cut->parts));
  CHECK(cut->capacity >= 1 && launch->shared >= cut->capacity * cut->planes * launch->block * TL_ROW_VECTOR_BYTES);
  CHECK(launch->shared + STATIC_BYTES <= a->plan->card->shared_bytes);
  CHECK(slice % cut->alignment == 0 && slice <= INT32_MAX && (!a->call->batch_invariant || cut->alignment == 1));
  CHECK(cut->round == rounds || (cut->partials && a->action->next->launch.kernel == launch->kernel));
  if (cut->partials) audit_run(a, TEMPORARY, cut->partials, rounds * rows->count * cut->parts * 2 * sizeof(float));
  for (int64_t row = 0; row < tl_least(rows->count, SAMPLED_ROWS); row++) {
    CHECK(first_element(rows, guide, row) % cut->alignment + rows->columns <= cut->parts * slice);
  }
}

static void audit_a_block_a_slice(const audit* a, const tl_rows* rows, const tl_row_cut* cut) {
  const tl_launch* launch = &a->action->launch;
  CHECK(launch->grid == tl_divide_up(rows->count, launch->block >> cut->lane_shift) * cut->parts);
}

static void audit_norm_rows(const audit* a, const tl_norm_problem* p) {
  const tl_row_operand *read[] = {&p->x, &p->residual, &p->weight, &p->bias, &p->dy}, *written[] = {&p->out, &p->sum};
  CHECK(p->rows.count * p->rows.columns == tl_count_of(a->call->outputs[0]));
  for (int i = 0; i < COUNT(read); i++) audit_row_operand(a, READS, &p->rows, read[i], p->rows.columns);
  for (int i = 0; i < COUNT(written); i++) audit_row_operand(a, WRITES, &p->rows, written[i], p->rows.columns);
}

// How many planes it takes beside rows of this dtype.
static int audit_companion(const tl_row_operand* o, tl_dtype rows) {
  CHECK(!o->data || o->dtype == rows || o->dtype == TL_F32);
  return o->data ? tl_dtype_size(o->dtype) / tl_dtype_size(rows) : 0;
}

// Whatever a row's lead, the kernel reads whole aligned vectors.
static void audit_term(const audit* a, const tl_norm_params* params, const tl_row_operand* term) {
  const tl_norm_problem* p = &params->problem;
  const int length = length_of(p->x.dtype), size = tl_dtype_size(term->dtype);
  CHECK(term->dtype == (strstr(a->action->launch.kernel, "_by_f32") ? TL_F32 : p->x.dtype));
  for (int64_t row = 0; row < tl_least(p->rows.count, SAMPLED_ROWS); row++) {
    const int64_t lead = first_element(&p->rows, &p->out, row) % params->cut.alignment % length;
    const char* first = (const char*)term->data + lead * (params->shift_pitch - 1) * size;
    CHECK((uintptr_t)first % TL_ROW_VECTOR_BYTES == 0 && term->column_stride == 1);
    audit_run(a, READS, first, tl_round_up(lead + p->rows.columns, length) * size);
  }
}

void audit_norm(audit* a) {
  const tl_norm_params* params = a->action->params;
  const tl_norm_problem* p = &params->problem;
  CHECK(p->centred == (a->action->launch.kernel[0] == 'l') && p->out.dtype <= TL_F32 && p->sum.dtype <= TL_F32);
  CHECK(params->cut.planes == 1 + audit_companion(&p->residual, p->x.dtype));
  audit_norm_rows(a, p);
  audit_cut(a, &p->rows, &params->cut, &p->out, p->x.dtype, TL_NORM_ROUNDS);
  audit_a_block_a_slice(a, &p->rows, &params->cut);
  if (p->weight.data) audit_term(a, params, &p->weight);
  if (p->bias.data) audit_term(a, params, &p->bias);
}

// The kernel loads each slice once, and reads and writes whole vectors without asking.
void audit_plain_norm(audit* a) {
  const tl_norm_params* params = a->action->params;
  const tl_norm_problem* p = &params->problem;
  const tl_row_cut* cut = &params->cut;
  const int length = length_of(p->x.dtype);
  audit_norm(a);
  CHECK(!p->residual.data && !cut->partials && cut->capacity << cut->lane_shift >= cut->slice_vectors);
  CHECK(p->out.dtype == p->x.dtype && p->x.column_stride == 1 && p->out.column_stride == 1);
  CHECK(cut->alignment % length == 0);
  for (int64_t row = 0; row < p->rows.count; row += row < SAMPLED_ROWS ? 1 : row / 3) {
    CHECK((first_element(&p->rows, &p->x, row) - first_element(&p->rows, &p->out, row)) % length == 0);
  }
}

// The blocks' steps bring the counter back to zero.
static void audit_pace(const audit* a, const tl_norm_backward_params* params, int rows_a_block) {
  int64_t steps = 0;
  for (int64_t first = 0; first < params->teams; first += rows_a_block) {
    steps += tl_divide_up(params->problem.rows.count - first, params->teams) * params->cut.parts;
  }
  CHECK(params->pace.started == a->plan->places.counters && params->pace.steps == steps);
}

// A thread's vectors are aligned in each of its rows, in every operand.
static void audit_regular(const tl_norm_backward_params* params, const tl_row_operand* o, int64_t rows) {
  const tl_norm_problem* p = &params->problem;
  for (int64_t row = 0; o->data && row < rows; row += row < SAMPLED_ROWS ? 1 : row / 3) {
    const int64_t lead = first_element(&p->rows, &p->out, row % params->teams) % params->cut.alignment;
    CHECK(o->column_stride == 1 && (first_element(&p->rows, o, row) - lead) % length_of(o->dtype) == 0);
  }
}

void audit_norm_backward(audit* a) {
  const tl_norm_backward_params* params = a->action->params;
  const tl_norm_problem* p = &params->problem;
  const tl_row_cut* cut = &params->cut;
  const tl_launch* launch = &a->action->launch;
  const tl_dtype dtype = p->dy.dtype;
  const int rows_a_block = launch->block >> cut->lane_shift;
  const int kept = params->column_threads >> cut->lane_shift;
  const int64_t groups = launch->grid / cut->parts, rows_before_last = params->teams - rows_a_block;
  const tl_rows teams = {1, {(groups - 1) * kept + tl_least(kept, p->rows.count - rows_before_last)}};
  CHECK(p->centred == (launch->kernel[0] == 'l') && !strstr(launch->kernel, "_by_f32") == (p->x.dtype == dtype));
  CHECK(p->rows.rank == 1 && p->out.dtype == dtype && p->weight.dtype <= TL_F32);
  CHECK(launch->grid == (int64_t)params->teams / rows_a_block * cut->parts &&
        params->teams - rows_a_block < p->rows.count);
  CHECK(cut->slice_vectors * length_of(dtype) <= TL_NORM_OWN_COLUMNS << cut->lane_shift);
  CHECK(params->stage_planes == 1 + audit_companion(&p->x, dtype) + audit_companion(&p->residual, dtype));
  CHECK(cut->planes == params->stages * params->stage_planes);
  CHECK(launch->shared ==
        TL_NORM_OWN_COLUMNS * (params->column_threads * 4 + launch->block * cut->planes * tl_dtype_size(dtype)));
  CHECK(launch->shared + 2 * STATIC_BYTES <= a->plan->card->shared_bytes);
  CHECK(kept >= 1 && params->column_threads % 32 == 0 && launch->block % params->column_threads == 0);
  CHECK(params->column_threads == launch->block || cut->alignment == 1);
  audit_norm_rows(a, p);
  audit_cut(a, &p->rows, cut, &p->out, dtype, TL_NORM_ROUNDS);
  if (params->pace.started) audit_pace(a, params, rows_a_block);
  if (cut->partials && p->centred)
    audit_run(a, TEMPORARY, cut->partials, TL_NORM_ROUNDS * p->rows.count * cut->parts * 4 * sizeof(float));
  const tl_row_operand *rows[] = {&p->x, &p->dy, &p->residual, &p->out}, *sums[] = {&p->dweight, &p->dbias};
  for (int i = 0; i < COUNT(rows); i++) audit_regular(params, rows[i], p->rows.count);
  for (int i = 0; i < COUNT(sums); i++) {
    audit_regular(params, sums[i], teams.shape[0]), audit_row_operand(a, TEMPORARY, &teams, sums[i], p->rows.columns);
  }
}

void audit_column_sums(audit* a) {
  const tl_column_sums* p = a->action->params;
  const int matrices = a->call->output_count - 1;
  CHECK(a->action->launch.block == TL_ROW_THREADS && a->action->launch.grid == matrices * p->blocks);
  CHECK(p->blocks == tl_divide_up(p->columns, TL_ROW_THREADS >> p->depth_shift));
  for (int i = 0; i < matrices; i++) {
    CHECK(p->to[i] == a->call->outputs[1 + i]->data);
    audit_memory(a, TEMPORARY, p->from[i], TL_F32, 2, (int64_t[]){p->teams, p->columns}, (int64_t[]){p->pitch, 1});
  }
}

void audit_reference_norm(audit* a) {
  const tl_norm_reference* r = a->action->params;
  audit_norm_rows(a, &r->problem);
  if (r->pass != TL_NORM_ROWS) audit_run(a, TEMPORARY, r->moments, r->problem.rows.count * sizeof *r->moments);
  if (r->pass == TL_NORM_COLUMNS) audit_threads(a, r->problem.rows.columns);
}

// The kernels' parameters start with the reference's.
void audit_reference_cross_entropy(audit* a) {
  const tl_cross_entropy_problem* p = a->action->params;
  audit_row_operand(a, READS, &p->rows, &p->logits, p->rows.columns);
  audit_row_operand(a, WRITES, &p->rows, &p->out, p->backward ? p->rows.columns : 1);
  audit_row_operand(a, p->backward ? READS : WRITES, &p->rows, &p->lse, 1);
  audit_row_operand(a, READS, &p->rows, &p->dloss, 1);
  audit_run(a, READS, p->targets.at, p->rows.count * sizeof(int32_t));
}

void audit_cross_entropy(audit* a) {
  const tl_cross_entropy_params* params = a->action->params;
  const tl_cross_entropy_problem* p = &params->problem;
  CHECK(p->backward == !strstr(a->action->launch.kernel, "forward") && p->rows.columns > 0);
  CHECK(p->out.dtype <= TL_F32 && p->lse.dtype <= TL_F32 && p->dloss.dtype <= TL_F32);
  audit_reference_cross_entropy(a);
  audit_cut(a, &p->rows, &params->cut, p->backward ? &p->out : &p->logits, p->logits.dtype, !p->backward);
  audit_a_block_a_slice(a, &p->rows, &params->cut);
}
