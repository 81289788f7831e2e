# The only place that starts threads.

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport parallel, prange


cdef class Work:
    """Work in phases. The tasks of one phase write to disjoint memory, so their order is free."""

    cdef void do(self, Py_ssize_t phase, Py_ssize_t task) noexcept nogil:
        pass

    @cython.final
    cdef int run_phases(self, Py_ssize_t phases, Py_ssize_t tasks, int threads) except -1:
        """Do every task of every phase, then let Python see a Ctrl-C.

        A thread keeps the same task numbers in every phase, so their memory stays in its cache.
        """
        cdef Py_ssize_t phase, task
        cdef unsigned mode
        threads = min(threads, tasks)
        if threads > 1:
            with nogil, parallel(num_threads=threads):
                mode = flush_denormals()
                for phase in range(phases):
                    for task in prange(tasks, schedule="static"):
                        self.do(phase, task)
                restore_denormals(mode)
        else:  # OpenMP's barriers make system calls even for one thread
            self.run_serially(phases, tasks)
        return PyErr_CheckSignals()

    @cython.final
    cdef void run_serially(self, Py_ssize_t phases, Py_ssize_t tasks) noexcept:
        cdef Py_ssize_t phase, task
        cdef unsigned mode
        with nogil:
            mode = flush_denormals()
            for phase in range(phases):
                for task in range(tasks):
                    self.do(phase, task)
            restore_denormals(mode)


cdef class Loop(Work):
    """A loop whose turns are independent. Subclasses say what a span of turns does."""

    cdef Py_ssize_t first, last, shares

    cdef void span(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        pass

    cdef void do(self, Py_ssize_t phase, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t turns = self.last - self.first
        self.span(
            self.first + turns * task // self.shares,
            self.first + turns * (task + 1) // self.shares,
        )

    @cython.final
    cdef int run_turns(self, Py_ssize_t turns, Py_ssize_t per_call, int threads) except -1:
        """Run turns 0 to `turns`, looking for Ctrl-C after every `per_call` of them."""
        self.last = 0
        while self.last < turns:
            self.first, self.last = self.last, min(self.last + per_call, turns)
            # Waking threads costs more than a small fraction of a call is worth.
            self.shares = threads if 16 * (self.last - self.first) > per_call else 1
            self.run_phases(1, self.shares, threads)
        return 0
