#include "plan/plan.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/table.h"

enum { CHUNK_BYTES = 64 * 1024, GRAIN = 64, ALIGNMENT = 256 };

typedef struct tl_chunk {
  struct tl_chunk* older;
  size_t used;
  _Alignas(GRAIN) char bytes[CHUNK_BYTES];
} chunk;

static void drop_newest_chunk(tl_plan* plan) {
  chunk* newest = plan->chunks;
  plan->chunks = newest->older;
  free(newest);
}

void tl_plan_start(tl_plan* plan, const tl_card* card, const tl_places* places) {
  while (plan->chunks && plan->chunks->older) drop_newest_chunk(plan);
  if (plan->chunks) plan->chunks->used = 0;
  plan->card = card, plan->places = *places, plan->first = plan->last = NULL;
  plan->workspace_bytes = plan->workspace_taken = plan->absent_count = plan->suggestion = 0;
}

void tl_plan_release(tl_plan* plan) {
  while (plan->chunks) drop_newest_chunk(plan);
}

static void* take_room(tl_plan* plan, size_t bytes) {
  if (!plan->chunks || plan->chunks->used + bytes > CHUNK_BYTES) {
    chunk* fresh = aligned_alloc(GRAIN, sizeof *fresh);
    if (!fresh) return tl_refuse("out of host memory");
    fresh->older = plan->chunks, fresh->used = 0, plan->chunks = fresh;
  }
  void* room = plan->chunks->bytes + plan->chunks->used;
  plan->chunks->used += (size_t)tl_round_up((int64_t)bytes, GRAIN);
  return room;
}

void* tl_plan_keep(tl_plan* plan, const void* data, size_t bytes) {
  void* room = take_room(plan, bytes);
  return room ? memcpy(room, data, bytes) : NULL;
}

tl_tensor_map_spec* tl_plan_maps(tl_plan* plan, tl_action* action, int count) {
  const size_t bytes = (size_t)count * sizeof *action->maps;
  tl_tensor_map_spec* maps = take_room(plan, bytes);
  action->maps = maps, action->map_count = count;
  return maps ? memset(maps, 0, bytes) : NULL;
}

int tl_plan_add(tl_plan* plan, tl_action action, const void* params, size_t bytes) {
  if (action.kind == TL_RUN_KERNEL && action.launch.grid == 0) return 0;
  if (action.launch.grid > INT32_MAX) {
    return tl_fail("%s would need %lld blocks, more than a grid holds", action.launch.kernel,
                   (long long)action.launch.grid);
  }
  action.launch.early &= plan->card && plan->card->built_for >= 90;
  action.bytes = (int32_t)bytes, action.used_bytes = action.used_bytes ? action.used_bytes : action.bytes;
  action.params = take_room(plan, bytes);
  if (action.params) memcpy(action.params, params, (size_t)action.used_bytes);
  tl_action* added = action.params ? tl_plan_keep(plan, &action, sizeof action) : NULL;
  if (!added) return -1;
  *(plan->last ? &plan->last->next : &plan->first) = added;
  plan->last = added;
  return 0;
}

// No machine has 2^56 bytes, so a larger temporary may stop there.
tl_tensor tl_plan_temporary(tl_plan* plan, tl_dtype dtype, tl_dims dims) {
  void* data = (void*)((uintptr_t)plan->places.workspace + (uintptr_t)plan->workspace_taken);  // NOLINT(performance-*)
  const tl_tensor t = tl_contiguous(data, dtype, plan->card ? TL_GPU : TL_CPU, &dims);
  plan->workspace_taken += tl_round_up((int64_t)fmin(tl_bytes_of(&t), 0x1p56), ALIGNMENT);
  plan->workspace_bytes = tl_most(plan->workspace_bytes, plan->workspace_taken);
  return t;
}

static void* find_table(tl_plan* plan, tl_table* table) {
  const tl_places* places = &plan->places;
  if (!places->on_gpu) return table->data;
  for (int i = places->table_count - 1; i >= 0; i--) {
    if (places->tables[i].table == table) return places->tables[i].copy;
  }
  int place = 0;
  while (place < plan->absent_count && plan->absent[place] != table) place++;
  if (place == plan->absent_count) plan->absent[plan->absent_count++] = table;
  return table->data;
}

int tl_plan_table(tl_plan* plan, tl_table* table, void* address) {
  if (!table) return -1;
  const void* found = find_table(plan, table);
  memcpy(address, (const void*)&found, sizeof found);
  return 0;
}

int tl_heed_bad_position(tl_bad_position* report) {
  const tl_bad_position bad = *report;
  if (!bad.op) return 0;
  report->op = NULL;
  return tl_fail("%s: %s held a bad position when the op ran, so its results are wrong", bad.op, bad.option);
}
