# The implicit factors x: summed for each user before a batch, and changed after it.

cdef float MAX_GAIN = 3  # see `find_overshoot`

cdef struct Weights:  # of one user in the batch
    float norm  # |R(u)|^(-1/2)
    float popularity
    float decay  # the share of x that their ratings' penalties leave


cdef class ImplicitBatches(SummedBatches):
    cdef float[:, ::1] implicit_factors
    cdef float[:, ::1] changes  # [user]: what `scatter` adds to their x
    cdef float[:, ::1] overshoots  # [stripe]
    cdef Weights* weights

    cdef int set_implicit(self, implicit_factors, int threads) except -1:
        self.implicit_factors = implicit_factors
        self.set_sums(implicit_factors.shape[1], threads)
        # Where batches share most items, `scatter` has just loaded the rows.
        self.prefetches = self.plan.batch_pairs < 4 * len(implicit_factors)
        self.changes = aligned_zeros(self.batch_users, self.width)
        self.overshoots = aligned_zeros(self.stripes, self.width)
        cdef float[:, ::1] weights = np.zeros((self.batch_users, 3), np.float32)
        self.buffers.append(weights)
        self.weights = <Weights*>&weights[0, 0]
        return 0

    @cython.final
    cdef void between_batches(self, Py_ssize_t first) noexcept nogil:
        """In a task's stripes, scatter the last batch's changes and gather this one's sums."""
        cdef Py_ssize_t n
        self.find_overshoot(&self.overshoots[first, 0])
        self.fill_partition(first, self.per_task)
        for n in range(slab_count(self.width)):
            self.gather(first, self.per_task, first, slab_of(n, self.width))

    cdef void visit(self, Py_ssize_t stripe, Slab slab, float* totals, bint add) noexcept nogil:
        if slab.vectors == 4:  # as in `sum_cells`
            self.scatter(stripe, Slab(slab.lane, 4))
        elif slab.vectors == 5:
            self.scatter(stripe, Slab(slab.lane, 5))
        else:
            self.scatter(stripe, slab)
        self.sum_cells(&self.implicit_factors[0, 0], stripe, slab, totals, add)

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
