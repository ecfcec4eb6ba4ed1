# Arrays of other libraries, described for the engine through DLPack.

cdef dict DTYPE_OF_DLPACK = {
    DTYPES[name].code << 8 | 8 * tl_dtypes[code].bytes: code for code, name in enumerate(DTYPE_NAMES)
}


cdef tl_device device_of(int kind) except *:
    if kind == kDLCUDA or kind == kDLCUDAManaged:
        return TL_GPU
    if kind == kDLCPU or kind == kDLCUDAHost:
        return TL_CPU
    raise BufferError(f"its DLPack device type is {kind}, which is neither the CPU nor a CUDA GPU")


cdef int describe(Tensor t, const DLTensor* given) except -1:
    code = DTYPE_OF_DLPACK.get(given.dtype.code << 8 | given.dtype.bits)
    if code is None or given.dtype.lanes != 1:
        raise BufferError(f"its dtype is none of {', '.join(DTYPE_NAMES)}")
    if not 0 <= given.ndim <= TL_MAX_RANK:
        raise BufferError(f"it has {given.ndim} axes, and the limit is {TL_MAX_RANK}")
    t.c = tl_row_major(<char*>given.data + given.byte_offset, <tl_dtype><int>code, device_of(given.device.device_type),
                       given.ndim, given.shape)
    t.ordinal = given.device.device_id
    for axis in range(given.ndim if given.strides else 0):
        if given.strides[axis] >= 0 or given.shape[axis] > 1:
            t.c.strides[axis] = given.strides[axis]
    return 0


cdef class Import:
    """A tensor that a producer has handed over. Its deleter is called when the last view of it has gone."""

    cdef DLManagedTensorVersioned* versioned
    cdef DLManagedTensor* legacy

    def __dealloc__(self):
        if self.versioned and self.versioned.deleter:
            self.versioned.deleter(self.versioned)
        if self.legacy and self.legacy.deleter:
            self.legacy.deleter(self.legacy)


cdef Tensor consume(capsule):
    cdef Tensor t = Tensor.__new__(Tensor)
    cdef Import taken = Import.__new__(Import)
    t.owner = taken
    if PyCapsule_IsValid(capsule, "dltensor"):
        taken.legacy = <DLManagedTensor*>PyCapsule_GetPointer(capsule, "dltensor")
        PyCapsule_SetName(capsule, "used_dltensor")
        describe(t, &taken.legacy.dl_tensor)
        return t
    if not PyCapsule_IsValid(capsule, "dltensor_versioned"):
        raise BufferError("its __dlpack__ did not return an unused capsule")
    taken.versioned = <DLManagedTensorVersioned*>PyCapsule_GetPointer(capsule, "dltensor_versioned")
    PyCapsule_SetName(capsule, "used_dltensor_versioned")
    if taken.versioned.version.major != DLPACK_MAJOR_VERSION:
        raise BufferError(f"it is in DLPack {taken.versioned.version.major}, and tilua reads {DLPACK_MAJOR_VERSION}")
    t.read_only = taken.versioned.flags & DLPACK_FLAG_BITMASK_READ_ONLY
    describe(t, &taken.versioned.dl_tensor)
    return t


cdef bint needs_copy(const tl_tensor* t) noexcept:
    for axis in range(t.rank):
        if t.strides[axis] < 0:
            return True
    return <uintptr_t>t.data % <uintptr_t>tl_dtypes[<int>t.dtype].bytes != 0


cdef Tensor import_capsule(x, stream, bint may_copy):
    """The producer makes the stream wait for its work. It also copies what the engine cannot read where it lies."""
    version = (DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION)
    try:
        capsule = x.__dlpack__(stream=stream, max_version=version)
    except TypeError:  # which, says the protocol, means a producer from before 1.0
        return consume(x.__dlpack__(stream=stream))
    cdef Tensor t = consume(capsule)
    if may_copy and needs_copy(&t.c):
        return consume(x.__dlpack__(stream=stream, max_version=version, copy=True))
    return t


cdef class Source:
    """What is known of one type of array."""

    cdef object library
    cdef bint is_torch
    cdef const DLPackExchangeAPI* exchange  # NULL unless the type has DLPack's table of C functions

    cdef Tensor peek(self, x):
        """A description that waits for nothing, and is valid while x is unchanged."""
        cdef DLTensor given
        cdef Tensor t = Tensor.__new__(Tensor)
        self.exchange.dltensor_from_py_object_no_sync(<void*>x, &given)
        describe(t, &given)
        t.owner = x
        return t


cdef dict sources = {}


cdef Source source_of(x):
    """None if x is no array."""
    cdef Source source = sources.get(type(x))
    cdef const DLPackExchangeAPI* exchange
    if source is not None or not hasattr(x, "__dlpack__") or isinstance(x, type):
        return source
    source = Source.__new__(Source)
    source.library, source.is_torch = library_of(x), hasattr(x, "is_neg")
    table = getattr(type(x), "__dlpack_c_exchange_api__", None)
    if source.library.has_streams and PyCapsule_IsValid(table, "dlpack_exchange_api"):
        exchange = <const DLPackExchangeAPI*>PyCapsule_GetPointer(table, "dlpack_exchange_api")
        if exchange.header.version.major == DLPACK_MAJOR_VERSION and exchange.dltensor_from_py_object_no_sync:
            source.exchange = exchange
    sources[type(x)] = source
    return source


def from_dlpack(x):
    cdef Request r = Request("from_dlpack")
    cdef Source source = r.expect_array("x", x, "dense")
    return r.import_array("x", x, source, False)
