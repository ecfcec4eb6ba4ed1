# An op's struct of options. Lua's wrapper says which there are, and reads the ones that hold plain data; its answers
# are remembered, so a warm call does not enter Lua. The request fills in those that hold Python's objects.

cdef int MOST_SETTINGS = 256
cdef frozenset OBJECT_FORMS = frozenset(["operand", "dense", "chain", "layout", "indices"])


cdef class Settings:
    """A struct that Lua has filled in."""

    cdef const void* c
    cdef Handle holder


cdef class Options:
    cdef size_t size
    cdef dict objects  # the form and the offset of each option that Lua cannot read
    cdef Handle read
    cdef dict remembered

    def __init__(self, str op, str struct):
        facts = lua["describe_options"](op, struct)
        self.size, self.read, self.remembered = facts["bytes"], facts["read"], {}
        self.objects = {
            name: (field["form"], field["offset"])
            for name, field in facts["fields"].items() if field["form"] in OBJECT_FORMS
        }

    cdef Settings settings(self, dict given):
        key = tuple([
            (name, type(value), value if isinstance(value, (str, int, float)) else repr(value))
            for name, value in given.items() if name not in self.objects
        ])
        cdef Settings settings = self.remembered.get(key)
        if settings is not None:
            return settings
        plain = {name: value for name, value in given.items() if name not in self.objects}
        if "dtype" in plain:
            plain["dtype"] = dtype_name(plain["dtype"])
        settings = Settings.__new__(Settings)
        address, settings.holder = self.read(plain)
        settings.c = <const void*><uintptr_t>address
        if len(self.remembered) >= MOST_SETTINGS:
            self.remembered.clear()
        self.remembered[key] = settings
        return settings


cdef dict options_of_ops = {}


cdef Options options_of(str op, str struct):
    cdef Options options = options_of_ops.get(op)
    if options is None:
        options = options_of_ops[op] = Options(op, struct)
    return options
