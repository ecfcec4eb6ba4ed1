# The part of LuaJIT's C interface that the extension uses.
cdef extern from "lauxlib.h":
    ctypedef struct lua_State
    ctypedef int (*lua_CFunction)(lua_State* L) noexcept

    enum:
        LUA_REGISTRYINDEX, LUA_MULTRET, LUA_TNIL, LUA_TBOOLEAN, LUA_TNUMBER, LUA_TSTRING, LUA_TTABLE

    lua_State* luaL_newstate()
    lua_State* lua_newthread(lua_State* L)
    int luaL_ref(lua_State* L, int table)
    void luaL_unref(lua_State* L, int table, int ref)

    void lua_call(lua_State* L, int arguments, int results)
    int lua_pcall(lua_State* L, int arguments, int results, int handler)
    int lua_cpcall(lua_State* L, lua_CFunction function, void* data)
    int lua_upvalueindex(int place)

    int lua_gettop(lua_State* L)
    int lua_checkstack(lua_State* L, int more)
    void lua_pop(lua_State* L, int count)
    void lua_pushnil(lua_State* L)
    void lua_pushboolean(lua_State* L, bint value)
    void lua_pushnumber(lua_State* L, double value)
    void lua_pushlstring(lua_State* L, const char* text, size_t length)
    void lua_pushlightuserdata(lua_State* L, void* pointer)
    void lua_pushcclosure(lua_State* L, lua_CFunction function, int upvalues)
    void lua_pushvalue(lua_State* L, int place)

    int lua_type(lua_State* L, int place)
    bint lua_toboolean(lua_State* L, int place)
    double lua_tonumber(lua_State* L, int place)
    const char* lua_tolstring(lua_State* L, int place, size_t* length)
    void* lua_touserdata(lua_State* L, int place)

    void lua_newtable(lua_State* L)
    void lua_getglobal(lua_State* L, const char* name)
    bint lua_getmetatable(lua_State* L, int place)
    int lua_setmetatable(lua_State* L, int place)
    void lua_rawgeti(lua_State* L, int place, int index)
    void lua_rawset(lua_State* L, int place)
    size_t lua_objlen(lua_State* L, int place)
    bint lua_next(lua_State* L, int place)

cdef extern from "host/interpreter.h":
    void tl_interpreter_prepare(lua_State* L)
