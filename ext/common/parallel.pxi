# The only place that starts threads. team.h says how they share work.

import os

from cpython.exc cimport PyErr_CheckSignals

cdef extern from "common/team.h":
    ctypedef struct Team
    ctypedef void (*ShareFunction)(void* work, int share) noexcept nogil
    Team* team_new()
    int team_grow(Team* team, int size)
    void team_run(Team* team, ShareFunction function, void* work, int shares) nogil

# Addresses, guarded by the GIL. Python threads that call kernels at once each borrow a team.
cdef list idle_teams = []
if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=idle_teams.clear)

cdef struct Phase:
    void* owner  # a Tasks
    Py_ssize_t number, tasks, shares


cdef class Tasks:
    """Work in phases. The tasks of one phase write to disjoint memory, so their order is free."""

    cdef void run_task(self, Py_ssize_t phase, Py_ssize_t task) noexcept nogil:
        pass

    @cython.final
    cdef int run_phases(self, Py_ssize_t phases, Py_ssize_t tasks, int threads) except -1:
        """Do every task of every phase, then let Python see a Ctrl-C.

        A thread is offered the same tasks in every phase, so their memory stays in its cache.
        """
        cdef Phase phase = Phase(<void*>self, 0, tasks, 1)
        cdef Team* team = NULL
        if min(threads, tasks) > 1:
            team = <Team*><size_t>idle_teams.pop() if idle_teams else team_new()
        if team:
            phase.shares = max(team_grow(team, min(threads, tasks)), 1)
        with nogil:
            while phase.number < phases:
                if phase.shares > 1:
                    team_run(team, run_share, &phase, phase.shares)
                else:
                    run_share(&phase, 0)
                phase.number += 1
        if team:
            idle_teams.append(<size_t>team)
        return PyErr_CheckSignals()


cdef void run_share(void* work, int share) noexcept nogil:
    cdef const Phase* phase = <Phase*>work
    cdef Py_ssize_t task, tasks = phase.tasks
    cdef unsigned mode = flush_denormals()
    for task in range(tasks * share // phase.shares, tasks * (share + 1) // phase.shares):
        (<Tasks>phase.owner).run_task(phase.number, task)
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
