// Kernels that give each slice of a row a block, which holds it in shared memory: their configs, and their launches.
#include "plan/rows/rows.h"

enum {
  KIB = 1024,
  LINE_BYTES = 128,
  MOST_SHARE = 8192,             // vectors a thread; bounds the rounding of its running sum
  THREAD_BYTES = 256,            // at most; with under half of this, a thread's set-up outweighs its work
  LONE_THREAD_BYTES = 224,       // where no cluster makes more threads costly to meet, a full share is better halved
  SLICE_BYTES = 56 * KIB,        // at most; four blocks then share a multiprocessor, and some load while others write
  APART_SLICE_BYTES = 32 * KIB,  // at most, where slices never meet, so that smaller ones cost nothing
  THIN_SLICE_BYTES = 16 * KIB,   // worth a block of its own when the card would otherwise idle
  USUAL_THREADS = 128,
  USUAL_SPLIT = 1024,  // at most; every block reads every partial result of its row
};

typedef struct {
  tl_row_sharing sharing;
  int32_t shared_kib;  // the most that a block holds at once; what does not fit is read again
} window_config;

const tl_field tl_window_fields[] = {TL_ROW_SHARING_FIELDS, {"shared_kib", TL_WHOLE, 1, KIB* KIB, NULL}, {0}};

int64_t tl_window_alignment(const tl_tensor* x) {
  const int size = tl_dtype_size(x->dtype);
  return (x->shape[x->rank - 1] * size >= 8LL * LINE_BYTES ? LINE_BYTES : TL_ROW_VECTOR_BYTES) / size;
}

static int64_t bytes_of(const tl_row_traits* t, int64_t vectors) { return vectors * t->planes * TL_ROW_VECTOR_BYTES; }

// Enough blocks to hold a row, and to fill the card. A split reads each row again for each round, so it is for rows far
// beyond what a cluster holds, or too few to fill the card.
static void choose_parts(const tl_row_traits* t, tl_row_sharing* s) {
  const int64_t bytes = bytes_of(t, t->vectors), filling = tl_least(t->sms / t->rows, bytes / THIN_SLICE_BYTES);
  const int64_t wanted = tl_most(tl_divide_up(bytes, t->reduces ? SLICE_BYTES : APART_SLICE_BYTES), filling);
  const bool alone = s->threads_per_row == TL_OPEN ||
                     (s->block_threads == TL_OPEN ? s->threads_per_row >= 32 : s->threads_per_row == s->block_threads);
  const int64_t cluster = tl_least(tl_power_above(wanted), alone ? t->most_cluster : 1);
  const int64_t most = t->rows * cluster < t->sms ? SLICE_BYTES : 2LL * t->most_shared_kib * KIB;
  const bool splits = s->cluster == TL_OPEN && (!t->reduces || bytes / cluster > most);
  tl_fill_open(&s->split, splits ? tl_least(wanted, USUAL_SPLIT) : 1);
  tl_fill_open(&s->cluster, s->split > 1 ? 1 : cluster);
}

// A few rows, as in decoding, are spread as thinly as a vector a thread, since only their latency counts.
static void choose_threads(const tl_row_traits* t, tl_row_sharing* s, int64_t vectors) {
  const int64_t spare = (int64_t)t->sms * TL_ROW_THREADS / t->rows / ((int64_t)s->cluster * s->split);
  const int64_t wanted = tl_most(tl_divide_up(bytes_of(t, vectors), s->cluster > 1 ? THREAD_BYTES : LONE_THREAD_BYTES),
                                 tl_least(vectors, tl_most(spare, 4)));
  const int64_t threads =
      tl_least(tl_power_above(wanted), s->block_threads == TL_OPEN ? TL_ROW_THREADS : s->block_threads);
  if (s->cluster > 1)
    tl_fill_open(&s->threads_per_row, s->block_threads == TL_OPEN ? tl_most(threads, 32) : s->block_threads);
  tl_fill_open(&s->threads_per_row, threads);
  tl_fill_open(&s->block_threads, tl_most(s->threads_per_row, s->cluster > 1 ? 32 : USUAL_THREADS));
}

int tl_complete_windows(const void* traits, tl_config* config) {
  const tl_row_traits* t = traits;
  window_config* c = (window_config*)config->at;
  tl_row_sharing* s = &c->sharing;
  choose_parts(t, s);
  const int64_t vectors = tl_divide_up(t->vectors, (int64_t)s->cluster * s->split);
  choose_threads(t, s, vectors);
  TL_TRY(tl_vet_sharing(t, s));

  // A block takes what lets two share a multiprocessor, unless it would then read much again, and all would fit.
  const int64_t share = tl_divide_up(vectors, s->threads_per_row), half = t->most_shared_kib / 2 - 1;
  const int64_t needed = tl_divide_up(bytes_of(t, share * s->block_threads), KIB);
  const int least = (int)tl_divide_up(bytes_of(t, s->block_threads), KIB);
  tl_fill_open(&c->shared_kib, 5 * needed > 6 * half && needed <= t->most_shared_kib ? t->most_shared_kib : half);
  if (c->shared_kib < least || c->shared_kib > t->most_shared_kib) {
    return tl_fail("shared_kib is %d; here it can be %d to %d", c->shared_kib, least, t->most_shared_kib);
  }
  if (share <= MOST_SHARE) return 0;
  return tl_fail("a thread can take %d elements of a row; raise threads_per_row, cluster or split",
                 MOST_SHARE * tl_vector_length(t->dtype));
}

static window_config* add(tl_config* configs, int* count) {
  configs[*count] = tl_open_config();
  return (window_config*)configs[(*count)++].at;
}

// The heuristic's choice, and its neighbours in the number of parts and of threads.
int tl_list_windows(const void* traits, tl_config configs[TL_MAX_CONFIGS]) {
  static const int QUARTERS[] = {4, 8, 2, 16, 1};
  const tl_row_traits* t = traits;
  int count = 0;
  const tl_row_sharing* usual = &add(configs, &count)->sharing;
  if (tl_complete_windows(t, configs) || t->batch_invariant) return count;  // another config would give other bits
  for (int i = 0; i < TL_COUNT(QUARTERS); i++) {
    const bool splits = usual->split > 1 || !t->reduces;
    const int32_t parts = usual->cluster * usual->split * QUARTERS[i] / 4;
    for (int j = 0; j < TL_COUNT(QUARTERS) && parts > 0 && (splits || parts <= t->most_cluster); j++) {
      const int32_t threads = usual->threads_per_row * QUARTERS[j] / 4;
      if (threads < 1 || threads > TL_ROW_THREADS) continue;
      add(configs, &count)->sharing = (tl_row_sharing){threads, TL_OPEN, splits ? 1 : parts, splits ? parts : 1};
    }
  }
  for (int threads = 32; threads <= TL_ROW_THREADS; threads *= 2) add(configs, &count)->sharing.block_threads = threads;
  window_config* streamed = add(configs, &count);
  streamed->sharing.cluster = streamed->sharing.split = 1, streamed->sharing.threads_per_row = 256;
  streamed->shared_kib = APART_SLICE_BYTES / KIB;
  return count;
}

static int64_t count_rows(const tl_call* call) {
  const tl_dims leading = tl_leading(tl_dims_of(call->inputs[0]), 1);
  return tl_dims_count(&leading);
}

int tl_cut_windows(tl_plan* plan, const tl_call* call, const tl_choice* choice, int rounds, tl_row_cut* cut) {
  const window_config* c = (const window_config*)choice->config.at;
  const tl_row_sharing* s = &c->sharing;
  tl_row_traits t = {0};
  TL_TRY(tl_planner_of(call)->configurer->traits(call, plan->card, choice->backend, &t));
  *cut = tl_cut_rows(plan, &t, s, count_rows(call), rounds);
  cut->planes = t.planes;
  cut->capacity = (int32_t)tl_least((int64_t)c->shared_kib * KIB / bytes_of(&t, s->block_threads),
                                    tl_divide_up(cut->slice_vectors, s->threads_per_row));
  return 0;
}

int tl_plan_windows(tl_plan* plan, const tl_call* call, const tl_choice* choice, tl_window_kernel kernel,
                    tl_row_cut* cut, const void* params, size_t bytes) {
  const tl_row_sharing* s = (const tl_row_sharing*)choice->config.at;
  const int shared = cut->capacity * cut->planes * s->block_threads * TL_ROW_VECTOR_BYTES;
  const int64_t groups = tl_divide_up(count_rows(call), s->block_threads / s->threads_per_row);
  const tl_action action = {.kind = TL_RUN_KERNEL,
                            .launch = tl_row_launch(kernel.module, kernel.kernel, s, groups, shared)};
  for (cut->round = cut->partials ? kernel.first : kernel.end; cut->round <= kernel.end; cut->round++) {
    TL_TRY(tl_plan_add(plan, action, params, bytes));
  }
  return 0;
}
