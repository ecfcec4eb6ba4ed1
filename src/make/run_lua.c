// Runs its argument as Lua. The build compiles bytecode with it, which only the LuaJIT that is linked can be trusted
// to.
#include <lauxlib.h>
#include <lualib.h>

int main(int argc, char** argv) {
  lua_State* L = luaL_newstate();
  if (!L || argc != 2) return 2;
  luaL_openlibs(L);
  if (luaL_dostring(L, argv[1]) == 0) return 0;
  fprintf(stderr, "%s\n", lua_tostring(L, -1));
  return 1;
}
