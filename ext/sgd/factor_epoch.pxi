# One epoch of gradient ascent for any model whose scores are q_i·(p_u + z_u).
#
# An item has one row per score. Lane f of a row holds its bias, and lane f of p_u holds a fixed
# 1, so biases need no code of their own. A subclass supplies only the gradient in the scores.

from libc.math cimport sqrt

cdef enum:  # rows of the `rates` array, which has one column per lane
    ITEM_RATE, ITEM_DECAY, USER_RATE, USER_SHRINK, IMPLICIT_RATE, IMPLICIT_SHRINK

cdef enum:  # a user's slot has these rows, a vector with the decay so far, then the state
    EXPLICIT, IMPLICIT, SLOT_ROWS

cdef struct Minibatch:  # up to LANES ratings of one user, scored together
    Py_ssize_t count
    # Both can be read for all LANES: the lanes past `count` hold some other valid rating.
    const int32_t* items
    const uint8_t* levels
    float* scores  # [row, lane]; then their gradients, which are 0 past `count`
    float* state  # the user's own terms, padded; then `extra_state` floats for the subclass


cdef class FactorEpoch(ImplicitBatches):
    cdef float[:, ::1] user_factors, user_terms, item_terms
    cdef float[:, :, ::1] item_rows
    cdef const float[:, ::1] rates
    cdef const float[::1] popularity
    cdef Py_ssize_t rows, extra_state
    cdef float[:, ::1] slots  # per user of the batch
    cdef float[:, ::1] scratch  # per stripe: v, then the scores

    cdef void begin_user(self, float* state) noexcept nogil:
        pass

    cdef void compute_gradients(self, Minibatch* mini) noexcept nogil:
        """Replace the scores by the objective's gradients in them, and update the user's terms."""

    cdef void end_user(self, float* state) noexcept nogil:
        pass

    def run(self, plan, factors, const float[:, ::1] rates, int per_step, int threads):
        """Update the arrays of `factors` (a models.factor_model.Factors) in place."""
        self.set_plan(plan)
        self.set_implicit(factors.implicit, threads)
        self.user_factors, self.item_rows = factors.users, factors.items
        self.user_terms, self.item_terms = factors.user_terms, factors.item_terms
        self.rows = self.item_rows.shape[1]
        self.rates, self.per_step, self.popularity = rates, per_step, plan.schedule.popularity

        state = round_up(self.user_terms.shape[1], LANES) + self.extra_state
        self.slots = aligned_zeros(self.batch_users, SLOT_ROWS * self.width + LANES + state)
        self.scratch = aligned_zeros(self.stripes, self.width + (self.rows + 4) * LANES)
        self.run_batches(1 + self.tasks, self.tasks, threads)

    cdef void run_task(self, Py_ssize_t phase, Py_ssize_t task) noexcept nogil:
        if phase == 0:
            self.between_batches(task * self.per_task)
        else:
            self.run_blocks(task * self.per_task, (phase - 1) * self.per_task, self.per_task)

    @cython.final
    cdef void run_blocks(
        self, Py_ssize_t stripe, Py_ssize_t stratum, Py_ssize_t size
    ) noexcept nogil:
        """Update the blocks of `size` stripes in `size` strata, as in stratified SGD.

        A block is one group's ratings in one stripe, and stratum t pairs stripe s with group
        s XOR t, so its blocks share no row. An aligned square of stripes and strata involves only
        its own groups. So every way of cutting squares gives the same result, and halving them
        keeps rows in the cache.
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
    cdef void load_users(self, Py_ssize_t group) noexcept nogil:
        """z_u = |R(u)|^(-1/2)·Σ x_j. Until `store_users`, `changes` holds that start."""
        cdef Py_ssize_t place, n, user, later, c, width = self.width
        cdef Py_ssize_t first = self.groups[group], last = self.groups[group + 1]
        cdef float* slot
        cdef float* state
        cdef float norm
        cdef vec total
        for place in range(first, last):
            user, later = self.order[place], self.order[min(place + 2, last - 1)]
            prefetch_row(&self.user_factors[later, 0], width)
            prefetch(&self.user_terms[later, 0])
            n = place - self.groups[0]
            slot = &self.slots[n, 0]
            slot[SLOT_ROWS * width], state = 1, slot + SLOT_ROWS * width + LANES
            norm = 1 / sqrt(self.pair_offsets[place + 1] - self.pair_offsets[place])
            self.weights[n].norm, self.weights[n].popularity = norm, self.popularity[user]
            for c in range(0, width, LANES):
                total = v_mul(self.whole_sum(n, c), v_fill(norm))
                v_store(slot + IMPLICIT * width + c, total)
                v_store(&self.changes[n, c], total)
            copy_row(slot + EXPLICIT * width, &self.user_factors[user, 0], width)
            for c in range(self.user_terms.shape[1]):
                state[c] = self.user_terms[user, c]
            self.begin_user(state)

    cdef void update_block(self, Py_ssize_t group, Py_ssize_t stripe) noexcept nogil:
        """Take the steps of one group's ratings in one stripe."""
        if self.width == BLOCK_LANES and self.rows == 1:  # the default size, with loops unrolled
            self.update_cells(group, stripe, BLOCK_LANES, 1)
        else:
            self.update_cells(group, stripe, self.width, self.rows)

    @cython.final
    cdef inline void update_cells(
        self, Py_ssize_t group, Py_ssize_t stripe, Py_ssize_t width, Py_ssize_t rows
    ) noexcept nogil:
        cdef Py_ssize_t size = rows * width
        cdef float* table = &self.item_rows[0, 0, 0]
        cdef const float* rates = &self.rates[0, 0]
        cdef float* v = &self.scratch[stripe, 0]
        cdef Py_ssize_t first = self.groups[group] - self.groups[0], last = self.groups[group + 1]
        cdef const Cell* cell = self.partition.cells + stripe * self.batch_users + first
        cdef Py_ssize_t place, at, c, row, slot_size = self.slots.shape[1]
        cdef float* slot = &self.slots[0, 0] + first * slot_size
        cdef Minibatch mini
        mini.scores = v + width
        for place in range(self.groups[group], last):
            if place + 1 < last and cell[1].start < cell[1].rated_end:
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
        cdef Py_ssize_t place, n, user, c, width = self.width
        cdef float* slot
        cdef float* state
        cdef float* change
        cdef vec delta
        for place in range(self.groups[group], self.groups[group + 1]):
            user, n = self.order[place], place - self.groups[0]
            slot, change = &self.slots[n, 0], &self.changes[n, 0]
            self.weights[n].decay, state = slot[SLOT_ROWS * width], slot + SLOT_ROWS * width + LANES
            for c in range(0, width, LANES):
                delta = v_load(slot + IMPLICIT * width + c)
                delta = v_fma(v_fill(-self.weights[n].decay), v_load(change + c), delta)
                v_store(change + c, v_mul(v_fill(self.weights[n].norm), delta))
            copy_row(&self.user_factors[user, 0], slot + EXPLICIT * width, width)
            self.end_user(state)
            for c in range(self.user_terms.shape[1]):
                self.user_terms[user, c] = state[c]


cdef inline void sgd_update(
    const Minibatch* mini, float* table, Py_ssize_t rows, float* slot, float* v,
    const float* rates, Py_ssize_t width,
) noexcept nogil:
    """q += η·(g·v − λ·q) for each item's rows, and θ += η·(Σ g·q − count·λ·θ) for p and z.

    It leaves Σ g·q in v.
    """
    cdef Py_ssize_t n, vectors, c = 0, slabs = (width // LANES + UPDATE_BLOCK - 1) // UPDATE_BLOCK
    for n in range(slabs):
        vectors = <unsigned>(width // LANES + n) // <unsigned>slabs
        # The usual sizes are spelled out, so that each gets loops with no tests in them.
        if vectors == UPDATE_BLOCK:
            update_slab(mini, table + c, rows, v + c, rates + c, width, UPDATE_BLOCK)
        elif vectors == UPDATE_BLOCK - 1:
            update_slab(mini, table + c, rows, v + c, rates + c, width, UPDATE_BLOCK - 1)
        else:
            update_slab(mini, table + c, rows, v + c, rates + c, width, vectors)
        c += vectors * LANES
    for c in range(0, width, LANES):
        update_lanes(slot + c, v_load(v + c), mini.count, rates + USER_RATE * width + c, width)
        update_lanes(
            slot + IMPLICIT * width + c, v_load(v + c), mini.count,
            rates + IMPLICIT_RATE * width + c, width,
        )
    slot[SLOT_ROWS * width] *= 1 - mini.count * rates[IMPLICIT_SHRINK * width]


cdef inline void update_slab(
    const Minibatch* mini, float* table, Py_ssize_t rows, float* v, const float* rates,
    Py_ssize_t width, Py_ssize_t vectors,
) noexcept nogil:
    cdef vec[UPDATE_BLOCK] directions, decays, totals
    cdef vec gradient, value
    cdef float* q
    cdef const float* later
    cdef const float* gradients = mini.scores
    cdef const int32_t* items = mini.items
    cdef Py_ssize_t _, at, n, k, count = mini.count, size = rows * width
    for k in range(UPDATE_BLOCK):
        at = min(k, vectors - 1) * LANES
        directions[k] = v_mul(v_load(v + at), v_load(rates + ITEM_RATE * width + at))
        decays[k], totals[k] = v_load(rates + ITEM_DECAY * width + at), v_fill(0.0)
        if k < vectors - 1:  # only a last vector can hold the bias, so these share a register
            decays[k] = v_fill(rates[ITEM_DECAY * width])
    for _ in range(rows):
        for n in range(count):
            q, later = table + items[n] * size, table + items[n + AHEAD] * size
            gradient = v_fill(gradients[n])
            for k in range(UPDATE_BLOCK):
                if k == 0 or k < vectors:
                    prefetch(later + k * LANES)
                    value = v_load_once(q + k * LANES)
                    totals[k] = v_fma(gradient, value, totals[k])
                    value = v_fma(gradient, directions[k], v_mul(decays[k], value))
                    v_store(q + k * LANES, value)
        table, gradients = table + width, gradients + LANES
    for k in range(UPDATE_BLOCK):
        if k == 0 or k < vectors:
            v_store(v + k * LANES, totals[k])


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
