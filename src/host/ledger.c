#include "host/ledger.h"

#include "core/array.h"

typedef struct {
  tl_buffer buffer;
  int next_vacant;
} entry;

// Lines count from 1, as a Lua array does.
static entry* lines;
static int64_t room;
static int last_line, first_vacant;

int tl_ledger_open(void) {
  const int vacant = first_vacant;
  if (vacant) return first_vacant = lines[vacant].next_vacant, vacant;
  entry* grown = last_line < INT32_MAX ? tl_array_reserve(lines, &room, last_line + 2L, sizeof *lines) : NULL;
  if (!grown) return 0;
  lines = grown;
  lines[++last_line] = (entry){0};
  return last_line;
}

static void vacate(int line) {
  tl_buffer_release(&lines[line].buffer);
  lines[line].next_vacant = first_vacant, first_vacant = line;
}

int tl_ledger_fill(tl_holding* holding, int line, tl_device device, int64_t bytes) {
  if (!line) return 0;
  tl_buffer* buffer = &lines[line].buffer;
  const int status = tl_buffer_allocate(buffer, device, bytes);
  if (buffer->data) {
    *holding = (tl_holding){buffer->data, line};
  } else {
    vacate(line);
  }
  return status;
}

void tl_ledger_close(tl_holding* holding) {
  if (holding->line) vacate(holding->line);
  *holding = (tl_holding){0};
}

// Leaves garbage with the metatable at that index, whose finalizer so runs after the next collection.
static void await_collection(lua_State* L, int metatable) {
  lua_newuserdata(L, 0);
  lua_pushvalue(L, metatable);
  lua_setmetatable(L, -2);
  lua_pushnil(L);
  lua_replace(L, -2);  // a copy left above the stack's top could come into a later frame, and keep it alive
  lua_pop(L, 1);
}

// Its upvalues are the owners and its own metatable.
static int release_orphans(lua_State* L) {
  for (int line = last_line; line > 0; line--) {
    if (!lines[line].buffer.data) continue;
    lua_rawgeti(L, lua_upvalueindex(1), line);
    if (lua_isnil(L, -1)) vacate(line);
    lua_pop(L, 1);
  }
  await_collection(L, lua_upvalueindex(2));
  return 0;
}

int tl_owners_module(lua_State* L) {
  enum { OWNERS = 1, METATABLE };  // which makes the owners weak, and also serves the finalizer's object
  lua_settop(L, 0);
  lua_newtable(L);
  lua_newtable(L);
  lua_pushliteral(L, "v");
  lua_setfield(L, METATABLE, "__mode");
  lua_pushvalue(L, OWNERS);
  lua_pushvalue(L, METATABLE);
  lua_pushcclosure(L, release_orphans, 2);
  lua_setfield(L, METATABLE, "__gc");
  await_collection(L, METATABLE);
  lua_setmetatable(L, OWNERS);
  return 1;
}
