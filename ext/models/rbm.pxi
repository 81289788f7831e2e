# The RBM: contrastive divergence on batches of users.
#
# An item has one row of weights per level. Lane f of a row holds its visible bias, and lane f of
# a hidden vector holds a fixed 1. Its other lanes hold h − centre.

cdef struct Rbm:
    float* weights  # [item, level, lane]
    const float* hidden_bias
    Py_ssize_t units, levels, width
    float centre


cdef Rbm rbm_of(
    float[:, :, ::1] weights, const float[::1] hidden_bias, Py_ssize_t units, float centre
) except *:
    return Rbm(
        &weights[0, 0, 0], &hidden_bias[0], units, weights.shape[1], weights.shape[2], centre
    )


cdef inline void pad_hidden(const Rbm* rbm, float* hidden) noexcept nogil:
    cdef Py_ssize_t c
    hidden[rbm.units] = 1
    for c in range(rbm.units + 1, rbm.width):
        hidden[c] = 0


cdef void infer_hidden(
    const Rbm* rbm, const int32_t* items, const uint8_t* levels, Py_ssize_t count,
    float* hidden,
) noexcept nogil:
    """P(h_j = 1) = σ(c_j + Σ_i W[i, r_i, j])"""
    cdef Py_ssize_t first, n, c, size, ahead, width = rbm.width
    cdef int32_t[256 + AHEAD] rows
    cdef float[MAX_WIDTH] part
    cdef vec chance
    clear_row(hidden, width)
    for first in range(0, count, 256):
        size = min(256, count - first)
        ahead = min(<Py_ssize_t>AHEAD, size - 1)
        for n in range(size):
            rows[n] = items[first + n] * rbm.levels + levels[first + n]
        for n in range(ahead):
            rows[size + n] = rows[size - 1]
            prefetch_row(rbm.weights + rows[n] * width, width)
        sum_rows(part, rbm.weights, rows, size, ahead, width)
        add_row(hidden, part, width)
    for c in range(0, width, LANES):
        chance = v_sigmoid(v_add(v_load(hidden + c), v_load(rbm.hidden_bias + c)))
        v_store(hidden + c, v_sub(chance, v_fill(rbm.centre)))
    pad_hidden(rbm, hidden)


cdef void sample_levels(
    const Rbm* rbm, const int32_t* items, Py_ssize_t count, const float* hidden,
    const float* user_bias, uint64_t* stream, uint8_t* levels,
) noexcept nogil:
    """Draw each item's level from softmax_r(d[u, r] + b[i, r] + W[i, r]·h)."""
    cdef Py_ssize_t first, k, level, width = rbm.width, size = rbm.levels * width
    cdef float[MAX_LEVELS * LANES] scores
    cdef vec draw, drawn
    clear_row(scores, rbm.levels * LANES)
    for first in range(0, count, LANES):
        for level in range(rbm.levels):
            for k in range(first + LANES, min(first + 2 * LANES, count)):
                prefetch_row(rbm.weights + items[k] * size + level * width, width)
            dot_rows(
                scores + level * LANES, rbm.weights + level * width, items + first,
                min(LANES, count - first), size, hidden, width,
            )
            v_store(
                scores + level * LANES,
                v_add(v_load(scores + level * LANES), v_fill(user_bias[level])),
            )
        v_softmax(scores, rbm.levels)
        draw, drawn = v_uniform(stream), v_fill(0.0)
        for level in range(rbm.levels - 1):
            draw = v_sub(draw, v_load(scores + level * LANES))
            drawn = v_add(drawn, v_less(v_fill(0.0), draw))
        v_store(scores, drawn)
        for k in range(min(LANES, count - first)):
            levels[first + k] = <uint8_t>scores[k]


cdef struct Entry:  # one rating of the batch, in its item's list
    int32_t previous  # the item's previous entry, or -1
    int32_t slot
    int32_t observed
    int32_t sampled


cdef class RbmEpoch(Batches):
    """Phase 0 runs each user's Gibbs chain. Phase 1 updates the items that the batch rated.

    An item that the batch did not rate is left alone, momentum and decay included, which keeps
    an epoch linear in the ratings.
    """

    cdef Rbm rbm
    cdef float[::1] hidden_bias, hidden_velocity
    cdef float[:, :, ::1] velocity
    cdef const float[::1] rate, shrink  # per lane: η and η·λ
    cdef const float[:, ::1] user_bias  # d[user, level], which is not learned here
    cdef Rate hidden_rate
    cdef float momentum
    cdef int gibbs_steps

    cdef float[:, :, ::1] hidden  # per user: with the data, and at the end of the chain
    cdef float[:, :, ::1] scratch  # per task: one item's gradient
    cdef uint8_t[::1] sampled
    cdef int32_t[:, ::1] entries
    cdef int32_t[::1] last_entry, touched, item_edges

    def __init__(self, rate, shrink, Rate hidden_rate, float momentum, int gibbs_steps, user_bias):
        self.rate, self.shrink, self.hidden_rate = rate, shrink, hidden_rate
        self.momentum, self.gibbs_steps, self.user_bias = momentum, gibbs_steps, user_bias

    def run(
        self, plan, weights, velocity, hidden_bias, hidden_velocity, int units, float centre,
        int threads,
    ):
        self.set_plan(plan)
        self.rbm = rbm_of(weights, hidden_bias, units, centre)
        self.velocity, self.hidden_velocity = velocity, hidden_velocity
        self.hidden_bias, self.item_edges = hidden_bias, plan.schedule.item_edges
        self.hidden = aligned_zeros(plan.schedule.batch_users, 2, self.rbm.width)
        self.scratch = aligned_zeros(self.stripes, self.rbm.levels + 1, self.rbm.width)
        self.sampled = np.zeros(plan.batch_pairs, np.uint8)
        self.entries = np.zeros((plan.batch_pairs, 4), np.int32)
        self.last_entry = np.full(len(weights), -1, np.int32)
        self.touched = np.zeros(len(weights), np.int32)
        self.run_batches(2, self.stripes, threads)

    cdef void run_task(self, Py_ssize_t phase, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t place
        if phase == 0:
            for place in range(self.groups[task], self.groups[task + 1]):
                self.run_chain(place)
        else:
            self.update_items(self.stripe_ranges[task])
            if task == 0:
                self.update_hidden_bias()

    @cython.final
    cdef inline int64_t batch_offset(self, Py_ssize_t place) noexcept nogil:
        """How many of the batch's pairs come before this place in the order."""
        return self.pair_offsets[place] - self.pair_offsets[self.groups[0]]

    @cython.final
    cdef void run_chain(self, Py_ssize_t place) noexcept nogil:
        cdef Py_ssize_t user = self.order[place], first = self.rated.offsets[user], c
        cdef Py_ssize_t count = self.rated.offsets[user + 1] - first
        cdef const int32_t* items = self.rated.items + first
        cdef uint8_t* sampled = &self.sampled[self.batch_offset(place)]
        cdef float* probabilities = &self.hidden[place - self.groups[0], 0, 0]
        cdef float* chain = probabilities + self.rbm.width
        cdef uint64_t stream = start_stream(self.key, user)
        cdef vec drawn, centre = v_fill(self.rbm.centre)
        infer_hidden(&self.rbm, items, self.rated.levels + first, count, probabilities)
        for _ in range(self.gibbs_steps):
            for c in range(0, self.rbm.width, LANES):
                drawn = v_less(v_uniform(&stream), v_add(v_load(probabilities + c), centre))
                v_store(chain + c, v_sub(drawn, centre))
            pad_hidden(&self.rbm, chain)
            sample_levels(
                &self.rbm, items, count, chain, &self.user_bias[user, 0], &stream, sampled
            )
            infer_hidden(&self.rbm, items, sampled, count, chain)
            probabilities = chain

    @cython.final
    cdef void update_items(self, Py_ssize_t stripe) noexcept nogil:
        cdef int32_t item
        cdef Py_ssize_t place, user, n, at, shift, count = 0
        cdef Entry* entries = <Entry*>&self.entries[0, 0]
        cdef int32_t* touched = &self.touched[self.item_edges[stripe]]
        for place in range(self.groups[0], self.groups[self.stripes]):
            user = self.order[place]
            shift = self.batch_offset(place) - self.rated.offsets[user]
            for n in range(
                self.rated.offsets[user] + self.rated_cuts[user, stripe],
                self.rated.offsets[user] + self.rated_cuts[user, stripe + 1],
            ):
                item, at = self.rated.items[n], n + shift
                if self.last_entry[item] < 0:
                    touched[count] = item
                    count += 1
                entries[at] = Entry(
                    self.last_entry[item], place - self.groups[0], self.rated.levels[n],
                    self.sampled[at],
                )
                self.last_entry[item] = at
        for n in range(count):
            self.update_item(
                touched[n], touched[min(n + 4, count - 1)], &self.scratch[stripe, 0, 0]
            )

    @cython.final
    cdef void update_item(self, int32_t item, int32_t later, float* gradient) noexcept nogil:
        """velocity = momentum·velocity + η·(Σ (data − reconstruction)/√n − λ·W);  W += velocity

        Dividing by the root of the item's n ratings in the batch gives every item the same noise
        per step, so one rate suits both rare items and those that everyone rates.
        """
        cdef Py_ssize_t width = self.rbm.width
        cdef Py_ssize_t level, c, lane, count = 0, at = self.last_entry[item]
        cdef float* weights = self.rbm.weights + item * self.rbm.levels * width
        cdef float* velocity = &self.velocity[item, 0, 0]
        cdef const float* hidden
        cdef float* sampled
        cdef const Entry* entry
        cdef const float* rates = &self.rate[0]
        cdef const float* shrinks = &self.shrink[0]
        cdef Py_ssize_t levels = self.rbm.levels, ahead = (later - item) * levels * width
        cdef vec scale, rate, shrink, weight, update, momentum = v_fill(self.momentum)
        self.last_entry[item] = -1
        while at >= 0:
            entry = <Entry*>&self.entries[at, 0]
            hidden = &self.hidden[entry.slot, 0, 0]
            add_row(gradient + entry.observed * width, hidden, width)
            sampled = gradient + entry.sampled * width
            for c in range(0, width, LANES):
                v_store(sampled + c, v_sub(v_load(sampled + c), v_load(hidden + width + c)))
            at, count = entry.previous, count + 1
        scale = v_fill(1.0 / sqrt(count))
        for level in range(levels):
            for c in range(0, width, LANES):
                lane = level * width + c
                prefetch(weights + ahead + lane)
                prefetch(velocity + ahead + lane)
                rate, shrink = v_mul(v_load(rates + c), scale), v_load(shrinks + c)
                weight = v_load(weights + lane)
                update = v_sub(v_mul(rate, v_load(gradient + lane)), v_mul(shrink, weight))
                update = v_fma(momentum, v_load(velocity + lane), update)
                v_store(velocity + lane, update)
                v_store(weights + lane, v_add(weight, update))
                v_store(gradient + lane, v_fill(0.0))

    @cython.final
    cdef void update_hidden_bias(self) noexcept nogil:
        cdef Py_ssize_t unit, slot, users = self.groups[self.stripes] - self.groups[0]
        cdef float gradient
        for unit in range(self.rbm.units):
            gradient = 0
            for slot in range(users):
                gradient += self.hidden[slot, 0, unit] - self.hidden[slot, 1, unit]
            gradient = gradient / users - self.hidden_rate.penalty * self.hidden_bias[unit]
            self.hidden_velocity[unit] *= self.momentum
            self.hidden_velocity[unit] += self.hidden_rate.rate * gradient
            self.hidden_bias[unit] += self.hidden_velocity[unit]


cdef class _HiddenVectors(RowLoop):
    cdef Rbm rbm
    cdef float[:, ::1] out

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        cdef Py_ssize_t user, start
        for user in range(first, last):
            start = self.pairs.offsets[user]
            infer_hidden(
                &self.rbm, self.pairs.items + start, self.pairs.levels + start,
                self.pairs.offsets[user + 1] - start, &self.out[user, 0],
            )


def hidden_vectors(rated, weights, hidden_bias, int units, float centre, out, int threads):
    """The mean-field pass: out[u] = P(h = 1 | user u's ratings) − centre."""
    cdef _HiddenVectors loop = _HiddenVectors()
    loop.rbm = rbm_of(weights, hidden_bias, units, centre)
    loop.out = out
    loop.run_rows(rated, 8, (1 << 28) // loop.rbm.width, threads)
