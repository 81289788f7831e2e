# One epoch of gradient ascent for any model whose scores are q_i·(p_u + z_u).
#
# An item has one row per score. Lane f of a row holds its bias, and lane f of p_u holds a fixed
# 1, so biases need no code of their own. A subclass supplies only the gradient in the scores.

from libc.math cimport sqrt

cdef float MAX_GAIN = 3  # see `find_overshoot`

cdef enum:  # rows of the `rates` array, which has one column per lane
    ITEM_RATE, ITEM_DECAY, USER_RATE, USER_SHRINK, IMPLICIT_RATE, IMPLICIT_SHRINK

cdef enum:  # a user's slot has these rows, then the header, then the state
    EXPLICIT, IMPLICIT, SLOT_ROWS

cdef enum:  # floats in the header
    DECAY, NORM, POPULARITY

cdef struct Minibatch:  # up to LANES ratings of one user, scored together
    Py_ssize_t count
    # Both can be read for all LANES: the lanes past `count` hold some other valid rating.
    const int32_t* items
    const uint8_t* levels
    float* scores  # [row, lane]; then their gradients, which are 0 past `count`
    float* state  # the user's own terms, padded; then `extra_state` floats for the subclass


cdef class FactorEpoch(PartitionedBatches):
    cdef float[:, ::1] user_factors, implicit_factors, user_terms, item_terms
    cdef float[:, :, ::1] item_rows
    cdef const float[:, ::1] rates
    cdef const float[::1] popularity
    cdef Py_ssize_t width, rows, extra_state
    cdef Py_ssize_t per_task  # the stripes, and the groups, of one task

    # For the current batch
    cdef float[:, :, ::1] partial_sums  # per cell
    cdef float[:, ::1] slots, first_z  # per user
    cdef float[:, ::1] scratch  # per stripe: v, the overshoot, then the scores

    cdef void begin_user(self, float* state) noexcept nogil:
        pass

    cdef void compute_gradients(self, Minibatch* mini) noexcept nogil:
        """Replace the scores by the objective's gradients in them, and update the user's terms."""

    cdef void end_user(self, float* state) noexcept nogil:
        pass

    def run(self, plan, factors, const float[:, ::1] rates, int per_step, int threads):
        """Update the arrays of `factors` (a models.factor_model.Factors) in place."""
        self.set_plan(plan)
        self.user_factors, self.implicit_factors = factors.users, factors.implicit
        self.user_terms, self.item_terms = factors.user_terms, factors.item_terms
        self.item_rows = factors.items
        self.rows, self.width = self.item_rows.shape[1], self.item_rows.shape[2]
        self.rates, self.per_step, self.popularity = rates, per_step, plan.schedule.popularity

        state = round_up(self.user_terms.shape[1], LANES) + self.extra_state
        self.partial_sums = aligned_zeros(self.stripes, self.batch_users, self.width)
        self.slots = aligned_zeros(self.batch_users, SLOT_ROWS * self.width + LANES + state)
        self.first_z = aligned_zeros(self.batch_users, self.width)
        self.scratch = aligned_zeros(self.stripes, 2 * self.width + (self.rows + 4) * LANES)
        # One task per thread needs the fewest barriers, but only a power of two can be had.
        cdef Py_ssize_t tasks = threads if self.stripes % threads == 0 else self.stripes
        self.per_task = self.stripes // tasks
        self.run_batches(1 + tasks, tasks, threads)
        self.groups = NULL  # all that is left is the last batch's scatter
        self.run_phases(1, tasks, threads)

    cdef void run_task(self, Py_ssize_t phase, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t stripe, first = task * self.per_task
        if phase == 0:
            self.find_overshoot(first)
        if self.groups == NULL:
            for stripe in range(first, first + self.per_task):
                self.scatter(stripe)
        elif phase == 0:
            self.fill_partition(first, self.per_task)
            self.gather(first, self.per_task, first)
        else:
            self.run_blocks(first, (phase - 1) * self.per_task, self.per_task)

    @cython.final
    cdef void run_blocks(
        self, Py_ssize_t stripe, Py_ssize_t stratum, Py_ssize_t size
    ) noexcept nogil:
        """Update the blocks of `size` stripes in `size` strata, as in stratified SGD.

        A block is one group's ratings in one stripe, and stratum t pairs stripe s with group
        s XOR t, so its blocks share no row. An aligned square of stripes and strata involves only
        its own groups. So every way of cutting squares gives the same result, and halving them
        decays rows in the cache.
        """
        cdef Py_ssize_t half = size // 2
        if half:
            self.run_blocks(stripe, stratum, half)
            self.run_blocks(stripe + half, stratum, half)
            self.run_blocks(stripe + half, stratum + half, half)
            self.run_blocks(stripe, stratum + half, half)
            return
        if stratum == 0:
            self.load_users(stripe)
        self.update_block(stripe ^ stratum, stripe)
        if stratum == self.stripes - 1:
            self.store_users(stripe ^ stratum)

    @cython.final
    cdef void gather(self, Py_ssize_t stripe, Py_ssize_t size, Py_ssize_t into) noexcept nogil:
        """partial_sums[into] = each user's Σ x_j over `size` stripes.

        Halves are summed and then added, here and in `load_users`, so that the rounding does not
        depend on how many stripes a task has.
        """
        cdef Py_ssize_t n, width = self.width, batch = self.groups[self.stripes] - self.groups[0]
        cdef const float* table = &self.implicit_factors[0, 0]
        cdef const Cell* cells = self.partition.cells + stripe * self.batch_users
        cdef const int32_t* items = self.partition.items
        cdef float* totals = &self.partial_sums[into, 0, 0]
        if size > 1:
            self.gather(stripe, size // 2, into)
            self.gather(stripe + size // 2, size // 2, into + 1)
            add_row(totals, &self.partial_sums[into + 1, 0, 0], batch * width)
            return
        self.scatter(stripe)  # put off until now, since it brings the same rows into the cache
        for n in range(batch):
            prefetch(items + cells[n].end + PADDING)
            sum_rows(
                totals + n * width, table, items + cells[n].start, cells[n].end - cells[n].start,
                AHEAD, width,
            )

    @cython.final
    cdef void load_users(self, Py_ssize_t group) noexcept nogil:
        """z_u = |R(u)|^(-1/2)·Σ x_j"""
        cdef Py_ssize_t place, user, later, c, width = self.width
        cdef Py_ssize_t first = self.groups[group], last = self.groups[group + 1]
        cdef float* slot
        cdef float* header
        cdef const float* parts
        cdef Py_ssize_t stride = self.per_task * self.batch_users * width
        cdef vec total
        for place in range(first, last):
            user, later = self.order[place], self.order[min(place + 2, last - 1)]
            prefetch_row(&self.user_factors[later, 0], width)
            prefetch(&self.user_terms[later, 0])
            slot = &self.slots[place - self.groups[0], 0]
            header = slot + SLOT_ROWS * width
            header[<int>DECAY], header[<int>POPULARITY] = 1, self.popularity[user]
            header[<int>NORM] = 1 / sqrt(self.pair_offsets[place + 1] - self.pair_offsets[place])
            parts = &self.partial_sums[0, place - self.groups[0], 0]
            for c in range(0, width, LANES):
                total = sum_by_halves(parts + c, self.stripes // self.per_task, stride)
                total = v_mul(total, v_fill(header[<int>NORM]))
                v_store(slot + IMPLICIT * width + c, total)
                v_store(&self.first_z[place - self.groups[0], c], total)
            copy_row(slot + EXPLICIT * width, &self.user_factors[user, 0], width)
            for c in range(self.user_terms.shape[1]):
                header[LANES + c] = self.user_terms[user, c]
            self.begin_user(header + LANES)

    @cython.final
    cdef void update_block(self, Py_ssize_t group, Py_ssize_t stripe) noexcept nogil:
        """Take the steps of one group's ratings in one stripe."""
        cdef Py_ssize_t width = self.width, rows = self.rows, size = rows * width
        cdef float* table = &self.item_rows[0, 0, 0]
        cdef const float* rates = &self.rates[0, 0]
        cdef float* v = &self.scratch[stripe, 0]
        cdef Py_ssize_t first = self.groups[group] - self.groups[0]
        cdef const Cell* cell = self.partition.cells + stripe * self.batch_users + first
        cdef Py_ssize_t place, at, c, row, slot_size = self.slots.shape[1]
        cdef float* slot = &self.slots[0, 0] + first * slot_size
        cdef Minibatch mini
        mini.scores = v + 2 * width
        for place in range(self.groups[group], self.groups[group + 1]):
            prefetch_row(slot + slot_size, slot_size)
            prefetch(self.partition.items + cell.end + PADDING)
            prefetch(self.partition.levels + cell.end + PADDING)
            mini.state = slot + SLOT_ROWS * width + LANES
            at = cell.start
            while at < cell.rated_end:
                mini.count = min(self.per_step, cell.rated_end - at)
                mini.items, mini.levels = self.partition.items + at, self.partition.levels + at
                for c in range(0, width, LANES):
                    v_store(v + c, v_add(v_load(slot + c), v_load(slot + IMPLICIT * width + c)))
                for row in range(rows):
                    dot_rows(
                        mini.scores + row * LANES, table + row * width, mini.items, mini.count,
                        size, v, width,
                    )
                self.compute_gradients(&mini)
                sgd_update(&mini, table, rows, slot, v, rates, width)
                at += mini.count
            cell += 1
            slot += slot_size

    @cython.final
    cdef void store_users(self, Py_ssize_t group) noexcept nogil:
        """Keep the users' parameters, and leave |R(u)|^(-1/2)·(z_end − d·z_start) for `scatter`."""
        cdef Py_ssize_t place, user, c, width = self.width
        cdef float* slot
        cdef float* header
        cdef float* change
        cdef vec delta
        for place in range(self.groups[group], self.groups[group + 1]):
            user, slot = self.order[place], &self.slots[place - self.groups[0], 0]
            header, change = slot + SLOT_ROWS * width, &self.first_z[place - self.groups[0], 0]
            for c in range(0, width, LANES):
                delta = v_load(slot + IMPLICIT * width + c)
                delta = v_fma(v_fill(-header[<int>DECAY]), v_load(change + c), delta)
                v_store(change + c, v_mul(v_fill(header[<int>NORM]), delta))
            copy_row(&self.user_factors[user, 0], slot + EXPLICIT * width, width)
            self.end_user(header + LANES)
            for c in range(self.user_terms.shape[1]):
                self.user_terms[user, c] = header[LANES + c]

    @cython.final
    cdef void find_overshoot(self, Py_ssize_t stripe) noexcept nogil:
        """The last batch's users all corrected the same stale error in what their z have in common.

        With w their popularity, that correction has a gain of λ = Σ w², and would overshoot.
        Taking w_u·(1 − MAX_GAIN/λ)·Σ w·Δz/λ from each user's Δz limits the gain.
        """
        cdef Py_ssize_t slot, c, width = self.width
        cdef float* overshoot = &self.scratch[stripe, width]
        cdef const float* header
        cdef float gain = 0
        cdef vec weight
        clear_row(overshoot, width)
        for slot in range(self.last_partition.users):
            header = &self.slots[slot, SLOT_ROWS * width]
            gain += header[<int>POPULARITY] * header[<int>POPULARITY]
            weight = v_fill(header[<int>POPULARITY] / header[<int>NORM])
            for c in range(0, width, LANES):
                v_store(
                    overshoot + c,
                    v_fma(weight, v_load(&self.first_z[slot, c]), v_load(overshoot + c)),
                )
        weight = v_fill((1 - MAX_GAIN / gain) / gain if gain > MAX_GAIN else 0)
        for c in range(0, width, LANES):
            v_store(overshoot + c, v_mul(weight, v_load(overshoot + c)))

    @cython.final
    cdef void scatter(self, Py_ssize_t stripe) noexcept nogil:
        """For the last batch, x_j = d·x_j + the user's change: a step per rating, added up."""
        cdef float* table = &self.implicit_factors[0, 0]
        cdef const int32_t* items = self.last_partition.items
        cdef const Cell* cell = self.last_partition.cells + stripe * self.batch_users
        cdef Py_ssize_t slot, c, width = self.width
        cdef float* change = &self.scratch[stripe, 0]
        cdef const float* overshoot = &self.scratch[stripe - stripe % self.per_task, width]
        cdef const float* header
        cdef vec weight
        for slot in range(self.last_partition.users):
            prefetch(items + cell.end + PADDING)
            header = &self.slots[slot, SLOT_ROWS * width]
            weight = v_fill(-header[<int>POPULARITY] * header[<int>NORM])
            for c in range(0, width, LANES):
                v_store(
                    change + c, v_fma(weight, v_load(overshoot + c), v_load(&self.first_z[slot, c]))
                )
            scale_add_rows(
                table, items + cell.start, cell.end - cell.start, header[<int>DECAY], change, width
            )
            cell += 1


cdef vec sum_by_halves(const float* first, Py_ssize_t count, Py_ssize_t stride) noexcept nogil:
    if count == 1:
        return v_load(first)
    count //= 2
    return v_add(
        sum_by_halves(first, count, stride), sum_by_halves(first + count * stride, count, stride)
    )


cdef inline void sgd_update(
    const Minibatch* mini, float* table, Py_ssize_t rows, float* slot, const float* v,
    const float* rates, Py_ssize_t width,
) noexcept nogil:
    """q += η·(g·v − λ·q) for each item's rows, and θ += η·(Σ g·q − count·λ·θ) for p and z."""
    cdef vec[BLOCK] directions, decays, totals
    cdef vec gradient, value
    cdef float* q
    cdef const float* later
    cdef const float* gradients
    cdef const int32_t* items = mini.items
    cdef Py_ssize_t c, at, row, n, k, count = mini.count, size = rows * width
    for c in range(0, width, BLOCK_LANES):
        for k in range(BLOCK):
            at = min(c + k * LANES, width - LANES)
            directions[k] = v_mul(v_load(v + at), v_load(rates + ITEM_RATE * width + at))
            decays[k], totals[k] = v_load(rates + ITEM_DECAY * width + at), v_fill(0.0)
        for row in range(rows):
            gradients, at = mini.scores + row * LANES, row * width + c
            for n in range(count):
                q, later = table + at + items[n] * size, table + at + items[n + AHEAD] * size
                gradient = v_fill(gradients[n])
                for k in range(BLOCK):
                    if k == 0 or k * LANES < width - c:
                        prefetch(later + k * LANES)
                        value = v_load(q + k * LANES)
                        totals[k] = v_fma(gradient, value, totals[k])
                        value = v_fma(gradient, directions[k], v_mul(decays[k], value))
                        v_store(q + k * LANES, value)
        for k in range(BLOCK):
            if k == 0 or k * LANES < width - c:
                at = c + k * LANES
                update_lanes(slot + at, totals[k], count, rates + USER_RATE * width + at, width)
                update_lanes(
                    slot + IMPLICIT * width + at, totals[k], count,
                    rates + IMPLICIT_RATE * width + at, width,
                )
    slot[SLOT_ROWS * width + DECAY] *= 1 - count * rates[IMPLICIT_SHRINK * width]


cdef inline void update_lanes(
    float* lanes, vec gradient, float count, const float* rate, Py_ssize_t width
) noexcept nogil:
    """`rate` points at η, and η·λ is in the next row."""
    cdef vec value = v_load(lanes)
    value = v_fma(v_mul(v_fill(-count), v_load(rate + width)), value, value)
    v_store(lanes, v_fma(v_load(rate), gradient, value))


cdef struct Rate:
    float rate
    float penalty


cdef inline void update_term(float* term, float gradient, float count, Rate rate) noexcept nogil:
    """θ += η·(gradient − count·λ·θ), for a gradient summed over `count` ratings."""
    term[0] += rate.rate * (gradient - count * rate.penalty * term[0])


def padded(values):
    """A float32 copy whose last axis is padded with zeros to whole vectors."""
    values = np.asarray(values)
    table = aligned_zeros(*values.shape)
    table[..., :values.shape[values.ndim - 1]] = values
    return table
