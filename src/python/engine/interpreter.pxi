# Calls between Python and the embedded LuaJIT. Each call into Lua has a stack of its own, so calls may nest, and may
# come from any thread: autograd's runs ops while the thread that is checking them waits.

cdef int MOST_DEPTH = 32
cdef lua_State* main_state = luaL_newstate()


cdef class Handle:
    """A Lua value that is not plain data. That of a function can be called."""

    cdef int ref

    def __call__(self, *arguments):
        return Crossing().call(self, arguments)

    def __dealloc__(self):
        luaL_unref(main_state, LUA_REGISTRYINDEX, self.ref)


cdef Handle pop_handle(lua_State* L):
    cdef int ref = luaL_ref(L, LUA_REGISTRYINDEX)
    cdef Handle handle = Handle.__new__(Handle)
    handle.ref = ref
    return handle


# Lua's code expects the context of its GPU to be current.
cdef bint enter_lua() noexcept:
    cdef cbool switched = False
    cdef tl_gpu* gpu = tl_context_gpu(tl_script_context())
    if gpu:
        tl_gpu_enter(gpu, &switched)
    return switched


cdef bint is_boolean(value) except -1:
    return type(value).__name__ in ("bool", "bool_")  # NumPy's too


cdef class Crossing:
    """One call into Lua. The callables that it hands over are valid until it returns."""

    cdef Handle thread
    cdef lua_State* L
    cdef bint switched
    cdef list callables
    cdef object raised

    def __cinit__(self):
        self.L = lua_newthread(main_state)
        self.thread = pop_handle(main_state)
        self.callables = []

    cdef object call(self, Handle function, tuple arguments):
        for value in (function, *arguments):
            self.push(self.L, value, 0)
        self.switched = enter_lua()
        cdef int status = lua_pcall(self.L, len(arguments), LUA_MULTRET, 0)
        tl_gpu_leave(self.switched)
        if self.raised is not None:
            raise self.raised
        results = pull_all(self.L)
        if status:
            raise error_for(str(results[-1]))
        return results[0] if len(results) == 1 else results or None

    cdef int push(self, lua_State* L, value, int depth) except -1:
        if depth > MOST_DEPTH or not lua_checkstack(L, 8):
            raise ValueError(f"an argument is nested more than {MOST_DEPTH} deep")
        if value is None:
            lua_pushnil(L)
        elif is_boolean(value):
            lua_pushboolean(L, bool(value))
        elif isinstance(value, str):
            text = value.encode("utf-8", "surrogateescape")
            lua_pushlstring(L, text, len(text))
        elif isinstance(value, (int, float, numbers.Real)):
            lua_pushnumber(L, value)
        elif isinstance(value, Handle):
            lua_rawgeti(L, LUA_REGISTRYINDEX, (<Handle>value).ref)
        elif type(value) is Layout:
            self.push(L, value.handle, depth)
        elif isinstance(value, dict):
            self.push_table(L, value.items(), depth)
        elif isinstance(value, (list, tuple, range)):
            self.push_table(L, enumerate(value, 1), depth)
        elif callable(value):
            lua_pushlightuserdata(L, <void*>self)
            lua_pushnumber(L, len(self.callables))
            lua_pushcclosure(L, call_python, 2)
            self.callables.append(value)
        else:  # all that Lua can do with it is name it in a message
            lua_newtable(L)
            self.push(L, {"__name": type(value).__name__}, 0)
            lua_setmetatable(L, -2)
        return 0

    cdef int push_table(self, lua_State* L, items, int depth) except -1:
        lua_newtable(L)
        for key, value in items:
            self.push(L, key if key is not None and key == key else str(key), depth + 1)
            self.push(L, value, depth + 1)
            lua_rawset(L, -3)
        return 0

    cdef bint answer(self, lua_State* L, int which) noexcept:
        """Calls a callable on the stack's values, and pushes its result. An exception waits until Lua has unwound."""
        tl_gpu_leave(self.switched)
        try:
            self.push(L, self.callables[which](*pull_all(L)), 0)
        except BaseException as raised:
            self.raised = raised if self.raised is None else self.raised  # the first is the cause
        self.switched = enter_lua()
        return self.raised is None


# An error does not return, so this function holds no Python object. It is raised by a call, because after lua_error
# older LuaJITs go on taking a nested crossing's stack for the current one, and crash on leaving compiled code.
cdef int call_python(lua_State* L) noexcept:
    if (<Crossing>lua_touserdata(L, lua_upvalueindex(1))).answer(L, <int>lua_tonumber(L, lua_upvalueindex(2))):
        return 1
    lua_getglobal(L, "error")
    lua_pushlstring(L, "interrupted", 11)
    lua_call(L, 1, 0)
    return 0


cdef tuple pull_all(lua_State* L):
    return tuple([pull(L, place) for place in range(1, lua_gettop(L) + 1)])


cdef object pull(lua_State* L, int place):
    cdef int kind = lua_type(L, place)
    cdef size_t length = 0
    cdef const char* text
    if not lua_checkstack(L, 8):
        raise MemoryError
    if kind == LUA_TNIL:
        return None
    if kind == LUA_TBOOLEAN:
        return lua_toboolean(L, place)
    if kind == LUA_TNUMBER:
        number = <object>lua_tonumber(L, place)
        return int(number) if number.is_integer() else number
    if kind == LUA_TSTRING:
        text = lua_tolstring(L, place, &length)
        return text[:length].decode("utf-8", "replace")
    if lua_getmetatable(L, place):
        lua_pop(L, 1)
    elif kind == LUA_TTABLE:
        return pull_table(L, place)
    lua_pushvalue(L, place)
    return pop_handle(L)


cdef object pull_table(lua_State* L, int place):
    """A list, if it is one or is empty, and otherwise a dict."""
    fields = {}
    lua_pushnil(L)
    while lua_next(L, place):
        fields[pull(L, lua_gettop(L) - 1)] = pull(L, lua_gettop(L))
        lua_pop(L, 1)
    return [fields[i + 1] for i in range(len(fields))] if len(fields) == <int>lua_objlen(L, place) else fields


cdef int prepare(lua_State* L) noexcept:
    tl_interpreter_prepare(L)
    return 0


cdef dict start_lua():
    if not main_state or lua_cpcall(main_state, prepare, NULL):
        raise ImportError("tilua cannot start its interpreter")
    lua_getglobal(main_state, "require")
    return pop_handle(main_state)("tilua.python")


lua = start_lua()
