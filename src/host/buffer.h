// The memory behind tensors, on either device, and the count of it.
#pragma once

#include "core/types.h"

// `data` is 256-byte aligned, and readable up to the next multiple of 16 bytes. A zeroed buffer holds nothing.
typedef struct {
  char* data;
  int64_t bytes;
  tl_device device;
} tl_buffer;

// A shortage is not a failure: it leaves buffer->data NULL.
int tl_buffer_allocate(tl_buffer* buffer, tl_device device, int64_t bytes);

// Harmless on a buffer that holds nothing.
void tl_buffer_release(tl_buffer* buffer);

// How many there have been. While it stands still, no pointer into a buffer has gone stale.
extern double tl_buffers_released;

// Tensors that wait for the collector may hold one part in so many of a card's memory.
enum { TL_GARBAGE_SHARE = 32 };

// The bytes in all buffers on a device, and the most that it could hold.
int64_t tl_live_bytes(tl_device device);
int64_t tl_capacity_bytes(tl_device device);

// Memory on the GPU that one op after another uses, so that none is planned twice for want of a workspace. It is not
// counted, and may hold nothing.
const tl_buffer* tl_scratch(void);

// False if that is more than is worth keeping, or than there is.
bool tl_enlarge_scratch(int64_t bytes);

// Gives the driver back the scratch memory, and the small buffers that are kept for reuse.
void tl_release_spare_buffers(void);
