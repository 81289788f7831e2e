# Each user's sum of their items' rows, taken stripe by stripe so that a row stays with one thread.
#
# No lane depends on another, so a pass takes a slab of a few vectors at a time. A stripe's slab
# stays in the cache where its whole rows would not, and a user's part of it in registers.

DEF SLAB_VECTORS = 5
DEF USERS_AHEAD = 4  # how many users before its use a user's row is prefetched

cdef struct Slab:
    Py_ssize_t lane, vectors


cdef inline Py_ssize_t slab_count(Py_ssize_t width) noexcept nogil:
    return (width // LANES + SLAB_VECTORS - 1) // SLAB_VECTORS


cdef inline Slab slab_of(Py_ssize_t number, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t first = width // LANES * number // slab_count(width)
    return Slab(first * LANES, width // LANES * (number + 1) // slab_count(width) - first)


cdef class SummedBatches(PartitionedBatches):
    cdef Py_ssize_t width
    cdef Py_ssize_t tasks, per_task  # and the stripes, or the groups, of each
    cdef float[:, :, ::1] partial_sums  # [stripe, user]
    cdef bint prefetches  # the rows to be summed

    cdef int set_sums(self, Py_ssize_t width, int threads) except -1:
        # One task per thread needs the fewest phases, but only a power of two can be had.
        halves = self.stripes % threads == 0 and self.stripes & (self.stripes - 1) == 0
        self.width, self.tasks = width, threads if halves else self.stripes
        self.per_task = self.stripes // self.tasks
        self.partial_sums = aligned_zeros(self.stripes, self.batch_users, width)
        return 0

    cdef void visit(self, Py_ssize_t stripe, Slab slab, float* totals, bint add) noexcept nogil:
        """Do the model's own work on a stripe's rows, and then `sum_cells` while they are near."""

    @cython.final
    cdef void gather(
        self, Py_ssize_t stripe, Py_ssize_t size, Py_ssize_t into, Slab slab
    ) noexcept nogil:
        """partial_sums[into] = each user's sum over `size` stripes.

        Halves are summed and then added, here and in `whole_sum`, so that the rounding does not
        depend on how many stripes a task has.
        """
        cdef Py_ssize_t n, width = self.width
        cdef float* totals = &self.partial_sums[into, 0, 0]
        cdef const float* others
        if size <= 2:
            for n in range(size):
                self.visit(stripe + n, slab, totals, n)
            return
        self.gather(stripe, size // 2, into, slab)
        self.gather(stripe + size // 2, size // 2, into + 1, slab)
        totals, others = totals + slab.lane, &self.partial_sums[into + 1, 0, slab.lane]
        for n in range(self.groups[self.stripes] - self.groups[0]):
            add_row(totals + n * width, others + n * width, slab.vectors * LANES)

    @cython.final
    cdef void sum_cells(
        self, const float* table, Py_ssize_t stripe, Slab slab, float* totals, bint add
    ) noexcept nogil:
        """totals[user] = the sum of the table's rows that their cell names, or += with `add`."""
        table, totals = table + slab.lane, totals + slab.lane
        # The usual sizes are spelled out, so that each gets loops with no tests in them.
        if slab.vectors == 4:
            self.sum_vectors(table, stripe, 4, totals, add)
        elif slab.vectors == 5:
            self.sum_vectors(table, stripe, 5, totals, add)
        else:
            self.sum_vectors(table, stripe, slab.vectors, totals, add)

    @cython.final
    cdef inline void sum_vectors(
        self, const float* table, Py_ssize_t stripe, Py_ssize_t vectors, float* totals, bint add
    ) noexcept nogil:
        cdef Py_ssize_t _, n, k, width = self.width
        cdef const Cell* cell = self.partition.cells + stripe * self.batch_users
        cdef const int32_t* items = self.partition.items
        cdef const float* row
        cdef vec[SLAB_VECTORS] sums
        cdef bint prefetches = self.prefetches
        for _ in range(self.groups[self.stripes] - self.groups[0]):
            prefetch_row(totals + USERS_AHEAD * width, vectors * LANES)
            for k in range(SLAB_VECTORS):
                sums[k] = v_fill(0.0)
            for n in range(cell.start, cell.end):
                if prefetches:
                    prefetch_row(table + items[n + AHEAD] * width, vectors * LANES)
                row = table + items[n] * width
                for k in range(SLAB_VECTORS):
                    if k == 0 or k < vectors:
                        sums[k] = v_add(sums[k], v_load(row + k * LANES))
            for k in range(SLAB_VECTORS):
                if k == 0 or k < vectors:
                    if add:
                        sums[k] = v_add(v_load(totals + k * LANES), sums[k])
                    v_store(totals + k * LANES, sums[k])
            cell += 1
            totals += width

    @cython.final
    cdef inline vec whole_sum(self, Py_ssize_t slot, Py_ssize_t lane) noexcept nogil:
        """A user's sum over all the tasks' stripes."""
        return sum_by_halves(
            &self.partial_sums[0, slot, lane],
            self.tasks,
            self.per_task * self.batch_users * self.width,
        )


cdef vec sum_by_halves(const float* first, Py_ssize_t count, Py_ssize_t stride) noexcept nogil:
    cdef Py_ssize_t half = count // 2
    if not half:
        return v_load(first)
    return v_add(
        sum_by_halves(first, half, stride),
        sum_by_halves(first + half * stride, count - half, stride),
    )
