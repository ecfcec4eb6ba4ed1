# What tilua/layout.py needs of the engine's layouts, which it knows by their addresses. Lua makes and holds them.


def layout_bytes(uintptr_t address):
    """The two tables that say which blocks a layout keeps."""
    cdef const tl_layout* c = <const tl_layout*>address
    return (PyBytes_FromStringAndSize(<const char*>c.row_starts, 4 * (<int64_t>c.heads * c.block_rows + 1))
            + PyBytes_FromStringAndSize(<const char*>c.columns, 4 * <int64_t>c.nnz))


def layout_for_heads(uintptr_t address, int64_t heads):
    """Itself, unless it has one head: then a copy of that for each."""
    cdef tl_layout* c = tl_layout_for_heads("sparse", <tl_layout*>address, heads)
    if not c:
        raise failure()
    return Layout.at(<uintptr_t>c)
