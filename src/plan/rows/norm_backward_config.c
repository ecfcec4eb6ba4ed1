// What may be asked of a norm's gradient, the heuristic that fills in the rest, and the list that the tuner tries.
#include "plan/rows/norm_backward.h"

enum {
  KIB = 1024,
  RESERVED_KIB = 2,  // for each block, by the driver and by the reductions
  LEAST_STAGES = 2,
  USUAL_THREADS = 128,
  WIDE_THREADS = 256,  // two such blocks share a multiprocessor, so one works while the other waits for its cluster
  MOST_BLOCKS = TL_ROW_THREADS / 32,
};

const tl_field tl_norm_backward_fields[] = {TL_ROW_SHARING_FIELDS,
                                            {"stages", TL_WHOLE, LEAST_STAGES, TL_NORM_MOST_STAGES, NULL},
                                            {"blocks_per_sm", TL_WHOLE, 1, MOST_BLOCKS, NULL},
                                            {0}};

static int64_t threads_needed(const tl_row_traits* t) {
  return tl_divide_up(t->vectors, TL_NORM_OWN_COLUMNS / tl_vector_length(t->dtype));
}

// If threads_per_row is open, it is taken to be what a row needs.
static int shared_kib(const tl_row_traits* t, int threads_per_row, int threads, int stages) {
  const int64_t team = threads_per_row == TL_OPEN ? tl_power_above(threads_needed(t)) : threads_per_row;
  return tl_norm_backward_bytes(t, (int)tl_least(team, threads), threads, stages) / KIB;
}

// The registers of a multiprocessor hold one block of the most threads.
static int64_t blocks_that_fit(const tl_row_traits* t, int threads, int kib) {
  return tl_least(TL_ROW_THREADS / threads, t->sm_shared_kib / (kib + RESERVED_KIB));
}

// The most threads that a block is to have.
static int widest_block(const tl_row_traits* t, const tl_norm_backward_config* c) {
  const int stages = (int)tl_most(c->stages, LEAST_STAGES);
  const bool spreads = t->most_cluster > 1 && threads_needed(t) <= (int64_t)WIDE_THREADS * t->most_cluster;
  int threads = spreads && c->sharing.cluster == TL_OPEN && c->sharing.split == TL_OPEN ? WIDE_THREADS : TL_ROW_THREADS;
  while (threads > 32 && shared_kib(t, c->sharing.threads_per_row, threads, stages) > t->most_shared_kib) threads /= 2;
  return c->sharing.block_threads == TL_OPEN ? threads : c->sharing.block_threads;
}

static void choose_sharing(const tl_row_traits* t, tl_norm_backward_config* c) {
  tl_row_sharing* s = &c->sharing;
  const int widest = widest_block(t, c);
  const int64_t asked = tl_most(s->cluster, 1) * tl_most(s->split, 1);
  const int64_t least = s->cluster > 1 ? tl_most(s->block_threads, 32) : tl_least(t->vectors, 4);
  tl_fill_open(&s->threads_per_row,
               tl_least(tl_power_above(tl_most(tl_divide_up(threads_needed(t), asked), least)), widest));
  const int64_t parts = tl_divide_up(threads_needed(t), s->threads_per_row);
  const bool alone = s->threads_per_row >= tl_most(s->block_threads, 32);
  const bool clusters = s->cluster > 1 || (s->cluster == TL_OPEN && alone && parts <= t->most_cluster);
  tl_fill_open(&s->split, clusters ? 1 : parts);
  tl_fill_open(&s->cluster, clusters && s->split == 1 ? tl_power_above(parts) : 1);
  // Where there are rows enough, a multiprocessor's teams keep in step, as one block that can be paced.
  const bool in_step =
      t->rows * s->threads_per_row >= 8LL * t->sms * TL_ROW_THREADS &&
      shared_kib(t, s->threads_per_row, TL_ROW_THREADS, (int)tl_most(c->stages, LEAST_STAGES)) <= t->most_shared_kib &&
      c->blocks_per_sm <= 1;
  const int64_t usual = in_step ? TL_ROW_THREADS : tl_least(USUAL_THREADS, widest);
  tl_fill_open(&s->block_threads, tl_most(s->threads_per_row, s->cluster > 1 ? 32 : usual));
}

int tl_complete_norm_backward(const void* traits, tl_config* config) {
  const tl_row_traits* t = traits;
  tl_norm_backward_config* c = (tl_norm_backward_config*)config->at;
  const tl_row_sharing* s = &c->sharing;
  choose_sharing(t, c);
  TL_TRY(tl_vet_sharing(t, s));
  if ((int64_t)s->threads_per_row * s->cluster * s->split < threads_needed(t)) {
    return tl_fail("a thread takes %d elements of a row; raise threads_per_row, cluster or split", TL_NORM_OWN_COLUMNS);
  }
  tl_fill_open(&c->stages, LEAST_STAGES);
  const int kib = shared_kib(t, s->threads_per_row, s->block_threads, c->stages);
  if (kib > t->most_shared_kib) {
    return tl_fail("%d stages for %d threads take %d KiB of shared memory, and a block can have %d", c->stages,
                   s->block_threads, kib, t->most_shared_kib);
  }
  const int fitting = (int)tl_most(blocks_that_fit(t, s->block_threads, kib), 1);
  tl_fill_open(&c->blocks_per_sm, fitting);
  if (c->blocks_per_sm <= fitting) return 0;
  return tl_fail("blocks_per_sm is %d, and a multiprocessor holds %d such blocks", c->blocks_per_sm, fitting);
}

// Each size of block with each number of stages, and then with one block fewer on a multiprocessor.
int tl_list_norm_backward(const void* traits, tl_config configs[TL_MAX_CONFIGS]) {
  const tl_row_traits* t = traits;
  int count = 0;
  configs[count++] = tl_open_config();
  for (int i = 0; i < 2 * TL_NORM_MOST_STAGES && !t->batch_invariant; i++) {  // another config would give other bits
    for (int threads = 64, stages = i % TL_NORM_MOST_STAGES + 1; threads <= TL_ROW_THREADS && stages >= LEAST_STAGES;
         threads *= 2) {
      const int32_t blocks =
          (int32_t)blocks_that_fit(t, threads, shared_kib(t, TL_OPEN, threads, stages)) - i / TL_NORM_MOST_STAGES;
      const tl_norm_backward_config c = {{TL_OPEN, threads, TL_OPEN, TL_OPEN}, stages, blocks};
      configs[count] = tl_open_config();
      *(tl_norm_backward_config*)configs[count].at = c;
      count += blocks > 0;
    }
  }
  return count;
}
