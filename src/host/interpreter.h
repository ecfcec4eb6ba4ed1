// What makes a Lua state tilua's, in the program and in the Python package alike.
#pragma once

#include <lua.h>

// Opens Lua's libraries, teaches `require` to find the embedded modules, and declares host/ffi.h to the FFI. It may
// raise a Lua error.
void tl_interpreter_prepare(lua_State* L);

// Lets `require` find a module that is written in C.
void tl_interpreter_add_module(lua_State* L, const char* name, lua_CFunction open);
