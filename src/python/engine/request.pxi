# One call of an op, on its way to the engine, which says what it comes to: tensors to make, calls to run, and results.
# Each method that takes an argument holds on to whatever its result points at.

cdef int WORKSPACE_ALIGNMENT = 256
cdef tl_request* spare_request = NULL  # they are large, so one is used again
cdef int watchers = 0  # while a mode of Lua's is in force, calls are handed to it
cdef dict captured = {}  # the layouts and positions whose tables a CUDA graph reads


def watch(fn):
    """Calls fn, with its ops handed to the mode that is in force in Lua."""
    global watchers
    watchers += 1
    try:
        fn()
    finally:
        watchers -= 1
        lua["tidy"]()


cdef object refuse(str op, str form, str name, value):
    """Raises Lua's message for an argument of the wrong type."""
    lua["read_as"](op, form, name, value)
    raise TypeError(f"{op}: {name} cannot be a {type(value).__name__}")


@cython.final
@cython.no_gc
cdef class Request:
    cdef tl_request* c
    cdef str op
    cdef object like, library  # the first operand, whose library makes the new tensors
    cdef Gpu gpu
    cdef uintptr_t stream
    cdef list operands  # each as it was given, after its Tensor
    cdef list held, tables, written
    cdef object config
    cdef void* struct[64]

    def __cinit__(self, str op):
        global spare_request
        self.c, spare_request = spare_request, NULL
        if not self.c:
            self.c = <tl_request*>allocate_bytes(sizeof(tl_request))
        tl_request_clear(self.c)
        self.op, self.operands, self.held, self.tables, self.written = op, [], [], [], []

    def __dealloc__(self):
        global spare_request
        free(spare_request)
        spare_request = self.c

    # ---- Arguments

    cdef Source expect_array(self, str name, x, str form):
        cdef Source source = source_of(x)
        if source is None:
            refuse(self.op, form, name, x)
        if source.is_torch and x.is_neg():  # DLPack has no way to say so
            raise self.unreadable(name, "it is a negated view; call resolve_neg()")
        if self.like is None:
            self.like, self.library = x, source.library
        return source

    cdef int use_gpu(self, str name, int ordinal) except -1:
        if self.gpu is None:
            self.gpu = gpu(ordinal)
            self.stream = self.library.stream(ordinal)
        elif ordinal != self.gpu.ordinal:
            raise ValueError(f"{self.op}: {name} is on GPU {ordinal} and the first operand on GPU {self.gpu.ordinal}")
        return 0

    cdef object unreadable(self, str name, problem):
        return TypeError(f"{self.op}: {name} cannot be read: " + str(problem).partition("\n")[0])

    cdef Tensor import_array(self, str name, x, Source source, bint written):
        try:
            kind, ordinal = x.__dlpack_device__()
            on_gpu = device_of(kind) == TL_GPU
        except (BufferError, ValueError) as problem:
            raise self.unreadable(name, problem) from None
        if on_gpu:
            self.use_gpu(name, ordinal)
        stream = (self.stream or 1) if on_gpu else None  # DLPack calls the legacy default stream 1
        try:
            return import_capsule(source.library.exportable(x), stream, not written)
        except (BufferError, RuntimeError) as problem:
            raise self.unreadable(name, problem) from None

    cdef Tensor array(self, str name, x, str form, bint written):
        cdef Source source = self.expect_array(name, x, form)
        cdef Tensor t
        if not source.exchange or source.library is not self.library:
            return self.import_array(name, x, source, written)
        try:
            t = source.peek(x)
        except (BufferError, RuntimeError) as problem:
            raise self.unreadable(name, problem) from None
        if t.c.device == TL_GPU:
            self.use_gpu(name, t.ordinal)
        return t

    cdef const tl_tensor* operand(self, str name, x, bint written=False, str form="operand") except NULL:
        """A dense or a sparse tensor."""
        cdef bint is_sparse = type(x) is Sparse
        values = x.values if is_sparse else x
        cdef Tensor t = self.array(name, values, form, written)
        if is_sparse:
            t.c.layout, t.c.transposed = self.layout(name, x.stored_layout), x.transposed
        if written and t.read_only:
            raise ValueError(f"{self.op}: {name} is read-only")
        if written:
            self.written.append(values)
        self.operands += t, x
        return &t.c

    cdef const tl_tensor* optional(self, str name, x) except? NULL:
        if x is None:
            return NULL
        return self.operand(name, x)

    cdef int64_t whole(self, str name, x) except? -1:
        if type(x) is not int or x.bit_length() > 53:
            lua["read_as"](self.op, "whole", name, x)
        return int(x)

    cdef const char* word(self, x) except? NULL:
        """What cannot be a C string becomes a word that the engine will refuse."""
        if x is None:
            return NULL
        cdef bytes word = (x if type(x) is str and "\0" not in x else repr(x)).encode("utf-8", "replace")
        self.held.append(word)
        return word

    cdef tl_layout* layout(self, str name, x) except NULL:
        if type(x) is not Layout:
            refuse(self.op, "layout", name, x)
        self.tables.append(x)
        return <tl_layout*><uintptr_t>x.address

    cdef const tl_positions* positions(self, str name, x) except NULL:
        cdef Positions positions
        if isinstance(x, (list, tuple, range)):
            positions = positions_of_list(self.op, name, x)
        else:
            positions = positions_in_tensor(self, name, self.operand(name, x, False, "indices"))
        self.tables.append(positions)
        return positions.c

    cdef const tl_chain* chain(self, str name, x) except NULL:
        if type(x) is not Chain:
            refuse(self.op, "chain", name, x)
        cdef BoundChain bound = bind_chain(self, x.steps)
        self.held.append(bound)
        return &bound.c

    cdef const void* object_option(self, str form, str name, value) except NULL:
        if form == "chain":
            return self.chain(name, value)
        if form == "layout":
            return self.layout(name, value)
        if form == "indices":
            return self.positions(name, value)
        return self.operand(name, value, name == "out", form)

    cdef const void* options(self, str struct, dict given) except? NULL:
        """The op's struct. An option of None is one that was left out."""
        if not given:
            return NULL
        cdef Options options = options_of(self.op, struct)
        cdef Settings settings = options.settings(given)
        assert options.size <= sizeof(self.struct)
        memcpy(self.struct, settings.c, options.size)
        self.held.append(settings)
        self.config = given.get("config")
        for name, value in given.items():
            field = options.objects.get(name)
            if field is not None and value is not None:
                self.struct[<size_t>field[1] // sizeof(void*)] = <void*>self.object_option(field[0], name, value)
        return self.struct

    # ---- Serving

    cdef object serve(self, int status):
        """Takes the status of the function that has filled the request in, and gives the op's results."""
        insist(status)
        if self.c.warning[0]:
            warnings.warn(decoded(self.c.warning), stacklevel=2)
        cdef list made = [self.make(&self.c.own[place]) for place in range(self.c.own_count)]
        tl_request_settle(self.c)
        for place in range(self.c.call_count):
            self.run(&self.c.calls[place])
        for x in self.written:
            source_of(x).library.note_write(x)
        if self.c.result_count == 1:
            return self.result(self.c.results[0], made)
        return tuple([self.result(self.c.results[place], made) for place in range(self.c.result_count)])

    cdef void* data_of(self, x) except? NULL:
        cdef Tensor t = self.array("a new tensor", x, "dense", True)
        self.held.append(t)
        return t.c.data

    cdef object make(self, tl_own_tensor* own):
        if own.base:
            return None
        x = self.library.empty(self.like, sizes(own.tensor.shape, own.tensor.rank), DTYPE_NAMES[<int>own.tensor.dtype])
        own.tensor.data = self.data_of(x)
        return x

    cdef int run(self, const tl_call* call) except -1:
        if watchers:
            self.hand_to_lua(lua["run"], <uintptr_t>call, (self.config,))
            return 0
        if call.device == TL_CPU:
            return insist(tl_dispatch(cpu_context, call))
        cdef int status = self.launch(call, NULL, 0)
        if status != TL_NEEDS_WORKSPACE:
            return insist(status)
        cdef int64_t size = tl_context_workspace_needed(self.gpu.context)
        cdef uintptr_t start = <uintptr_t>self.data_of(
            self.library.empty(self.like, ((size + WORKSPACE_ALIGNMENT) // 4,), "i32"))
        return insist(self.launch(call, <void*>(start + -start % WORKSPACE_ALIGNMENT), size))

    cdef int launch(self, const tl_call* call, void* workspace, int64_t size) except 1:
        cdef tl_loan loan
        self.gpu.borrow(self.stream, &loan)
        tl_context_use_workspace(self.gpu.context, workspace, size)
        cdef int status = tl_dispatch(self.gpu.context, call)
        cdef bint capturing = tl_gpu_is_capturing(self.gpu.c)
        tl_context_use_workspace(self.gpu.context, NULL, 0)
        self.gpu.give_back(&loan, 0)
        if capturing:
            captured.update([(id(table), table) for table in self.tables])
        return status

    cdef object hand_to_lua(self, Handle function, uintptr_t address, tuple arguments):
        cdef tl_loan loan
        if self.gpu is None:
            return function(address, *arguments)
        self.gpu.lend_to_lua()
        self.gpu.borrow(self.stream, &loan)
        try:
            return function(address, *arguments)
        finally:
            self.gpu.give_back(&loan, 0)

    # ---- Results

    cdef const tl_own_tensor* own(self, const tl_tensor* t) noexcept:
        cdef const tl_own_tensor* own = <const tl_own_tensor*>t
        return own if self.c.own <= own < self.c.own + self.c.own_count else NULL

    cdef object given(self, const tl_tensor* t):
        for place in range(0, len(self.operands), 2):
            if &(<Tensor>self.operands[place]).c == t:
                return self.operands[place + 1]

    cdef object result(self, const tl_tensor* t, list made):
        if not self.own(t):
            return self.given(t)
        cdef const tl_tensor* origin = t
        while self.own(origin) and self.own(origin).base:
            origin = self.own(origin).base
        assert self.own(origin), "no op returns a view of an operand"
        x = made[self.own(origin) - self.c.own]
        if origin != t:
            x = source_of(x).library.view(x, sizes(t.shape, t.rank), sizes(t.strides, t.rank))
        if type(x) is Tensor:
            x = self.library.adopt(x)
        return Sparse(x, Layout.at(<uintptr_t>t.layout), t.transposed) if t.layout else x


def vet(str op, str name, x):
    """Raises unless x is a dense or a sparse tensor that makes sense."""
    cdef Request r = Request(op)
    insist(tl_vet_operand(r.word(op), r.word(name), r.operand(name, x)))


def with_tensor(str op, x, Handle function, *arguments):
    """Calls a function of Lua's on x."""
    cdef Request r = Request(op)
    cdef const tl_tensor* t = r.operand("x", x)
    insist(tl_vet_operand(r.word(op), "x", t))
    return r.hand_to_lua(lua["with_tensor"], <uintptr_t>t, (function, *arguments))
