# Offsets, gathers and the like. The engine validates those that the host can see, and reads none back from the GPU.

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


cdef Positions positions_in_tensor(const tl_tensor* t):
    if t.device == TL_GPU or tl_dtypes[<int>t.dtype].digits > 0:  # the op refuses floats
        return own_positions(tl_positions_in(t, NULL))
    cdef tl_tensor copy = tl_row_major(NULL, TL_I64, TL_CPU, t.rank, t.shape)
    insist(tl_allocate(cpu_context, &copy))
    try:
        insist(tl_copy(cpu_context, &copy, t))
        return own_positions(tl_positions_in(t, <int64_t*>copy.data))
    finally:
        tl_free(cpu_context, &copy)
