// How the threads of a block, and the blocks of a cluster or a split, share a row.
#include "core/dtype.h"
#include "plan/rows/rows.h"

enum { KIB = 1024, MANY_ROWS = 1 << 20 };

_Static_assert(sizeof(tl_row_traits) <= sizeof(tl_traits), "the traits must fit");

// A batch_invariant row is shared out as in a very large batch, and its vectors start at its first element.
void tl_measure_rows(const tl_call* call, const tl_card* card, tl_backend backend, const tl_tensor* guide,
                     int64_t alignment, tl_row_traits* t) {
  const tl_dims dims = tl_dims_of(call->inputs[0]), leading = tl_leading(dims, 1);
  t->batch_invariant = call->batch_invariant;
  t->rows = t->batch_invariant ? MANY_ROWS : tl_most(tl_dims_count(&leading), 1), t->columns = tl_from_end(&dims, 0);
  t->alignment = t->batch_invariant ? 1 : (int32_t)alignment;
  const int64_t lead =
      tl_has_dense_rows(guide) || guide == call->outputs[0] ? tl_longest_lead(guide, t->alignment) : t->alignment - 1;
  t->vectors = tl_most(tl_divide_up(t->columns + lead, tl_vector_length(t->dtype)), 1);
  t->sms = card->sms, t->sm_shared_kib = card->sm_shared_bytes / KIB;
  t->most_shared_kib = card->shared_bytes / KIB - 1;  // the reductions take the rest
  t->most_cluster = backend == TL_HOPPER && t->reduces ? TL_MAX_CLUSTER : 1;
  while (t->most_cluster > 1 && card->clusters[t->most_cluster] == 0) t->most_cluster /= 2;
}

tl_text tl_row_key(const void* traits) {
  const tl_row_traits* t = traits;
  return tl_format("%s, %lld rows of %lld in %d planes%s", tl_dtypes[t->dtype].name, (long long)t->rows,
                   (long long)t->columns, t->planes, t->batch_invariant ? ", invariant" : "");
}

int tl_vet_sharing(const tl_row_traits* t, const tl_row_sharing* s) {
  if (s->threads_per_row > s->block_threads) {
    return tl_fail("threads_per_row is %d, more than block_threads, %d", s->threads_per_row, s->block_threads);
  }
  if (s->cluster > t->most_cluster) {
    return tl_fail("cluster is %d, and the most for this op, backend and card is %d", s->cluster, t->most_cluster);
  }
  if (s->cluster > 1 && (s->split > 1 || s->threads_per_row < s->block_threads)) {
    return tl_fail("a block in a cluster takes one row, so split must be 1, and threads_per_row must be block_threads");
  }
  return 0;
}

tl_row_cut tl_cut_rows(tl_plan* plan, const tl_row_traits* t, const tl_row_sharing* s, int64_t rows, int rounds) {
  tl_row_cut cut = {__builtin_ctz((unsigned)s->threads_per_row), s->cluster * s->split, .alignment = t->alignment};
  const int64_t grain = tl_most(t->alignment / tl_vector_length(t->dtype), 1);
  cut.slice_vectors = (int32_t)tl_round_up(tl_divide_up(t->vectors, cut.parts), grain);
  if (s->split > 1 && t->reduces)
    cut.partials = tl_plan_temporary(plan, TL_F32, (tl_dims){4, {rounds, rows, cut.parts, 2}}).data;
  return cut;
}

tl_launch tl_row_launch(const char* module, const char* kernel, const tl_row_sharing* s, int64_t groups, int shared) {
  return (tl_launch){module, kernel,       groups * s->cluster * s->split, s->block_threads, s->cluster,
                     shared, .early = true};
}
