# Offsets, gathers and the like. Those on the GPU stay there.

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
    if not all([type(value) is int and value.bit_length() <= 53 for value in values]):
        lua["read_as"](op, "indices", name, values)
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


cdef Positions positions_read(const tl_tensor* t):
    """With a copy of their values, for the op to validate."""
    cdef tl_results made
    cdef int64_t* values = <int64_t*>allocate_bytes(sizeof(int64_t) * (tl_count_of(t) + 1))
    made.count = 0
    try:
        insist(tl_clone(cpu_context, t, "i64", &made))
        insist(tl_read(cpu_context, made.at, values))
        return own_positions(tl_positions_in(t, values))
    finally:
        free(values)
        if made.count:
            tl_free(cpu_context, made.at)


cdef Positions positions_in_tensor(Request r, str name, const tl_tensor* t):
    insist(tl_vet_operand(r.word(r.op), r.word(name), t))
    if t.device == TL_CPU and (t.dtype == TL_I32 or t.dtype == TL_I64):
        return positions_read(t)
    return own_positions(tl_positions_in(t, NULL))
