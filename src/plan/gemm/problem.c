#include "plan/gemm/problem.h"

#include <string.h>

#include "ops/layout/layout.h"

// A matrix of the problem, and the tensor that it came from.
typedef struct {
  tl_matrix* matrix;
  const tl_tensor* tensor;
  int trailing;  // how many of the tensor's axes are not batch axes
} source;

typedef struct {
  int count;
  source at[TL_MOST_MATRICES];
} sources;

static void resolve(sources* all, tl_matrix* m, const tl_tensor* t, bool blocked, bool rowless) {
  *m = tl_matrix_of(t, blocked, rowless);
  all->at[all->count++] = (source){m, t, rowless ? 1 : 2};
}

static void resolve_steps(const tl_call* call, tl_problem* p, sources* all) {
  p->program.length = call->gemm.step_count, p->program.symmetric = p->shape == TL_SHAPE_TRIANGLE;
  for (int i = 0, maps = 0; i < p->program.length; i++) {
    const tl_bound_step* bound = &call->gemm.steps[i];
    tl_instruction* step = &p->program.steps[i];
    *step = (tl_instruction){bound->step.kind, bound->step.which, .a = bound->step.a, .b = bound->step.b};
    const tl_tensor* t = bound->input >= 0    ? call->inputs[bound->input]
                         : bound->output >= 0 ? call->outputs[bound->output]
                                              : NULL;
    if (t) resolve(all, &step->operand, t, bound->blocked, bound->per_batch);
    if (step->kind == TL_STEP_REDUCE && step->which < TL_DOWN) step->operand = tl_transposed(step->operand);
    if (bound->weight >= 0)
      step->weight = call->inputs[bound->weight]->data, step->weight_dtype = call->inputs[bound->weight]->dtype;
    if (bound->step.map) p->maps[step->which = maps++] = bound->step.map;
  }
}

// Only the last two batch axes are in it.
static void resolve_call(const tl_call* call, tl_problem* p, sources* all) {
  const tl_gemm_call* g = &call->gemm;
  memset(p, 0, offsetof(tl_problem, maps));
  p->shape = g->shape, p->outer = (int32_t)tl_from_end(&g->batch, 1), p->inner = (int32_t)tl_from_end(&g->batch, 0);
  p->m = (int32_t)g->m, p->n = (int32_t)g->n, p->k = (int32_t)g->k;
  p->multiplies = g->factors > 0, p->tf32 = g->tf32, p->fast = g->fast, p->sparse_b = g->sparse_b,
  p->reordered = g->reordered;
  p->batch_invariant = call->batch_invariant;
  p->offsets = g->offsets, p->gather = g->gather, p->order = g->order, p->layout = call->layout;
  p->gathers_k = g->gather && g->shape == TL_SHAPE_K_GROUPS, p->gathered_lines = (int32_t)g->gathered_lines;
  all->count = 0;
  for (int i = 0; i < g->factors; i++) {
    tl_matrix* m = i == 0 ? &p->a : &p->b;
    resolve(all, m, call->inputs[i], g->shape == TL_SHAPE_SPARSE_A && i == g->sparse_b, false);
    if (m->blocked && g->reordered) *m = tl_transposed(*m);
    p->formats[i] = i == 0 ? g->dtype : g->b_dtype;
    if (!tl_is_fp8(g->dtype) || g->scales[i].input < 0) continue;
    resolve(all, &p->scales[i].matrix, call->inputs[g->scales[i].input], false, false);
    p->scales[i].row_shift = g->scales[i].shifts[0], p->scales[i].col_shift = g->scales[i].shifts[1];
  }
  resolve_steps(call, p, all);
}

typedef struct {
  int64_t size;
  int from_end;  // the innermost of the batch axes that it merges, counting from the last
} batch_axis;

typedef struct {
  int count;  // at least two, the innermost or else the longest first
  batch_axis at[TL_MAX_RANK];
} batch_axes;

static int64_t stride_on(const source* s, batch_axis axis) {
  return tl_stride_from_end(s->tensor, s->trailing + axis.from_end);
}

static bool merges(const sources* all, batch_axis inner, batch_axis outer) {
  for (const source* s = all->at; s < all->at + all->count; s++) {
    if (stride_on(s, outer) != stride_on(s, inner) * inner.size) return false;
  }
  return true;
}

static void sort_longest_first(batch_axes* axes) {
  for (int next = 1; next < axes->count; next++) {
    for (batch_axis* axis = &axes->at[next]; axis > axes->at && axis->size > axis[-1].size; axis--) {
      const batch_axis longer = *axis;
      *axis = axis[-1], axis[-1] = longer;
    }
  }
}

static batch_axes merge_axes(const sources* all, const tl_dims* batch) {
  batch_axes axes = {0};
  for (int from_end = 0; from_end < batch->rank; from_end++) {
    const batch_axis axis = {tl_from_end(batch, from_end), from_end};
    if (axis.size > 1 && axes.count > 0 && merges(all, axes.at[axes.count - 1], axis)) {
      axes.at[axes.count - 1].size *= axis.size;
    } else if (axis.size > 1) {
      axes.at[axes.count++] = axis;
    }
  }
  if (axes.count > 2) sort_longest_first(&axes);
  while (axes.count < 2) axes.at[axes.count++] = (batch_axis){1, batch->rank};
  return axes;
}

// Fills in the problem of one turn of the loop over batch axes, and returns how many turns there are.
static int64_t nth_problem(const tl_call* call, int64_t turn, tl_problem* p) {
  sources all;
  resolve_call(call, p, &all);
  if (call->gemm.batch.rank < 2 || call->layout) return 1;
  const batch_axes axes = merge_axes(&all, &call->gemm.batch);
  p->inner = (int32_t)axes.at[0].size, p->outer = (int32_t)axes.at[1].size,
  p->order = axes.count == 2 ? p->order : NULL;
  int64_t turns = 1;
  for (source* s = all.at; s < all.at + all.count; s++) {
    s->matrix->inner = stride_on(s, axes.at[0]), s->matrix->outer = stride_on(s, axes.at[1]);
  }
  for (const batch_axis* axis = axes.at + 2; axis < axes.at + axes.count; turns *= axis++->size) {
    for (source* s = all.at; s < all.at + all.count; s++) {
      *s->matrix = tl_moved(*s->matrix, turn / turns % axis->size * stride_on(s, *axis));
    }
  }
  return turns;
}

void tl_first_problem(const tl_call* call, tl_problem* p) { nth_problem(call, 0, p); }

int tl_each_batch(const tl_call* call, tl_visitor* visit, const tl_errand* errand) {
  const int64_t taken = errand->plan->workspace_taken;
  tl_problem p;
  for (int64_t turn = 0, turns = 1; turn < turns; turn++) {
    turns = nth_problem(call, turn, &p), p.placed = errand->placed;
    TL_TRY(visit(errand, &p));
    errand->plan->workspace_taken = taken;
  }
  return 0;
}

int tl_list_matrices(tl_problem* p, tl_matrix* matrices[TL_MOST_MATRICES]) {
  int count = 0;
  matrices[count++] = &p->a, matrices[count++] = &p->b;
  for (int i = 0; i < 2; i++) {
    if (p->scales[i].matrix.data) matrices[count++] = &p->scales[i].matrix;
  }
  for (int i = 0; i < p->program.length; i++) {
    if (p->program.steps[i].operand.data) matrices[count++] = &p->program.steps[i].operand;
  }
  return count;
}

int tl_transpose_problem(tl_problem* p) {
  tl_matrix* matrices[TL_MOST_MATRICES];
  for (int i = 0, count = tl_list_matrices(p, matrices); i < count; i++) *matrices[i] = tl_transposed(*matrices[i]);
  for (int i = 0; i < p->program.length; i++) {
    if (p->program.steps[i].kind == TL_STEP_REDUCE) p->program.steps[i].which ^= TL_DOWN;
  }
  const tl_matrix a = p->a;
  const int32_t m = p->m;
  p->a = p->b, p->b = a, p->m = p->n, p->n = m;
  const tl_scales of_a = p->scales[0], of_b = p->scales[1];
  const tl_dtype format = p->formats[0];
  p->scales[0] = (tl_scales){of_b.matrix, of_b.col_shift, of_b.row_shift};
  p->scales[1] = (tl_scales){of_a.matrix, of_a.col_shift, of_a.row_shift};
  p->formats[0] = p->formats[1], p->formats[1] = format;
  if (!p->sparse_b) return 0;
  p->sparse_b = false, p->reordered = !p->reordered, p->layout = tl_layout_transposed(p->layout);
  return p->layout ? 0 : -1;
}

void tl_copy_program(tl_program* to, const tl_program* from) {
  memcpy(to, from, offsetof(tl_program, steps) + (size_t)from->length * sizeof *from->steps);
}

void tl_cut_columns(tl_problem* p, int first, tl_problem* rest) {
  *rest = *p;
  p->n = first, rest->n -= first, rest->b = tl_moved(p->b, first * p->b.col);
  for (tl_instruction* step = rest->program.steps; step < rest->program.steps + p->program.length; step++) {
    if (step->operand.data) step->operand = tl_moved(step->operand, first * step->operand.col);
    first >>= tl_is_gate(step->kind);
  }
}

void tl_cut_problem(tl_plan* plan, tl_problem* p, int count, tl_dtype dtype, tl_problem* rest) {
  *rest = *p;
  for (int i = 0; i < count; i++) rest->n >>= tl_is_gate(p->program.steps[i].kind);
  const int64_t width = tl_round_up(rest->n, 16 / tl_dtype_size(dtype));
  const tl_tensor between = tl_plan_temporary(
      plan, dtype, (tl_dims){4, {p->outer, p->shape == TL_SHAPE_M_GROUPS ? 1 : p->inner, p->m, width}});
  const tl_matrix m = tl_matrix_of(&between, false, false);

  rest->program.length = 1 + p->program.length - count;
  rest->program.steps[0] = (tl_instruction){TL_STEP_ADD, .a = 1, .operand = m};
  memcpy(&rest->program.steps[1], &p->program.steps[count],
         (size_t)(p->program.length - count) * sizeof(tl_instruction));
  rest->multiplies = rest->sparse_b = false, rest->k = 0, rest->gather = NULL, rest->layout = NULL;
  if (p->shape != TL_SHAPE_M_GROUPS && p->shape != TL_SHAPE_TRIANGLE)
    rest->shape = TL_SHAPE_DENSE, rest->offsets = NULL;

  p->program.length = count + 1;
  p->program.steps[count] = (tl_instruction){TL_STEP_STORE, .operand = m};
}
