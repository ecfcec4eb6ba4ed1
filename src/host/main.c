// Starts LuaJIT, and hands the command line to tilua.cli.
#include <lauxlib.h>
#include <lua.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "host/editor.h"
#include "host/interpreter.h"

typedef struct {
  int argc;
  char** argv;
  int status;
} invocation;

static int run_cli(lua_State* L) {
  invocation* call = lua_touserdata(L, 1);
  tl_interpreter_prepare(L);
  tl_interpreter_add_module(L, "tilua.cli.repl.editor", tl_editor_module);
  lua_getglobal(L, "require");
  lua_pushliteral(L, "tilua.cli");
  lua_call(L, 1, 1);
  lua_getfield(L, -1, "main");
  lua_createtable(L, call->argc, 1);
  for (int i = 0; i < call->argc; i++) {
    lua_pushstring(L, call->argv[i]);
    lua_rawseti(L, -2, i);
  }
  lua_call(L, 1, 1);
  call->status = (int)lua_tointeger(L, -1);
  return 0;
}

#if defined(__has_feature) && !defined(__SANITIZE_ADDRESS__)  // as clang tells it
#if __has_feature(address_sanitizer)
#define TL_ASAN
#endif
#endif

#if defined(__SANITIZE_ADDRESS__) || defined(TL_ASAN)
#include <sanitizer/asan_interface.h>
#include <sanitizer/lsan_interface.h>

// Tests ask for impossible allocations, the CUDA driver maps the shadow gap, and a report must not look like exit 1.
const char* __asan_default_options(void) {
  return "allocator_may_return_null=1:protect_shadow_gap=0:exitcode=99:leak_check_at_exit=0";
}

// LuaJIT's own allocator would hide the ends of FFI buffers from ASan.
static void* allocate(void* unused, void* block, size_t old_size, size_t size) {
  (void)unused, (void)old_size;
  if (size > 0) return realloc(block, size);
  free(block);
  return NULL;
}

static lua_State* new_state(void) { return lua_newstate(allocate, NULL); }

// Leaks are sought here and not at exit: after os.exit the state is open, and its tagged pointers would pass for lost.
static void close_state(lua_State* L) {
  lua_close(L);
  __lsan_do_leak_check();
}
#else
static lua_State* new_state(void) { return luaL_newstate(); }
static void close_state(lua_State* L) { lua_close(L); }
#endif

// With a handler, a write past `ulimit -f` fails like any other. Unlike SIG_IGN, it does not pass to child processes.
static void carry_on(int number) { (void)number; }

int main(int argc, char** argv) {
  signal(SIGXFSZ, carry_on);
  invocation call = {argc, argv, 1};
  lua_State* L = new_state();
  if (!L) {
    fputs("tilua: not enough memory to start\n", stderr);
    return 1;
  }
  if (lua_cpcall(L, run_cli, &call) != 0) fprintf(stderr, "tilua: %s\n", lua_tostring(L, -1));
  close_state(L);
  if (fflush(stdout) != 0 || ferror(stdout)) {
    fputs("tilua: cannot write to standard output\n", stderr);
    return 1;
  }
  return call.status;
}
