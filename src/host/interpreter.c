#include "host/interpreter.h"

#include <lauxlib.h>
#include <lualib.h>
#include <string.h>

#include "host/embedded_files.h"
#include "host/ledger.h"

// A member of package.loaders. Every chunk's name starts with "@tilua/", which is how we tell ours from the user's.
static int find_module(lua_State* L) {
  const char* path = luaL_gsub(L, luaL_checkstring(L, 1), ".", "/");
  const tl_embedded* file = tl_embedded_find(tl_embedded_files, lua_pushfstring(L, "lua/%s.lua", path));
  if (!file) file = tl_embedded_find(tl_embedded_files, lua_pushfstring(L, "lua/%s/init.lua", path));
  if (!file) return 0;
  const char* name = file->name + strlen("lua/");
  const char* chunk_name = lua_pushfstring(L, strncmp(name, "tilua/", strlen("tilua/")) ? "@tilua/%s" : "@%s", name);
  return luaL_loadbuffer(L, file->data, file->size, chunk_name) == 0 ? 1 : lua_error(L);
}

// Puts find_module right after package.preload, so that no file on disk shadows a module of ours.
static void add_loaders(lua_State* L) {
  lua_getglobal(L, "package");
  lua_getfield(L, -1, "loaders");
  for (int i = (int)lua_objlen(L, -1); i >= 2; i--) {
    lua_rawgeti(L, -1, i);
    lua_rawseti(L, -2, i + 1);
  }
  lua_pushcfunction(L, find_module);
  lua_rawseti(L, -2, 2);
  lua_pop(L, 2);
}

void tl_interpreter_add_module(lua_State* L, const char* name, lua_CFunction open) {
  lua_getglobal(L, "package");
  lua_getfield(L, -1, "preload");
  lua_pushcfunction(L, open);
  lua_setfield(L, -2, name);
  lua_pop(L, 2);
}

static void declare_interface(lua_State* L) {
  lua_getglobal(L, "require");
  lua_pushliteral(L, "ffi");
  lua_call(L, 1, 1);
  lua_getfield(L, -1, "cdef");
  lua_pushstring(L, tl_embedded_find(tl_embedded_files, "ffi.h")->data);
  lua_call(L, 1, 0);
  lua_pop(L, 1);
}

// The collector's usual steps of 200 leave the heap in fragments and out of the processor's cache, which adds a tenth
// to what an op's call costs in Lua. Steps without a limit would stall a script that sets a pause of 100 or less.
enum { COLLECTOR_STEP = 2500 };

void tl_interpreter_prepare(lua_State* L) {
  lua_gc(L, LUA_GCSETSTEPMUL, COLLECTOR_STEP);
  luaL_openlibs(L);
  add_loaders(L);
  tl_interpreter_add_module(L, "tilua.tensor.owners", tl_owners_module);
  declare_interface(L);
}
