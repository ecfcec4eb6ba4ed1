// What plans find on a GPU beside their tensors: counters, constants, and copies of tables.
#ifndef TL_NO_CUDA
#include <stdlib.h>

#include "core/array.h"
#include "core/table.h"
#include "gpu/memory.h"
#include "gpu/run.h"
#include "gpu/state.h"
#include "gpu/streams.h"

enum { MOST_DROPPED_TABLES = 512, MOST_DROPPED_BYTES = 32 << 20 };

static int allocate_and_upload(tl_gpu* gpu, const void* data, int64_t bytes, void** copy) {
  TL_TRY(tl_gpu_allocate(gpu, copy, bytes));
  if (!*copy) return tl_fail("out of memory on the GPU: a table needs %lld bytes", (long long)bytes);
  return tl_gpu_upload(gpu, *copy, data, bytes) ? (tl_gpu_free(gpu, *copy), -1) : 0;
}

// A borrowed stream is neither waited for nor captured from.
static int upload_new(tl_gpu* gpu, const void* data, int64_t bytes, void** copy) {
  CUstream stream = gpu->stream;
  gpu->stream = gpu->own_stream;
  const int status = allocate_and_upload(gpu, data, bytes, copy);
  gpu->stream = stream;
  return status;
}

int tl_make_counters(tl_gpu* gpu, uint32_t** counters) {
  static const uint32_t ZEROS[TL_COUNTERS];
  return upload_new(gpu, ZEROS, sizeof ZEROS, (void**)counters);
}

int tl_open_places(tl_gpu* gpu) {
  static const struct {
    uint32_t counters[TL_COUNTERS];
    float zero_and_one[2];
  } START = {.zero_and_one = {0, 1}};
  void* copy = NULL;
  TL_TRY(upload_new(gpu, &START, sizeof START, &copy));
  gpu->places = (tl_places){.counters = copy, .zero_and_one = (float*)copy + TL_COUNTERS, .on_gpu = true};
  gpu->own_counters = copy;
  TL_TRY(TL_CU(cuMemAllocHost, &copy, sizeof(tl_bad_position)));  // kernels reach pinned memory at the host's address
  gpu->places.bad_position = copy;
  *gpu->places.bad_position = (tl_bad_position){0};
  return 0;
}

// Frees are in the stream's order, so work that still reads a table finishes first.
static void sweep(tl_gpu* gpu, bool everything) {
  int kept = 0;
  for (const tl_placed_table* placed = gpu->tables; placed && placed < gpu->tables + gpu->places.table_count;
       placed++) {
    if (everything || placed->table->dropped) {
      tl_gpu_free(gpu, placed->copy), tl_table_let_go(placed->table);
    } else {
      gpu->tables[kept++] = *placed;
    }
  }
  gpu->places.table_count = kept;
}

static bool are_many_dropped(const tl_gpu* gpu) {
  int64_t count = 0, bytes = 0;
  for (int i = 0; i < gpu->places.table_count; i++) {
    if (gpu->tables[i].table->dropped) count++, bytes += gpu->tables[i].table->bytes;
  }
  return count > MOST_DROPPED_TABLES || bytes > MOST_DROPPED_BYTES;
}

// Any stream that was ever borrowed may still read a dropped table. So those gather until they are worth a wait for
// all.
void tl_gpu_sweep_tables(tl_gpu* gpu) {
  if (!gpu->lanes || (are_many_dropped(gpu) && !tl_gpu_is_capturing(gpu) && tl_cu.cuCtxSynchronize() == CUDA_SUCCESS))
    sweep(gpu, false);
}

void tl_close_places(tl_gpu* gpu) {
  sweep(gpu, true);
  free(gpu->tables);
  if (gpu->places.counters) tl_gpu_free(gpu, gpu->places.counters);
}

const tl_places* tl_gpu_places(const tl_gpu* gpu) { return &gpu->places; }

int tl_gpu_place_tables(tl_gpu* gpu, const tl_plan* plan) {
  tl_gpu_sweep_tables(gpu);
  tl_placed_table* tables =
      tl_array_reserve(gpu->tables, &gpu->table_capacity, gpu->places.table_count + plan->absent_count, sizeof *tables);
  if (!tables) return tl_fail("out of host memory");
  gpu->places.tables = gpu->tables = tables;
  for (int i = 0; i < plan->absent_count; i++) {
    tl_placed_table* placed = &gpu->tables[gpu->places.table_count];
    placed->table = plan->absent[i];
    TL_TRY(upload_new(gpu, placed->table->data, placed->table->bytes, &placed->copy));
    tl_table_hold(placed->table);
    gpu->places.table_count++;
  }
  return 0;
}
#endif
