# Offsets, gathers and the like. Those on the GPU stay there, unless the op is one that plans by their values.

cdef int MOST_LISTS = 256
cdef dict known_lists = {}  # so that a list which is given again is not copied to the GPU again


cdef class Positions:
    cdef tl_positions* c

    def __dealloc__(self):
        tl_positions_destroy(self.c)


cdef Positions own_positions(tl_positions* made):
    if not made:
        raise failure()
    cdef Positions positions = Positions.__new__(Positions)
    positions.c = made
    return positions


cdef Positions positions_of_list(str op, str name, given):
    values = tuple(given)
    if not all([type(value) is int for value in values]):
        lua["read_as"](op, "positions", name, values)
        values = tuple([int(value) for value in values])
    cdef Positions positions = known_lists.get(values)
    if positions is not None:
        return positions
    cdef int64_t* copy = <int64_t*>allocate_bytes(sizeof(int64_t) * (len(values) + 1))
    try:
        for place, value in enumerate(values):
            copy[place] = value
        positions = own_positions(tl_positions_create(copy, len(values)))
    finally:
        free(copy)
    if len(known_lists) >= MOST_LISTS:
        known_lists.clear()
    known_lists[values] = positions
    return positions


cdef Positions positions_read(tl_context* context, const tl_tensor* t):
    """With a copy of their values, for the op to validate."""
    cdef tl_results made
    cdef int64_t* values = <int64_t*>allocate_bytes(sizeof(int64_t) * (tl_count_of(t) + 1))
    made.count = 0
    try:
        insist(tl_clone(context, t, "i64", &made))
        insist(tl_read(context, made.at, values))
        return own_positions(tl_positions_in(t, values))
    finally:
        free(values)
        if made.count:
            tl_free(context, made.at)


cdef Positions positions_in_tensor(Request r, str name, const tl_tensor* t, bint needs_values):
    cdef tl_loan loan
    insist(tl_vet_operand(r.word(r.op), r.word(name), t))
    if t.dtype != TL_I32 and t.dtype != TL_I64 or needs_values and t.rank != 1:
        raise ValueError(f"{r.op}: {name} must be i32 or i64{' with one axis' if needs_values else ''}, got "
                         f"{DTYPE_NAMES[<int>t.dtype]} {sizes(t.shape, t.rank)}")
    if t.device == TL_CPU:
        return positions_read(cpu_context, t)
    if not needs_values:
        return own_positions(tl_positions_in(t, NULL))
    r.gpu.borrow(r.stream, &loan)
    try:
        if tl_gpu_is_capturing(r.gpu.c):
            raise ValueError(f"{r.op}: the host reads {name}, so a graph would freeze it; pass a list")
        return positions_read(r.gpu.context, t)
    finally:
        r.gpu.give_back(&loan, 0)
