# The implicit factors x: summed for each user before a batch, and changed after it.
#
# No lane of x depends on another, so both passes take a slab of a few vectors at a time. A stripe's
# slab stays in the cache where its whole rows would not, and a user's part of it in registers.

DEF SLAB_VECTORS = 5
DEF USERS_AHEAD = 4  # how many users before its use a user's row is prefetched

cdef float MAX_GAIN = 3  # see `find_overshoot`

cdef struct Slab:
    Py_ssize_t lane, vectors

cdef struct Weights:  # of one user in the batch
    float norm  # |R(u)|^(-1/2)
    float popularity
    float decay  # the share of x that their ratings' penalties leave


cdef class ImplicitBatches(PartitionedBatches):
    cdef float[:, ::1] implicit_factors
    cdef Py_ssize_t width
    cdef Py_ssize_t per_task  # the stripes, and the groups, of one task
    cdef float[:, :, ::1] partial_sums  # [stripe, user]
    cdef float[:, ::1] changes  # [user]: what `scatter` adds to their x
    cdef float[:, ::1] overshoots  # [stripe]
    cdef Weights* weights
    cdef bint sparse  # else batches share most items, and `scatter` loads the rows to be summed

    cdef int set_implicit(self, implicit_factors, Py_ssize_t tasks) except -1:
        self.implicit_factors, self.width = implicit_factors, implicit_factors.shape[1]
        self.per_task = self.stripes // tasks
        self.sparse = self.plan.batch_pairs < 4 * len(implicit_factors)
        self.partial_sums = aligned_zeros(self.stripes, self.batch_users, self.width)
        self.changes = aligned_zeros(self.batch_users, self.width)
        self.overshoots = aligned_zeros(self.stripes, self.width)
        cdef float[:, ::1] weights = np.zeros((self.batch_users, 3), np.float32)
        self.buffers.append(weights)
        self.weights = <Weights*>&weights[0, 0]
        return 0

    @cython.final
    cdef void between_batches(self, Py_ssize_t first) noexcept nogil:
        """In a task's stripes, scatter the last batch's changes and gather any next one's sums."""
        cdef Py_ssize_t n, stripe, vectors = self.width // LANES
        cdef Py_ssize_t slabs = (vectors + SLAB_VECTORS - 1) // SLAB_VECTORS
        cdef Slab slab = Slab(0, 0)
        self.find_overshoot(&self.overshoots[first, 0])
        if self.groups != NULL:
            self.fill_partition(first, self.per_task)
        for n in range(slabs):
            slab.lane += slab.vectors * LANES
            slab.vectors = (vectors + n) // slabs
            if self.groups != NULL:
                self.gather(first, self.per_task, first, slab)
            else:
                for stripe in range(first, first + self.per_task):
                    self.scatter(stripe, slab)

    @cython.final
    cdef void gather(
        self, Py_ssize_t stripe, Py_ssize_t size, Py_ssize_t into, Slab slab
    ) noexcept nogil:
        """partial_sums[into] = each user's Σ x_j over `size` stripes.

        Halves are summed and then added, here and in `whole_sum`, so that the rounding does not
        depend on how many stripes a task has.
        """
        cdef Py_ssize_t n, width = self.width
        cdef float* totals = &self.partial_sums[into, 0, slab.lane]
        cdef const float* others
        if size <= 2:
            for n in range(size):
                # The usual sizes are spelled out, so that each gets loops with no tests in them.
                if slab.vectors == 4:
                    self.scatter_and_sum(stripe + n, Slab(slab.lane, 4), totals, n)
                elif slab.vectors == 5:
                    self.scatter_and_sum(stripe + n, Slab(slab.lane, 5), totals, n)
                else:
                    self.scatter_and_sum(stripe + n, slab, totals, n)
            return
        self.gather(stripe, size // 2, into, slab)
        self.gather(stripe + size // 2, size // 2, into + 1, slab)
        others = &self.partial_sums[into + 1, 0, slab.lane]
        for n in range(self.groups[self.stripes] - self.groups[0]):
            add_row(totals + n * width, others + n * width, slab.vectors * LANES)

    @cython.final
    cdef inline void scatter_and_sum(
        self, Py_ssize_t stripe, Slab slab, float* totals, bint add
    ) noexcept nogil:
        self.scatter(stripe, slab)  # put off until now, since it loads the same rows
        self.sum_stripe(stripe, slab, totals, add)

    @cython.final
    cdef inline void sum_stripe(
        self, Py_ssize_t stripe, Slab slab, float* totals, bint add
    ) noexcept nogil:
        cdef Py_ssize_t _, n, k, width = self.width
        cdef const float* table = &self.implicit_factors[0, slab.lane]
        cdef const Cell* cell = self.partition.cells + stripe * self.batch_users
        cdef const int32_t* items = self.partition.items
        cdef const float* row
        cdef vec[SLAB_VECTORS] sums
        cdef bint sparse = self.sparse
        for _ in range(self.groups[self.stripes] - self.groups[0]):
            prefetch_row(totals + USERS_AHEAD * width, slab.vectors * LANES)
            for k in range(SLAB_VECTORS):
                sums[k] = v_fill(0.0)
            for n in range(cell.start, cell.end):
                if sparse:
                    prefetch_row(table + items[n + AHEAD] * width, slab.vectors * LANES)
                row = table + items[n] * width
                for k in range(SLAB_VECTORS):
                    if k == 0 or k < slab.vectors:
                        sums[k] = v_add(sums[k], v_load(row + k * LANES))
            for k in range(SLAB_VECTORS):
                if k == 0 or k < slab.vectors:
                    if add:
                        sums[k] = v_add(v_load(totals + k * LANES), sums[k])
                    v_store(totals + k * LANES, sums[k])
            cell += 1
            totals += width

    @cython.final
    cdef inline vec whole_sum(self, Py_ssize_t slot, Py_ssize_t lane) noexcept nogil:
        """A user's Σ x_j over all the tasks' stripes."""
        return sum_by_halves(
            &self.partial_sums[0, slot, lane],
            self.stripes // self.per_task,
            self.per_task * self.batch_users * self.width,
        )

    @cython.final
    cdef void find_overshoot(self, float* overshoot) noexcept nogil:
        """The last batch's users all corrected the same stale error in what their z have in common.

        With w their popularity, that correction has a gain of λ = Σ w², and would overshoot.
        Taking w_u·(1 − MAX_GAIN/λ)·Σ w·Δz/λ from each user's Δz limits the gain.
        """
        cdef Py_ssize_t slot, c, width = self.width
        cdef Weights own
        cdef float gain = 0
        cdef vec weight
        clear_row(overshoot, width)
        for slot in range(self.last_partition.users):
            own = self.weights[slot]
            gain += own.popularity * own.popularity
            weight = v_fill(own.popularity / own.norm)
            for c in range(0, width, LANES):
                v_store(
                    overshoot + c,
                    v_fma(weight, v_load(&self.changes[slot, c]), v_load(overshoot + c)),
                )
        weight = v_fill((1 - MAX_GAIN / gain) / gain if gain > MAX_GAIN else 0)
        for c in range(0, width, LANES):
            v_store(overshoot + c, v_mul(weight, v_load(overshoot + c)))

    @cython.final
    cdef inline void scatter(self, Py_ssize_t stripe, Slab slab) noexcept nogil:
        """For the last batch, x_j = d·x_j + the user's change: a step per rating, added up."""
        cdef Py_ssize_t slot, n, k, width = self.width
        cdef float* table = &self.implicit_factors[0, slab.lane]
        cdef const Cell* cell = self.last_partition.cells + stripe * self.batch_users
        cdef const int32_t* items = self.last_partition.items
        cdef const float* overshoot = &self.overshoots[stripe - stripe % self.per_task, slab.lane]
        cdef const float* own
        cdef const float* later
        cdef float* row
        cdef vec weight, decay
        cdef vec[SLAB_VECTORS] change
        for slot in range(self.last_partition.users):
            own, decay = &self.changes[slot, slab.lane], v_fill(self.weights[slot].decay)
            weight = v_fill(-self.weights[slot].popularity * self.weights[slot].norm)
            prefetch_row(own + USERS_AHEAD * width, slab.vectors * LANES)
            for k in range(SLAB_VECTORS):
                n = min(k, slab.vectors - 1) * LANES
                change[k] = v_fma(weight, v_load(overshoot + n), v_load(own + n))
            for n in range(cell.start, cell.end):
                row, later = table + items[n] * width, table + items[n + AHEAD] * width
                for k in range(SLAB_VECTORS):
                    if k == 0 or k < slab.vectors:
                        prefetch(later + k * LANES)
                        v_store(row + k * LANES, v_fma(decay, v_load(row + k * LANES), change[k]))
            cell += 1


cdef vec sum_by_halves(const float* first, Py_ssize_t count, Py_ssize_t stride) noexcept nogil:
    if count == 1:
        return v_load(first)
    count //= 2
    return v_add(
        sum_by_halves(first, count, stride), sum_by_halves(first + count * stride, count, stride)
    )
