#include "host/buffer.h"

#include <stdlib.h>
#include <unistd.h>

#include "core/error.h"
#include "engine/engine.h"
#include "gpu/memory.h"
#include "host/script_context.h"

enum { ALIGNMENT = 256, GRAIN = 16 };

static int64_t live_bytes[2];

double tl_buffers_released;

static tl_gpu* gpu(void) { return tl_context_gpu(tl_script_context()); }

int64_t tl_live_bytes(tl_device device) { return live_bytes[device]; }

int64_t tl_capacity_bytes(tl_device device) {
  static int64_t host_bytes;
  if (device == TL_GPU) return gpu() ? tl_gpu_card(gpu())->memory_bytes : 0;
  if (!host_bytes) host_bytes = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return host_bytes;
}

// The driver takes a microsecond to allocate and free, which counts beside a small op. So small buffers are kept for
// the next of their size. The stream's order makes that as safe as freeing. There is room for all that one collection
// finds.
enum { SHELVES = 61, LARGEST_SPARE = 1 << 20, SHELF_CAPACITY = 1 << 15, SHARE_OF_MEMORY = TL_GARBAGE_SHARE - 1 };

typedef struct {
  int64_t bytes, count;
  void* spares[SHELF_CAPACITY];
} shelf;

static shelf shelves[SHELVES];
static int64_t spare_bytes;

static shelf* shelf_for(int64_t bytes) { return &shelves[bytes % SHELVES]; }

static void* take_spare(shelf* s) { return spare_bytes -= s->bytes, s->spares[--s->count]; }

static void clear_shelf(shelf* s) {
  while (s->count > 0) tl_gpu_free(gpu(), take_spare(s));
}

// The shelves of other sizes go first, since this one is in use.
static void make_room(shelf* in_use) {
  if (spare_bytes == in_use->bytes * in_use->count) tl_gpu_free(gpu(), take_spare(in_use));
  for (shelf* s = shelves; s < shelves + SHELVES; s++) {
    if (s != in_use) clear_shelf(s);
  }
}

static void shelve(void* data, int64_t bytes) {
  shelf* s = shelf_for(bytes);
  if (bytes > LARGEST_SPARE || (s->bytes == bytes && s->count == SHELF_CAPACITY)) {
    tl_gpu_free(gpu(), data);
    return;
  }
  if (spare_bytes > tl_capacity_bytes(TL_GPU) / SHARE_OF_MEMORY) make_room(s);
  if (s->bytes != bytes) clear_shelf(s);
  s->bytes = bytes, s->spares[s->count++] = data, spare_bytes += bytes;
}

enum { LARGEST_SCRATCH = 32 << 20 };

static tl_buffer scratch;

const tl_buffer* tl_scratch(void) { return &scratch; }

static void release_scratch(void) {
  if (scratch.data) tl_gpu_free(gpu(), scratch.data);
  scratch = (tl_buffer){0};
}

bool tl_enlarge_scratch(int64_t bytes) {
  if (bytes > LARGEST_SCRATCH) return false;
  release_scratch();
  void* data = NULL;
  if (tl_gpu_allocate(gpu(), &data, bytes) || !data) return false;
  scratch = (tl_buffer){data, bytes, TL_GPU};
  return true;
}

void tl_release_spare_buffers(void) {
  release_scratch();
  for (shelf* s = shelves; s < shelves + SHELVES; s++) clear_shelf(s);
}

int tl_buffer_allocate(tl_buffer* buffer, tl_device device, int64_t bytes) {
  *buffer = (tl_buffer){.bytes = bytes, .device = device};
  // Linux would grant more than it has, and kill the process when the memory is written.
  if (bytes < 0 || bytes > tl_capacity_bytes(device) - live_bytes[device]) return 0;
  const int64_t padded = bytes > 0 ? (bytes + GRAIN - 1) / GRAIN * GRAIN : GRAIN;
  void* data = NULL;
  if (device == TL_GPU && shelf_for(bytes)->bytes == bytes && shelf_for(bytes)->count > 0) {
    data = take_spare(shelf_for(bytes));
  } else if (device == TL_GPU) {
    TL_TRY(tl_gpu_allocate(gpu(), &data, padded));
  } else if (posix_memalign(&data, ALIGNMENT, (size_t)padded) != 0) {
    return 0;
  }
  buffer->data = data;
  if (data) live_bytes[device] += bytes;
  return 0;
}

void tl_buffer_release(tl_buffer* buffer) {
  if (!buffer->data) return;
  if (buffer->device == TL_GPU) {
    shelve(buffer->data, buffer->bytes);
  } else {
    free(buffer->data);
  }
  live_bytes[buffer->device] -= buffer->bytes;
  buffer->data = NULL;
  tl_buffers_released++;
}
