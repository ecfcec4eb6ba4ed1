#include "plan/routing/sort.h"

#include "ops/positions.h"

// Every block reads every block's counts, so there are few.
enum { WARP_BATCH = 32 * TL_SORT_BATCH, WARPS = TL_SORT_THREADS / 32, MOST_BLOCKS = 128 };

int tl_plan_bounded(tl_plan* plan, const tl_call* call, const tl_bound_positions* given, int64_t bound,
                    tl_bounded_positions* positions) {
  positions->alarm = tl_alarm_of(plan, call);
  positions->count = given->given ? (int32_t)given->given->count : 0, positions->bound = (int32_t)bound;
  return tl_plan_positions(plan, call, given, &positions->indices);
}

static uint64_t* new_entries(tl_plan* plan, int64_t count) {
  return tl_plan_temporary(plan, TL_I64, (tl_dims){1, {count}}).data;
}

// The passes go from the lowest digit up, between two temporaries.
static int plan_passes(tl_plan* plan, tl_sort_pass* pass) {
  const int64_t count = pass->positions.count;
  const int32_t greatest = pass->positions.bound - 1;
  pass->warp_share = (int32_t)tl_round_up(tl_divide_up(count, (int64_t)MOST_BLOCKS * WARPS), WARP_BATCH);
  const int64_t blocks = tl_divide_up(count, (int64_t)pass->warp_share * WARPS), threads = blocks * TL_SORT_THREADS;
  if (blocks > 1) pass->counts = tl_plan_temporary(plan, TL_I32, (tl_dims){2, {blocks, TL_SORT_DIGITS}}).data;
  uint64_t* spare = greatest >= TL_SORT_DIGITS ? new_entries(plan, count) : NULL;
  for (;; pass->shift += TL_SORT_BITS) {
    if (blocks > 1) TL_TRY(TL_PLAN_KERNEL(plan, tl_early_launch("routing/sort", "sort_count", threads), pass));
    TL_TRY(TL_PLAN_KERNEL(plan, tl_early_launch("routing/sort", "sort_scatter", threads), pass));
    if (greatest >> pass->shift < TL_SORT_DIGITS) return 0;
    uint64_t* done = pass->to;
    pass->from = done, pass->to = spare, spare = done;
  }
}

int tl_plan_sort(tl_plan* plan, const tl_bounded_positions* positions, bool reference, const uint64_t** sorted) {
  *sorted = NULL;
  if (positions->count == 0) return 0;
  tl_sort_pass pass = {*positions, .to = new_entries(plan, positions->count)};
  const tl_launch by_ranks = tl_glue_launch("reference/routing", "sort_by_ranks", positions->count);
  TL_TRY(!plan->card ? TL_PLAN_ON_CPU(plan, tl_sort_on_cpu, &pass)
         : reference ? TL_PLAN_KERNEL(plan, by_ranks, &pass)
                     : plan_passes(plan, &pass));
  *sorted = pass.to;
  return 0;
}
