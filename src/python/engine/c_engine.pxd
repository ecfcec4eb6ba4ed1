# The part of the engine's headers that the extension uses, but for the ops, which ops.pxi declares.
from libc.stdint cimport int32_t, int64_t


cdef extern from "<stdbool.h>":
    ctypedef bint cbool "bool"

cdef extern from "engine/engine.h":
    enum:
        TL_MAX_RANK, TL_NEEDS_WORKSPACE

    ctypedef enum tl_dtype:
        TL_I32, TL_I64, TL_EXPECTED

    ctypedef enum tl_device:
        TL_CPU, TL_GPU

    ctypedef struct tl_context
    ctypedef struct tl_gpu
    ctypedef struct tl_positions

    ctypedef struct tl_layout:
        int32_t heads, block_rows, nnz
        const int32_t* row_starts
        const int32_t* columns

    ctypedef struct tl_tensor:
        void* data
        tl_dtype dtype
        tl_device device
        int32_t rank
        bint transposed
        int64_t shape[TL_MAX_RANK]
        int64_t strides[TL_MAX_RANK]
        tl_layout* layout

    ctypedef struct tl_context_options:
        tl_device device
        int32_t ordinal
        void* stream

    const char* tl_error()
    int tl_gpu_count()
    tl_context* tl_context_create(const tl_context_options* options)
    tl_gpu* tl_context_gpu(const tl_context* context)
    void tl_context_use_workspace(tl_context* context, void* data, int64_t bytes)
    int64_t tl_context_workspace_needed(const tl_context* context)
    int tl_gpu_enter(tl_gpu* gpu, cbool* switched)
    void tl_gpu_leave(bint switched)
    int tl_synchronize(tl_context* context)

    tl_tensor tl_row_major(void* data, tl_dtype dtype, tl_device device, int rank, const int64_t* shape)
    int tl_allocate(tl_context* context, tl_tensor* t)
    void tl_free(tl_context* context, tl_tensor* t)
    int tl_read(tl_context* context, const tl_tensor* t, void* to)

    ctypedef struct tl_results:
        int32_t count
        tl_tensor* at

    int tl_clone(tl_context* context, const tl_tensor* t, const char* dtype, tl_results* results)

    tl_positions* tl_positions_create(const int64_t* values, int64_t count)
    tl_positions* tl_positions_in(const tl_tensor* t, const int64_t* values)
    void tl_positions_destroy(tl_positions* positions)

    ctypedef struct tl_call:
        tl_device device

    ctypedef struct tl_own_tensor:
        tl_tensor tensor
        const tl_tensor* base

    ctypedef struct tl_request:
        int32_t call_count, own_count, result_count
        char* warning
        const tl_tensor** results
        tl_own_tensor* own
        tl_call* calls

    void tl_request_clear(tl_request* r)
    void tl_request_settle(tl_request* r)
    int tl_dispatch(tl_context* context, const tl_call* call)

    ctypedef struct tl_value:
        const tl_tensor* tensor
        double number
        bint position

    ctypedef struct tl_step:
        pass

    ctypedef struct tl_chain:
        int32_t length
        tl_step* steps

    ctypedef struct tl_text:
        char* s

cdef extern from "core/dtype.h":
    ctypedef struct tl_dtype_facts:
        const char* name
        int32_t bytes, digits

    const tl_dtype_facts* tl_dtypes

cdef extern from "core/geometry.h":
    int64_t tl_count_of(const tl_tensor* t)
    tl_tensor tl_swapped_view(const tl_tensor* t)

cdef extern from "ops/layout/layout.h":
    tl_layout* tl_layout_for_heads(const char* op, tl_layout* layout, int64_t heads)

cdef extern from "ops/chain.h":
    enum:
        TL_ACTIVATIONS, TL_FUNCTIONS

    const char** tl_function_names
    void tl_step_text(const tl_step* step, tl_text* text)

cdef extern from "ops/vet.h":
    int tl_vet_operand(const char* op, const char* name, const tl_tensor* t)

cdef extern from "gpu/streams.h":
    ctypedef struct tl_loan:
        pass

    int tl_gpu_borrow_stream(tl_gpu* gpu, void* stream, tl_loan* loan)
    void tl_gpu_return_stream(tl_gpu* gpu, const tl_loan* loan)
    int tl_gpu_restart_capture(tl_gpu* gpu, void* stream)
    bint tl_gpu_is_capturing(const tl_gpu* gpu)

cdef extern from "gpu/timer.h":
    int tl_gpu_flush_l2(tl_gpu* gpu, void* scratch, int64_t bytes)
    int tl_timer_start(tl_gpu* gpu)
    int tl_timer_stop(tl_gpu* gpu)
    int tl_timer_count_nodes(tl_gpu* gpu, int64_t* count)
    int tl_timer_read(tl_gpu* gpu, double* us)

cdef extern from "host/script_context.h":
    tl_context* tl_script_context()
    void tl_script_adopt_gpu(tl_context* on_gpu, int ordinal)
