# A chain's steps, appended to the engine's tl_chain. That is done afresh for each op, since a chain holds arrays, and
# an array's memory may move.

cdef extern from "tilua.h":
    int tl_chain_mul(tl_chain* chain, const tl_value* v)
    int tl_chain_add(tl_chain* chain, const tl_value* v, const tl_value* w)
    int tl_chain_bias(tl_chain* chain, const tl_tensor* v)
    int tl_chain_clamp(tl_chain* chain, double lo, double hi)
    int tl_chain_act(tl_chain* chain, const char* name)
    int tl_chain_swiglu_oai(tl_chain* chain, double limit)
    int tl_chain_keep(tl_chain* chain, const tl_tensor* where, const char* dtype)
    int tl_chain_dact(tl_chain* c, const char* name, const tl_tensor* pre, const tl_tensor* where, const char* dtype)
    int tl_chain_reduce(tl_chain* chain, const char* name, int64_t axis)
    int tl_chain_drop(tl_chain* chain)
    int tl_chain_quantize(tl_chain* chain, const void* options)


ACTIVATIONS = tuple([decoded(tl_function_names[kind]) for kind in range(<int>TL_ACTIVATIONS)])
GATES = tuple([decoded(tl_function_names[kind]) for kind in range(<int>TL_ACTIVATIONS, <int>TL_FUNCTIONS)])


cdef class BoundChain:
    cdef tl_chain c


cdef tl_value value_of(Request r, str name, x) except *:
    if type(x) is Position:
        return tl_value(NULL, x.axis, True)
    if isinstance(x, (int, float, numbers.Real)) and not isinstance(x, bool):
        return tl_value(NULL, x, False)
    return tl_value(r.operand(name, x, False, "value"), 0, False)


cdef double number_of(Request r, str name, x) except? -1:
    if not isinstance(x, (int, float, numbers.Real)):
        refuse(r.op, "number", name, x)
    return x


# A step stores to a tensor that it is given, or to a new one of a dtype.
cdef bint is_tensor(where) except -1:
    return type(where) is Sparse or source_of(where) is not None


cdef const tl_tensor* destination_of(Request r, where) except? NULL:
    return r.operand("the destination", where, True) if is_tensor(where) else NULL


cdef const char* dtype_of(Request r, where) except? NULL:
    return r.word(None if is_tensor(where) else dtype_name(where))


cdef int append_step(Request r, tl_chain* chain, str name, tuple given) except 1:
    cdef tl_value v, w
    cdef Request own
    if name == "act":
        return tl_chain_act(chain, r.word(given[0]))
    if name == "bias":
        return tl_chain_bias(chain, r.operand("v", given[0]))
    if name == "mul":
        v = value_of(r, "v", given[0])
        return tl_chain_mul(chain, &v)
    if name == "add":
        v, w = value_of(r, "v", given[0]), value_of(r, "w", given[1])
        return tl_chain_add(chain, &v, &w)
    if name == "clamp":
        return tl_chain_clamp(chain, number_of(r, "lo", given[0]), number_of(r, "hi", given[1]))
    if name == "swiglu_oai":
        return tl_chain_swiglu_oai(chain, number_of(r, "the limit", given[0]))
    if name == "keep":
        return tl_chain_keep(chain, destination_of(r, given[0]), dtype_of(r, given[0]))
    if name == "dact":
        return tl_chain_dact(chain, r.word(given[0]), r.operand("pre", given[1]), destination_of(r, given[2]),
                             dtype_of(r, given[2]))
    if name in ("sum", "sum_squares", "max", "logsumexp"):
        return tl_chain_reduce(chain, r.word(name), r.whole("axis", given[0]))
    if name == "drop":
        return tl_chain_drop(chain)
    if name == "quantize":
        own = Request(name)  # r is still filling in the op's options
        return tl_chain_quantize(chain, own.options("tl_quantize_options", dict(given)))
    raise ValueError(f"chain: there is no step {name!r}")


cdef BoundChain bind_chain(Request r, tuple steps):
    cdef BoundChain bound = BoundChain.__new__(BoundChain)
    op = r.op
    for name, given in steps:
        r.op = name
        insist(append_step(r, &bound.c, name, given))
    r.op = op
    return bound


def vet_steps(tuple steps):
    bind_chain(Request("chain"), steps)


def step_texts(tuple steps):
    cdef Request r = Request("chain")
    cdef BoundChain bound = bind_chain(r, steps)
    cdef tl_text text
    texts = []
    for place in range(bound.c.length):
        tl_step_text(&bound.c.steps[place], &text)
        texts.append(decoded(text.s))
    return texts
