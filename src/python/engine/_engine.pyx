# cython: language_level=3, auto_pickle=False
"""The engine, and the interpreter that holds the rest of tilua. The modules beside this one are its public face.

An op runs without Lua: its arguments become the engine's structs, its new tensors come from the first operand's
library, and its calls are dispatched on that library's stream. The GIL is the lock of every context, so no Python code
runs while a stream is borrowed for a plain call.
"""
cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_New, PyCapsule_SetName
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdint cimport int64_t, uintptr_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from c_dlpack cimport *
from c_engine cimport *
from c_lua cimport *

import numbers
import warnings

from tilua._dtypes import DTYPES, dtype_name
from tilua._errors import error_for

# The package's own classes, which are written in Python and import this module.
cdef object Chain, Position, Layout, Sparse, library_of


def introduce(*names):
    global Chain, Position, Layout, Sparse, library_of
    Chain, Position, Layout, Sparse, library_of = names


cdef str decoded(const char* text):
    return text.decode("utf-8", "replace")


cdef object failure():
    return error_for(decoded(tl_error()))


cdef int insist(int status) except -1:
    if status:
        raise failure()
    return 0


include "interpreter.pxi"
include "gpus.pxi"
include "tensor.pxi"
include "imports.pxi"
include "positions.pxi"
include "options.pxi"
include "request.pxi"
include "chains.pxi"
include "layouts.pxi"
include "ops.pxi"
