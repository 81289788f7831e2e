# The only place that starts threads.

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport parallel, prange


cdef class Tasks:
    """Work in phases. The tasks of one phase write to disjoint memory, so their order is free."""

    cdef void run_task(self, Py_ssize_t phase, Py_ssize_t task) noexcept nogil:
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
                        self.run_task(phase, task)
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
                    self.run_task(phase, task)
            restore_denormals(mode)


cdef class Loop(Tasks):
    """A loop whose iterations are independent. Subclasses say what a range of iterations does."""

    cdef Py_ssize_t first, last, tasks

    cdef void run_range(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        pass

    cdef void run_task(self, Py_ssize_t phase, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t iterations = self.last - self.first
        self.run_range(
            self.first + iterations * task // self.tasks,
            self.first + iterations * (task + 1) // self.tasks,
        )

    @cython.final
    cdef int run_loop(self, Py_ssize_t iterations, Py_ssize_t per_call, int threads) except -1:
        """Run iterations 0 to `iterations`, looking for Ctrl-C after every `per_call` of them."""
        self.last = 0
        while self.last < iterations:
            self.first, self.last = self.last, min(self.last + per_call, iterations)
            # Waking threads costs more than a small fraction of a call is worth.
            self.tasks = threads if 16 * (self.last - self.first) > per_call else 1
            self.run_phases(1, self.tasks, threads)
        return 0
