// Releases the buffers of storages that Lua's collector has taken. A finalizer on each would cost a fifth of an op's
// call. So every buffer has a *line* here, a weak table holds its storage under that number, and one finalizer looks
// through the lines after each collection.
#pragma once

#include "host/buffer.h"

// A storage's copy of what its line holds. A zeroed one holds nothing.
typedef struct {
  char* data;
  int32_t line;
} tl_holding;

// Gives a vacant line, or 0 for want of memory. Its owner must be in the table before it is filled.
int tl_ledger_open(void);

// As tl_buffer_allocate. Unless the holding then has data, the line is vacant again.
int tl_ledger_fill(tl_holding* holding, int line, tl_device device, int64_t bytes);

// Releases the buffer now. Harmless on a holding of nothing.
void tl_ledger_close(tl_holding* holding);

#ifndef TL_FFI
#include <lua.h>

// The module tilua.tensor.owners, which is that table.
int tl_owners_module(lua_State* L);
#endif
