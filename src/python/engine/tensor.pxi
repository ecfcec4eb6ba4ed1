# tilua.Tensor: a description of memory, with whatever keeps that alive. It exports itself through DLPack.

cdef list DTYPE_NAMES = [decoded(tl_dtypes[code].name) for code in range(<int>TL_EXPECTED)]


cdef tuple sizes(const int64_t* values, int count):
    return tuple([values[i] for i in range(count)])


@cython.final
@cython.no_gc
cdef class Tensor:
    """An array of no library: one that `tilua.from_dlpack` has imported, or a result that its library cannot hold."""

    cdef tl_tensor c
    cdef int ordinal
    cdef bint read_only
    cdef object owner

    def __init__(self):
        raise TypeError("tilua.from_dlpack makes a Tensor from any array")

    @property
    def shape(self):
        return sizes(self.c.shape, self.c.rank)

    @property
    def strides(self):
        """In elements."""
        return sizes(self.c.strides, self.c.rank)

    @property
    def dtype(self):
        return DTYPE_NAMES[<int>self.c.dtype]

    @property
    def device(self):
        return "gpu" if self.c.device == TL_GPU else "cpu"

    def t(self):
        """A view with the last two axes swapped."""
        if self.c.rank < 2:
            raise ValueError(f"t: the tensor has the shape {self.shape}; it needs at least two axes")
        return self.view(tl_swapped_view(&self.c))

    @property
    def T(self):
        return self.t()

    def __repr__(self):
        return f"tilua.Tensor({self.shape}, {self.dtype}, {self.device})"

    cdef Tensor view(self, tl_tensor c):
        cdef Tensor view = Tensor.__new__(Tensor)
        view.c, view.ordinal, view.read_only, view.owner = c, self.ordinal, self.read_only, self.owner
        return view

    def __dlpack_device__(self):
        return <int>(kDLCUDA if self.c.device == TL_GPU else kDLCPU), self.ordinal

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a tilua.Tensor is exported where it lies, and never copied")
        if self.c.device == TL_GPU and stream not in (None, 1, -1):
            gpu(self.ordinal).synchronize(0)
        if max_version is not None and max_version[0] >= DLPACK_MAJOR_VERSION:
            return export_versioned(self)
        if self.read_only:
            raise BufferError("the tensor is read-only, which only DLPack 1.0 and later can say")
        return export_legacy(self)


cdef class Memory:
    """From the engine's own pool, in the order of the legacy default stream."""

    cdef tl_tensor c
    cdef tl_context* context

    def __dealloc__(self):
        cdef tl_loan loan
        cdef tl_gpu* on = tl_context_gpu(self.context)
        cdef bint borrowed = on != NULL and tl_gpu_borrow_stream(on, NULL, &loan) == 0
        tl_free(self.context, &self.c)
        if borrowed:
            tl_gpu_return_stream(on, &loan)


def allocate(like, tuple shape, str dtype):
    """A row-major Tensor, on the device of another array."""
    cdef Tensor t = Tensor.__new__(Tensor)
    cdef Memory memory = Memory.__new__(Memory)
    cdef tl_loan loan
    memory.context = cpu_context
    kind, t.ordinal = like.__dlpack_device__()
    for axis, size in enumerate(shape):
        t.c.shape[axis] = size
    t.c = tl_row_major(NULL, <tl_dtype><int>DTYPE_NAMES.index(dtype), device_of(kind), len(shape), t.c.shape)
    if t.c.device == TL_CPU:
        insist(tl_allocate(cpu_context, &t.c))
    else:
        on = gpu(t.ordinal)
        memory.context = on.context
        on.borrow(0, &loan)
        on.give_back(&loan, tl_allocate(on.context, &t.c))
    memory.c, t.owner = t.c, memory
    return t


def view(Tensor base not None, tuple shape, tuple strides):
    """Another geometry, from the same first element."""
    cdef tl_tensor c = base.c
    c.rank = len(shape)
    for axis in range(c.rank):
        c.shape[axis], c.strides[axis] = shape[axis], strides[axis]
    return base.view(c)


cdef DLTensor as_dl_tensor(Tensor t) except *:
    cdef DLTensor d
    d.data, d.byte_offset, d.ndim, d.shape, d.strides = t.c.data, 0, t.c.rank, t.c.shape, t.c.strides
    d.dtype.code, d.dtype.bits, d.dtype.lanes = DTYPES[t.dtype].code, 8 * tl_dtypes[<int>t.c.dtype].bytes, 1
    d.device.device_type, d.device.device_id = kDLCUDA if t.c.device == TL_GPU else kDLCPU, t.ordinal
    return d


# A consumer may call a deleter on any thread, and after the interpreter has gone.
cdef void let_go(void* managed, void* tensor) noexcept nogil:
    free(managed)
    if interpreter_is_running():
        with gil:
            Py_DECREF(<object>tensor)


cdef extern from "Python.h":
    bint interpreter_is_running "Py_IsInitialized"() nogil


cdef void delete_versioned(DLManagedTensorVersioned* managed) noexcept nogil:
    let_go(managed, managed.manager_ctx)


cdef void delete_legacy(DLManagedTensor* managed) noexcept nogil:
    let_go(managed, managed.manager_ctx)


cdef void delete_unless_used(object capsule) noexcept:
    if PyCapsule_IsValid(capsule, "dltensor_versioned"):
        delete_versioned(<DLManagedTensorVersioned*>PyCapsule_GetPointer(capsule, "dltensor_versioned"))
    elif PyCapsule_IsValid(capsule, "dltensor"):
        delete_legacy(<DLManagedTensor*>PyCapsule_GetPointer(capsule, "dltensor"))


cdef void* allocate_bytes(size_t count) except NULL:
    cdef void* memory = malloc(count)
    if not memory:
        raise MemoryError
    return memory


cdef object export_versioned(Tensor t):
    cdef DLTensor described = as_dl_tensor(t)
    cdef DLManagedTensorVersioned* managed = <DLManagedTensorVersioned*>allocate_bytes(sizeof(DLManagedTensorVersioned))
    managed.version = DLPackVersion(DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION)
    managed.dl_tensor, managed.manager_ctx, managed.deleter = described, <void*>t, delete_versioned
    managed.flags = DLPACK_FLAG_BITMASK_READ_ONLY if t.read_only else 0
    Py_INCREF(t)
    return PyCapsule_New(managed, "dltensor_versioned", delete_unless_used)


cdef object export_legacy(Tensor t):
    cdef DLTensor described = as_dl_tensor(t)
    cdef DLManagedTensor* managed = <DLManagedTensor*>allocate_bytes(sizeof(DLManagedTensor))
    managed.dl_tensor, managed.manager_ctx, managed.deleter = described, <void*>t, delete_legacy
    Py_INCREF(t)
    return PyCapsule_New(managed, "dltensor", delete_unless_used)
