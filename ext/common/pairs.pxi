# Ratings as the kernels see them, and loops over their rows.

cdef struct Pairs:  # user u's items are items[offsets[u]:offsets[u + 1]], in rising order
    const int64_t* offsets
    const int32_t* items
    const uint8_t* levels


cdef Pairs pairs_of(ratings) except *:
    """Pointers into a Ratings, which the caller must keep alive."""
    cdef const int64_t[::1] offsets = ratings.offsets
    cdef const int32_t[::1] items = ratings.items
    cdef const uint8_t[::1] levels = ratings.levels
    if items.shape[0] == 0:
        return Pairs(&offsets[0], NULL, NULL)
    return Pairs(&offsets[0], &items[0], &levels[0])


cdef class RowLoop(Tasks):
    """A loop over the rows of a Ratings, which are independent and are shared out by ratings."""

    cdef Pairs pairs
    cdef Py_ssize_t rows, row_cost, tasks
    cdef int64_t first_cost, last_cost

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        pass

    @cython.final
    cdef Py_ssize_t first_row(self, Py_ssize_t task) noexcept nogil:
        cdef int64_t cost = (self.last_cost - self.first_cost) * task // self.tasks
        cdef Py_ssize_t low = 0, high = self.rows, middle
        while low < high:
            middle = (low + high) // 2
            if self.pairs.offsets[middle] + middle * self.row_cost < self.first_cost + cost:
                low = middle + 1
            else:
                high = middle
        return low

    cdef void run_task(self, Py_ssize_t phase, Py_ssize_t task) noexcept nogil:
        self.run_range(task, self.first_row(task), self.first_row(task + 1))

    @cython.final
    cdef int run_rows(self, ratings, Py_ssize_t row_cost, int64_t per_call, int threads) except -1:
        """A row costs its ratings and `row_cost` more. Looks for Ctrl-C after each `per_call`."""
        self.pairs, self.rows, self.row_cost = pairs_of(ratings), ratings.user_count, row_cost
        cdef int64_t total = len(ratings) + self.rows * row_cost
        self.last_cost = 0
        while self.last_cost < total:
            self.first_cost, self.last_cost = self.last_cost, min(self.last_cost + per_call, total)
            # Waking threads costs more than a small fraction of a call is worth.
            self.tasks = threads if 256 * (self.last_cost - self.first_cost) > per_call else 1
            self.run_phases(1, self.tasks, threads)
        return 0
