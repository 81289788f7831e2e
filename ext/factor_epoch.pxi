# One epoch of gradient ascent for any model whose scores are q_i·(p_u + z_u).
#
# An item has one row per score. Lane f of a row holds its bias, and lane f of p_u holds a fixed
# 1, so biases need no code of their own. A subclass supplies only the gradient in the scores.

from libc.math cimport sqrt

cdef enum:
    AHEAD = 12  # how many ratings before its use a row is prefetched

cdef enum:  # rows of the `rates` array, which has one column per lane
    ITEM_RATE, ITEM_KEEP, USER_RATE, USER_SHRINK, IMPLICIT_RATE, IMPLICIT_SHRINK

cdef enum:  # floats at the head of a user's slot
    DECAY, NORM, HEAD = LANES

cdef struct Entry:
    int32_t item
    int32_t level

cdef struct Cell:  # one user's entries in one stripe: rated ones, then unrated ones
    int32_t start
    int32_t rated_end
    int32_t end

cdef struct Step:  # up to LANES ratings of one user, scored together
    Py_ssize_t count
    const Entry* entries
    float[LANES] levels
    float[LANES] live  # 1 in the first `count` lanes, else 0
    float* scores  # [row, lane]; `respond` replaces them by their gradients
    float* state  # the user's own terms, then `extra_state` floats for the subclass


cdef class FactorEpoch(Batches):
    cdef float[:, ::1] user_factors, implicit_factors, user_terms
    cdef float[:, :, ::1] item_rows
    cdef const float[:, ::1] rates
    cdef Py_ssize_t width, stride, rows, per_step, extra_state
    cdef float implicit_shrink

    # For the current batch. Entries, cells and partial sums are ordered by group, stripe, user.
    cdef object buffers
    cdef Entry* entries
    cdef Cell* cells
    cdef float[:, ::1] partial_sums
    cdef float[:, ::1] slots  # per user: z, z at the start, the head, the state
    cdef float[:, ::1] scratch  # per task: v, the pull on v, scores, and LANES idle items

    cdef void begin(self, float* state) noexcept nogil:
        pass

    cdef void respond(self, Step* step) noexcept nogil:
        pass

    cdef void finish(self, float* state) noexcept nogil:
        pass

    def run(self, plan, factors, const float[:, ::1] rates, int per_step, int threads):
        """Update the arrays of `factors` (a models.factor_model.Factors) in place."""
        self.follow(plan)
        self.user_factors, self.implicit_factors = factors.users, factors.implicit
        self.item_rows, self.user_terms = factors.items, factors.user_terms
        self.rows, self.stride = self.item_rows.shape[1], self.item_rows.shape[2]
        self.width = round_up(factors.count + 1, LANES)
        self.rates, self.implicit_shrink = rates, rates[<int>IMPLICIT_SHRINK, 0]
        self.per_step = per_step

        cell_count = plan.batch_users * self.stripes
        cdef int32_t[:, ::1] entries = np.zeros((plan.batch_pairs + AHEAD + LANES, 2), np.int32)
        cdef int32_t[:, ::1] cells = np.zeros((cell_count, 3), np.int32)
        self.buffers = entries, cells
        self.entries, self.cells = <Entry*>&entries[0, 0], <Cell*>&cells[0, 0]
        self.partial_sums = aligned_zeros(cell_count, self.stride)
        self.slots = aligned_zeros(
            plan.batch_users, 2 * self.stride + HEAD + self.user_terms.shape[1] + self.extra_state
        )
        self.scratch = aligned_zeros(
            self.stripes, 2 * self.stride + self.rows * (LINE + LANES * self.stride) + 4 * LINE
        )
        self.run_batches(self.stripes + 3, threads)

    cdef void do(self, Py_ssize_t phase, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t group, turn = phase - 2
        if phase == 0:
            self.deal(task)
        elif phase == 1:
            for group in range(self.stripes):
                self.gather(group, task)
        elif turn < self.stripes:
            # In each turn every stripe meets another group: no two tasks share a user or an item.
            group = (task + turn) % self.stripes
            if turn == 0:
                self.open_users(group)
            self.learn(group, task)
            if turn == self.stripes - 1:
                self.close_users(group)
        else:
            for group in range(self.stripes):
                self.scatter(group, task)

    @cython.final
    cdef inline Py_ssize_t first_cell(self, Py_ssize_t group, Py_ssize_t stripe) noexcept nogil:
        cdef Py_ssize_t size = self.groups[group + 1] - self.groups[group]
        return (self.groups[group] - self.groups[0]) * self.stripes + stripe * size

    @cython.final
    cdef inline float* slot(self, Py_ssize_t place) noexcept nogil:
        return &self.slots[place - self.groups[0], 0]

    @cython.final
    cdef void deal(self, Py_ssize_t group) noexcept nogil:
        """Copy the group's pairs into cells, shuffling the ratings of each cell."""
        cdef Py_ssize_t stripe, place, user, n, other
        cdef int64_t first, last
        cdef int32_t low, high
        cdef int32_t at = self.reach[self.groups[group]] - self.reach[self.groups[0]]
        cdef Cell* cell = self.cells + self.first_cell(group, 0)
        cdef Entry* entries
        cdef uint64_t stream
        for stripe in range(self.stripes):
            low, high = self.stripe_items[stripe, 0], self.stripe_items[stripe, 1]
            for place in range(self.groups[group], self.groups[group + 1]):
                user = self.order[place]
                stream = start_stream(self.key, user * self.stripes + stripe)
                first = first_from(&self.rated, user, low)
                last = first_from(&self.rated, user, high)
                entries = self.entries + at
                for n in range(last - first):
                    other = next_below(&stream, n + 1)
                    entries[n] = entries[other]
                    entries[other].item = self.rated.items[first + n]
                    entries[other].level = self.rated.levels[first + n]
                cell.start = at
                at += last - first
                cell.rated_end = at
                first = first_from(&self.unrated, user, low)
                for n in range(first, first_from(&self.unrated, user, high)):
                    self.entries[at].item = self.unrated.items[n]
                    at += 1
                cell.end = at
                cell += 1

    @cython.final
    cdef void gather(self, Py_ssize_t group, Py_ssize_t stripe) noexcept nogil:
        """Sum x_j over each cell. The stripe's own task does it, as it has those rows cached."""
        cdef const float* implicit = &self.implicit_factors[0, 0]
        cdef const Entry* entries = self.entries
        cdef Py_ssize_t cell, n, width = self.width, stride = self.stride
        cdef float* total
        for cell in range(self.first_cell(group, stripe), self.first_cell(group, stripe + 1)):
            total = &self.partial_sums[cell, 0]
            clear_row(total, width)
            for n in range(self.cells[cell].start, self.cells[cell].end):
                prefetch_row(implicit + entries[n + AHEAD].item * stride, width)
                add_row(total, implicit + entries[n].item * stride, width)

    @cython.final
    cdef void open_users(self, Py_ssize_t group) noexcept nogil:
        """z_u = |R(u)|^(-1/2)·Σ x_j, adding the stripes in a fixed order."""
        cdef Py_ssize_t place, stripe, cell, c
        cdef float* z
        cdef float* head
        cdef vec value
        for place in range(self.groups[group], self.groups[group + 1]):
            prefetch_row(&self.user_factors[self.order[place], 0], self.width)
            z = self.slot(place)
            head = z + 2 * self.stride
            head[<int>DECAY] = 1
            head[<int>NORM] = 1 / sqrt(self.reach[place + 1] - self.reach[place])
            for c in range(self.user_terms.shape[1]):
                head[HEAD + c] = self.user_terms[self.order[place], c]
            clear_row(z, self.width)
            for stripe in range(self.stripes):
                cell = self.first_cell(group, stripe) + place - self.groups[group]
                add_row(z, &self.partial_sums[cell, 0], self.width)
            for c in range(0, self.width, LANES):
                value = v_mul(v_load(z + c), v_fill(head[<int>NORM]))
                v_store(z + c, value)
                v_store(z + self.stride + c, value)
            self.begin(head + HEAD)

    @cython.final
    cdef void learn(self, Py_ssize_t group, Py_ssize_t stripe) noexcept nogil:
        """Take the steps of one group's ratings in one stripe."""
        cdef Py_ssize_t width = self.width, stride = self.stride, item_size = self.rows * stride
        cdef float* items = &self.item_rows[0, 0, 0]
        cdef const float* rates = &self.rates[0, 0]
        cdef float* v = &self.scratch[stripe, 0]
        cdef float* pull = v + stride
        cdef float* idle = pull + stride + self.rows * LINE  # zero rows that fill a short step
        cdef const Cell* cell = self.cells + self.first_cell(group, stripe)
        cdef float* rows[LANES]
        cdef float* p
        cdef float* z
        cdef Py_ssize_t place, at, k, row, c
        cdef Step step
        step.scores = pull + stride
        for place in range(self.groups[group], self.groups[group + 1]):
            p, z = &self.user_factors[self.order[place], 0], self.slot(place)
            step.state = z + 2 * stride + HEAD
            for c in range(0, width, LANES):
                v_store(v + c, v_add(v_load(p + c), v_load(z + c)))
            at = cell.start
            while at < cell.rated_end:
                step.count = min(self.per_step, cell.rated_end - at)
                step.entries = self.entries + at
                for k in range(step.count):
                    prefetch_row(items + step.entries[k + AHEAD].item * item_size, item_size)
                for k in range(LANES):
                    step.levels[k] = step.entries[k].level
                    step.live[k] = k < step.count
                    rows[k] = idle + k * item_size
                for k in range(step.count):
                    rows[k] = items + step.entries[k].item * item_size

                for row in range(self.rows):
                    v_store(step.scores + row * LANES, dot_eight(rows, row * stride, v, width))
                self.respond(&step)
                for row in range(self.rows):
                    step_eight(
                        rows, row * stride, step.scores + row * LANES, v,
                        rates + ITEM_RATE * stride, rates + ITEM_KEEP * stride, pull, width,
                    )
                step_user(p, z, v, pull, rates, step.count, width, stride)
                z[2 * stride + DECAY] *= 1 - step.count * self.implicit_shrink
                at += step.count
            cell += 1

    @cython.final
    cdef void close_users(self, Py_ssize_t group) noexcept nogil:
        """Keep the users' own terms, and leave |R(u)|^(-1/2)·(z_end − d·z_start) for `scatter`."""
        cdef Py_ssize_t place, c
        cdef float* z
        cdef float* head
        cdef vec change
        for place in range(self.groups[group], self.groups[group + 1]):
            z = self.slot(place)
            head = z + 2 * self.stride
            for c in range(0, self.width, LANES):
                change = v_load(z + self.stride + c)
                change = v_fma(v_fill(-head[<int>DECAY]), change, v_load(z + c))
                v_store(z + c, v_mul(v_fill(head[<int>NORM]), change))
            self.finish(head + HEAD)
            for c in range(self.user_terms.shape[1]):
                self.user_terms[self.order[place], c] = head[HEAD + c]

    @cython.final
    cdef void scatter(self, Py_ssize_t group, Py_ssize_t stripe) noexcept nogil:
        """x_j = d·x_j + the user's change: what a step on every x_j for every rating adds up to."""
        cdef float* implicit = &self.implicit_factors[0, 0]
        cdef const Entry* entries = self.entries
        cdef const Cell* cell = self.cells + self.first_cell(group, stripe)
        cdef Py_ssize_t place, n, width = self.width, stride = self.stride
        cdef const float* change
        cdef float decay
        for place in range(self.groups[group], self.groups[group + 1]):
            change = self.slot(place)
            decay = change[2 * stride + DECAY]
            for n in range(cell.start, cell.end):
                prefetch_row(implicit + entries[n + AHEAD].item * stride, width)
                blend_row(implicit + entries[n].item * stride, decay, change, width)
            cell += 1


cdef inline void step_user(
    float* p, float* z, float* v, float* pull, const float* rates,
    float count, Py_ssize_t width, Py_ssize_t stride,
) noexcept nogil:
    """θ += η·(pull − count·λ·θ) for p and for z. Renews v = p + z and clears the pull."""
    cdef vec minus_count = v_fill(-count), total, explicit, implicit
    cdef Py_ssize_t c
    for c in range(0, width, LANES):
        total, explicit, implicit = v_load(pull + c), v_load(p + c), v_load(z + c)
        explicit = v_fma(v_mul(minus_count, v_load(rates + USER_SHRINK * stride + c)), explicit,
                         explicit)
        explicit = v_fma(v_load(rates + USER_RATE * stride + c), total, explicit)
        implicit = v_fma(v_mul(minus_count, v_load(rates + IMPLICIT_SHRINK * stride + c)), implicit,
                         implicit)
        implicit = v_fma(v_load(rates + IMPLICIT_RATE * stride + c), total, implicit)
        v_store(p + c, explicit)
        v_store(z + c, implicit)
        v_store(v + c, v_add(explicit, implicit))
        v_store(pull + c, v_fill(0.0))


cdef struct Rate:
    float rate
    float penalty


cdef inline void step_term(float* term, float gradient, float count, Rate rate) noexcept nogil:
    """θ += η·(gradient − count·λ·θ), for a gradient summed over `count` ratings."""
    term[0] += rate.rate * (gradient - count * rate.penalty * term[0])
