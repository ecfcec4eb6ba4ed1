// The least bytes that a product must move: its results, and of its inputs what some result depends on.
#include <math.h>

#include "core/error.h"
#include "ops/gemm/parts.h"
#include "ops/layout/layout.h"
#include "ops/positions.h"

static double ratio(int64_t part, int64_t whole) { return (double)part / (double)tl_most(whole, 1); }

static double share_of_groups(const tl_gemm_call* g) {
  if (g->shape != TL_SHAPE_M_GROUPS) return 1;
  const int64_t groups = g->offsets->count - 1;
  return ratio(g->offsets->unseen ? tl_least(groups, g->m) : g->offsets->rises, groups);
}

static void* count_filled_rows(const void* subject, const int64_t* settings) {
  (void)settings;
  const tl_layout* l = subject;
  tl_table* count = tl_table_create(1, sizeof(int64_t));
  for (int row = 0; count && row < l->heads * l->block_rows; row++) {
    *(int64_t*)count->data += l->row_starts[row + 1] > l->row_starts[row];
  }
  return count;
}

// Of a layout's block rows, those that hold a block.
static int share_of_rows(const tl_layout* l, double* share) {
  const tl_table* count =
      l ? tl_layout_derive(l, &(tl_recipe){.make = count_filled_rows, .drop = tl_table_drop}) : NULL;
  if (count) *share = ratio(*(const int64_t*)count->data, (int64_t)l->heads * l->block_rows);
  return count ? 0 : -1;
}

static int share_factors(const tl_call* call, double shares[2]) {
  const tl_gemm_call* g = &call->gemm;
  const int64_t gathered = g->gather ? tl_positions_reach(g->gather, g->gathered_lines) : 0;
  if (gathered < 0) return -1;
  shares[0] = g->gather ? ratio(gathered, g->gathered_lines) : 1, shares[1] = share_of_groups(g);
  if (g->shape == TL_SHAPE_SAMPLED || g->sparse_b) TL_TRY(share_of_rows(call->layout, &shares[0]));
  return call->layout && !g->sparse_b ? share_of_rows(tl_layout_transposed(call->layout), &shares[1]) : 0;
}

static double share_of_operand(const tl_call* call, const tl_bound_step* bound) {
  const tl_gemm_call* g = &call->gemm;
  const tl_layout* l = call->layout;
  const tl_dims dims = tl_dims_of(call->inputs[bound->input]);
  if (bound->step.kind == TL_STEP_ADD && bound->step.a == 0) return 0;
  if (tl_from_end(&dims, 1) == 1 || bound->blocked) return 1;
  if (bound->per_batch) return share_of_groups(g);
  if (tl_from_end(&dims, 0) == 1) return 1;
  if (g->shape == TL_SHAPE_TRIANGLE) return ratio(g->m + 1, 2 * g->m);
  return g->shape == TL_SHAPE_SAMPLED ? ratio(l->nnz, (int64_t)l->heads * l->block_rows * l->block_cols) : 1;
}

// What is broadcast by a stride of 0 is read once.
static double distinct_bytes(const tl_tensor* t) {
  double bytes = tl_dtype_size(t->dtype);
  for (int axis = 0; axis < t->rank; axis++) bytes *= (double)(t->strides[axis] ? t->shape[axis] : t->shape[axis] > 0);
  return bytes;
}

int tl_count_traffic(tl_call* call) {
  const tl_gemm_call* g = &call->gemm;
  double shares[TL_MAX_INPUTS];
  for (int i = 0; i < call->output_count; i++) call->bytes += tl_bytes_of(call->outputs[i]);
  if (call->bytes == 0) return 0;
  for (int i = 0; i < call->input_count; i++) shares[i] = 1;
  if (g->factors) TL_TRY(share_factors(call, shares));
  for (const tl_bound_step* bound = g->steps; bound < g->steps + g->step_count; bound++) {
    if (bound->input >= 0) shares[bound->input] = share_of_operand(call, bound);
  }
  for (int i = 0; i < call->input_count; i++) {
    const double bytes = distinct_bytes(call->inputs[i]);
    for (int earlier = 0; earlier < i; earlier++) {
      const tl_tensor* other = call->inputs[earlier];
      if (other->data == call->inputs[i]->data && distinct_bytes(other) == bytes) shares[i] -= shares[earlier];
    }
    shares[i] = fmax(shares[i], 0);
    call->bytes += round(shares[i] * bytes);
  }
  return 0;
}
