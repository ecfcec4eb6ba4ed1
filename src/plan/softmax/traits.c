// What the choice of a config needs to know of a softmax call and of the card, as plain numbers.
#include <stdlib.h>

#include "ops/layout/layout.h"
#include "plan/rows/rows.h"
#include "plan/softmax/config.h"

enum { LINE_BYTES = 128, ALIGNED_FROM = 8 * LINE_BYTES };  // narrower rows would waste too much on cutting at a line

enum { MANY_ROWS = 1 << 20 };

_Static_assert(sizeof(tl_softmax_traits) <= sizeof(tl_traits), "the traits must fit");

// The blocks in the longest row, leaving out the longest tenth of the values.
static void* find_long_row(const void* subject, const int64_t* settings) {
  (void)settings;
  const tl_layout* l = subject;
  int32_t *in_rows_of = calloc((size_t)l->block_cols + 1, sizeof *in_rows_of), longest = l->block_cols;
  tl_table* found = in_rows_of ? tl_table_create(1, sizeof longest) : tl_refuse("out of host memory");
  for (int row = 0; found && row < l->heads * l->block_rows; row++) {
    const int32_t blocks = l->row_starts[row + 1] - l->row_starts[row];
    in_rows_of[blocks] += blocks;
  }
  for (int64_t left_out = 0; found && longest > 0; longest--) {
    left_out += in_rows_of[longest];
    if (10 * left_out > l->nnz) break;
  }
  if (found) *(int32_t*)found->data = longest;
  free(in_rows_of);
  return found;
}

// The vectors of shared memory that one of x takes: with its terms beside it, and later as f32 scores.
static int scored_planes(const tl_call* call, int length) {
  int planes = 1;
  for (int i = 1; i < call->input_count; i++) planes += tl_dtype_size(call->inputs[i]->dtype) == 2 ? 1 : length / 4;
  return (int)tl_most(planes, length / 4);
}

static bool is_one_run(const tl_call* call) {
  for (int i = 0; i <= call->input_count; i++) {
    const tl_tensor* t = i < call->input_count ? call->inputs[i] : call->outputs[0];
    if ((uintptr_t)t->data % TL_VECTOR_BYTES || t->dtype != call->outputs[0]->dtype || !tl_is_contiguous(t))
      return false;
  }
  return true;
}

static bool is_loadable(const tl_call* call) {
  const tl_tensor* out = call->outputs[0];
  const int64_t columns = out->shape[out->rank - 1];
  for (int i = 0; i <= call->input_count; i++) {
    const tl_tensor* t = i < call->input_count ? call->inputs[i] : out;
    if (tl_dtype_size(t->dtype) > 4 || tl_stride_from_end(t, 0) != 1) return false;
    if (tl_longest_lead(t, TL_VECTOR_BYTES / tl_dtype_size(t->dtype)) > 0) return false;
  }
  return out->dtype == call->inputs[0]->dtype && tl_dtype_size(out->dtype) == 2 && out->rank <= 4 && columns % 8 == 0;
}

static int largest_cluster(const tl_card* card) {
  int cluster = TL_SOFTMAX_MAX_CLUSTER;
  while (cluster > 1 && card->clusters[cluster] == 0) cluster /= 2;
  return cluster;
}

// Leaves only what one row has of its own. Its vectors then start at its first element, wherever that lies.
static void forget_batch(tl_softmax_traits* t) {
  t->batch_invariant = true, t->tileable = t->loadable = false, t->rows = MANY_ROWS, t->alignment = 1;
  if (!t->block) t->vectors = tl_most(tl_divide_up(t->columns, t->length), 1);
}

int tl_softmax_traits_of(const tl_call* call, const tl_card* card, tl_backend backend, void* traits) {
  const tl_softmax_call* s = &call->softmax;
  const tl_layout* l = call->layout;
  const tl_table* long_row = l ? tl_layout_derive(l, &(tl_recipe){.make = find_long_row, .drop = tl_table_drop}) : NULL;
  if (l && !long_row) return -1;
  tl_softmax_traits* t = traits;
  t->dtype = call->inputs[0]->dtype, t->out_dtype = call->outputs[0]->dtype;
  t->backward = s->backward, t->causal = s->causal, t->terms = s->backward ? 0 : call->input_count - 1;
  t->block = l ? l->block : 0, t->nnz = l ? l->nnz : 0;
  t->columns = tl_from_end(&s->dims, 0), t->rows = tl_most(tl_dims_count(&s->dims) / tl_most(t->columns, 1), 1);

  const int size = tl_dtype_size(t->dtype);
  t->length = TL_VECTOR_BYTES / size, t->alignment = t->columns * size >= ALIGNED_FROM ? LINE_BYTES / size : t->length;
  const int64_t elements = l ? (int64_t) * (const int32_t*)long_row->data * l->block
                             : t->columns + tl_longest_lead(call->outputs[0], t->alignment);
  t->vectors = tl_most(tl_divide_up(elements, t->length), 1);
  t->scored = !s->backward && (t->terms > 0 || s->scale <= 0);
  t->held_bytes = TL_VECTOR_BYTES * (t->scored ? scored_planes(call, t->length) : call->input_count);
  t->tileable = !l && !t->scored && is_one_run(call);
  t->loadable = !l && t->scored && t->rows <= INT32_MAX && is_loadable(call);
  if (call->batch_invariant) forget_batch(t);

  t->sms = card->sms, t->most_shared_kib = card->shared_bytes / 1024 - 1;  // the reductions take the rest
  t->most_cluster = backend == TL_HOPPER && !l ? largest_cluster(card) : 1;
  return 0;
}
