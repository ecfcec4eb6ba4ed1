# The contexts: one for the CPU, and one for each GPU, which serves every stream and thread. They last as long as the
# process.

cdef tl_context* cpu_context = tl_context_create(NULL)
cdef dict gpus = {}


cdef class Gpu:
    """An open GPU. A stream is its address, and 0 is the legacy default stream."""

    cdef tl_context* context
    cdef tl_gpu* c
    cdef readonly int ordinal

    cdef int borrow(self, uintptr_t stream, tl_loan* loan) except -1:
        return insist(tl_gpu_borrow_stream(self.c, <void*>stream, loan))

    cdef int give_back(self, tl_loan* loan, int status) except -1:
        tl_gpu_return_stream(self.c, loan)
        return insist(status)

    cdef int lend_to_lua(self) except -1:
        if self.context != tl_script_context():
            raise RuntimeError(f"only the first GPU that a process uses can check and time; this is GPU {self.ordinal}")
        return 0

    def synchronize(self, uintptr_t stream):
        cdef tl_loan loan
        self.borrow(stream, &loan)
        self.give_back(&loan, tl_synchronize(self.context))

    def flush_l2(self, uintptr_t stream, uintptr_t scratch, int64_t size):
        cdef tl_loan loan
        self.lend_to_lua()
        self.borrow(stream, &loan)
        self.give_back(&loan, tl_gpu_flush_l2(self.c, <void*>scratch, size))

    def start_timer(self, uintptr_t stream):
        cdef tl_loan loan
        self.borrow(stream, &loan)
        self.give_back(&loan, tl_timer_start(self.c))

    def stop_timer(self, uintptr_t stream):
        cdef tl_loan loan
        self.borrow(stream, &loan)
        self.give_back(&loan, tl_timer_stop(self.c))

    def count_nodes(self, uintptr_t stream):
        cdef tl_loan loan
        cdef int64_t count = 0
        self.borrow(stream, &loan)
        self.give_back(&loan, tl_timer_count_nodes(self.c, &count))
        return count

    def restart_capture(self, uintptr_t stream):
        insist(tl_gpu_restart_capture(self.c, <void*>stream))

    def read_timer(self, uintptr_t stream):
        cdef tl_loan loan
        cdef double us = 0
        self.borrow(stream, &loan)
        self.give_back(&loan, tl_timer_read(self.c, &us))
        return us


cpdef Gpu gpu(int ordinal):
    """Opens it if need be. Lua shares the context of the first, and tells it of the tuned configs."""
    cdef Gpu opened = gpus.get(ordinal)
    if opened is not None:
        return opened
    cdef tl_context_options options = tl_context_options(TL_GPU, ordinal, NULL)
    opened = Gpu.__new__(Gpu)
    opened.context = tl_context_create(&options)
    if not opened.context:
        raise RuntimeError(f"GPU {ordinal} cannot be used: {failure()}")
    opened.c, opened.ordinal, gpus[ordinal] = tl_context_gpu(opened.context), ordinal, opened
    tl_context_use_workspace(opened.context, NULL, 0)
    if len(gpus) == 1:
        tl_script_adopt_gpu(opened.context, ordinal)
        lua["use_gpu"](ordinal)
    return opened


def open_gpus():
    return list(gpus.values())


def gpu_count():
    return tl_gpu_count()
