# The RBM: contrastive divergence on batches of users.
#
# An item has one row of weights per level. Lane f of a row holds its visible bias, and lane f of
# a hidden vector holds a fixed 1.

cdef struct Machine:
    float* weights  # [item, level, lane]
    const float* hidden_bias
    Py_ssize_t units, levels, width


cdef Machine machine_of(
    float[:, :, ::1] weights, const float[::1] hidden_bias, Py_ssize_t units
) except *:
    return Machine(&weights[0, 0, 0], &hidden_bias[0], units, weights.shape[1], weights.shape[2])


cdef inline void end_hidden(const Machine* machine, float* hidden) noexcept nogil:
    cdef Py_ssize_t c
    hidden[machine.units] = 1
    for c in range(machine.units + 1, machine.width):
        hidden[c] = 0


cdef void infer_hidden(
    const Machine* machine, const int32_t* items, const uint8_t* levels, Py_ssize_t count,
    float* hidden,
) noexcept nogil:
    """P(h_j = 1) = σ(c_j + Σ_i W[i, r_i, j])"""
    cdef Py_ssize_t first, n, c, size, ahead, width = machine.width
    cdef int32_t[256 + AHEAD] rows
    cdef float[MAX_WIDTH] part
    clear_row(hidden, width)
    for first in range(0, count, 256):
        size = min(256, count - first)
        ahead = min(<Py_ssize_t>AHEAD, size - 1)
        for n in range(size):
            rows[n] = items[first + n] * machine.levels + levels[first + n]
        for n in range(ahead):
            rows[size + n] = rows[size - 1]
            prefetch_row(machine.weights + rows[n] * width, width)
        sum_rows(part, machine.weights, rows, size, ahead, width)
        add_row(hidden, part, width)
    for c in range(0, width, LANES):
        v_store(hidden + c, v_sigmoid(v_add(v_load(hidden + c), v_load(machine.hidden_bias + c))))
    end_hidden(machine, hidden)


cdef void sample_levels(
    const Machine* machine, const int32_t* items, Py_ssize_t count, const float* hidden,
    uint64_t* stream, uint8_t* levels,
) noexcept nogil:
    """Draw each item's level from softmax_r(b[i, r] + W[i, r]·h)."""
    cdef Py_ssize_t first, k, level, width = machine.width, size = machine.levels * width
    cdef float[MAX_LEVELS * LANES] scores
    cdef vec draw, passed
    clear_row(scores, machine.levels * LANES)
    for first in range(0, count, LANES):
        for level in range(machine.levels):
            for k in range(first + LANES, min(first + 2 * LANES, count)):
                prefetch_row(machine.weights + items[k] * size + level * width, width)
            dot_rows(
                scores + level * LANES, machine.weights + level * width, items + first,
                min(LANES, count - first), size, hidden, width,
            )
        v_softmax(scores, machine.levels)
        draw, passed = v_uniform(stream), v_fill(0.0)
        for level in range(machine.levels - 1):
            draw = v_sub(draw, v_load(scores + level * LANES))
            passed = v_add(passed, v_less(v_fill(0.0), draw))
        v_store(scores, passed)
        for k in range(min(LANES, count - first)):
            levels[first + k] = <uint8_t>scores[k]


cdef struct Visit:  # one rating of the batch, in its item's list
    int32_t earlier  # the item's previous visit, or -1
    int32_t slot
    int32_t observed
    int32_t dreamed


cdef class RbmEpoch(Batches):
    """Phase 0 runs each user's Gibbs chain. Phase 1 moves the items that the batch rated.

    An item that the batch did not rate is left alone, momentum and decay included, which keeps
    an epoch linear in the ratings.
    """

    cdef Machine machine
    cdef float[::1] hidden_bias, hidden_velocity
    cdef float[:, :, ::1] velocity
    cdef const float[::1] rate, shrink  # per lane: η and η·λ
    cdef Rate hidden_rate
    cdef float momentum
    cdef int gibbs_steps

    cdef float[:, :, ::1] hidden  # per user: with the data, and at the end of the chain
    cdef float[:, :, ::1] scratch  # per task: one item's gradient
    cdef uint8_t[::1] dreamed
    cdef int32_t[:, ::1] visits
    cdef int32_t[::1] last_visit, touched, item_edges

    def __init__(self, rate, shrink, Rate hidden_rate, float momentum, int gibbs_steps):
        self.rate, self.shrink, self.hidden_rate = rate, shrink, hidden_rate
        self.momentum, self.gibbs_steps = momentum, gibbs_steps

    def run(self, plan, weights, velocity, hidden_bias, hidden_velocity, int units, int threads):
        self.follow(plan)
        self.machine = machine_of(weights, hidden_bias, units)
        self.velocity, self.hidden_velocity = velocity, hidden_velocity
        self.hidden_bias, self.item_edges = hidden_bias, plan.schedule.item_edges
        self.hidden = aligned_zeros(plan.schedule.batch_users, 2, self.machine.width)
        self.scratch = aligned_zeros(self.stripes, self.machine.levels + 1, self.machine.width)
        self.dreamed = np.zeros(plan.batch_pairs, np.uint8)
        self.visits = np.zeros((plan.batch_pairs, 4), np.int32)
        self.last_visit = np.full(len(weights), -1, np.int32)
        self.touched = np.zeros(len(weights), np.int32)
        self.run_batches(2, self.stripes, threads)

    cdef void do(self, Py_ssize_t phase, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t place
        if phase == 0:
            for place in range(self.groups[task], self.groups[task + 1]):
                self.dream(place)
        else:
            self.move_items(self.stripe_ranges[task])
            if task == 0:
                self.move_hidden_bias()

    @cython.final
    cdef void dream(self, Py_ssize_t place) noexcept nogil:
        cdef Py_ssize_t user = self.order[place], first = self.rated.offsets[user], c
        cdef Py_ssize_t count = self.rated.offsets[user + 1] - first
        cdef const int32_t* items = self.rated.items + first
        cdef uint8_t* dreamed = &self.dreamed[self.reach[place] - self.reach[self.groups[0]]]
        cdef float* chance = &self.hidden[place - self.groups[0], 0, 0]
        cdef float* chain = chance + self.machine.width
        cdef uint64_t stream = start_stream(self.key, user)
        infer_hidden(&self.machine, items, self.rated.levels + first, count, chance)
        for _ in range(self.gibbs_steps):
            for c in range(0, self.machine.width, LANES):
                v_store(chain + c, v_less(v_uniform(&stream), v_load(chance + c)))
            sample_levels(&self.machine, items, count, chain, &stream, dreamed)
            infer_hidden(&self.machine, items, dreamed, count, chain)
            chance = chain

    @cython.final
    cdef void move_items(self, Py_ssize_t stripe) noexcept nogil:
        cdef int32_t item
        cdef Py_ssize_t place, user, n, at, shift, count = 0
        cdef Visit* visits = <Visit*>&self.visits[0, 0]
        cdef int32_t* touched = &self.touched[self.item_edges[stripe]]
        for place in range(self.groups[0], self.groups[self.stripes]):
            user = self.order[place]
            shift = self.reach[place] - self.reach[self.groups[0]] - self.rated.offsets[user]
            for n in range(
                self.rated.offsets[user] + self.rated_cuts[user, stripe],
                self.rated.offsets[user] + self.rated_cuts[user, stripe + 1],
            ):
                item, at = self.rated.items[n], n + shift
                if self.last_visit[item] < 0:
                    touched[count] = item
                    count += 1
                visits[at] = Visit(
                    self.last_visit[item], place - self.groups[0], self.rated.levels[n],
                    self.dreamed[at],
                )
                self.last_visit[item] = at
        for n in range(count):
            self.move_item(touched[n], touched[min(n + 4, count - 1)], &self.scratch[stripe, 0, 0])

    @cython.final
    cdef void move_item(self, int32_t item, int32_t later, float* gradient) noexcept nogil:
        """velocity = momentum·velocity + η·(Σ (data − dream)/√n − λ·W);  W += velocity

        Dividing by the root of the item's n ratings in the batch gives every item the same noise
        per step, so one rate suits both rare items and those that everyone rates.
        """
        cdef Py_ssize_t width = self.machine.width
        cdef Py_ssize_t level, c, lane, count = 0, at = self.last_visit[item]
        cdef float* weights = self.machine.weights + item * self.machine.levels * width
        cdef float* velocity = &self.velocity[item, 0, 0]
        cdef const float* hidden
        cdef float* dreamed
        cdef const Visit* visit
        cdef const float* rates = &self.rate[0]
        cdef const float* shrinks = &self.shrink[0]
        cdef Py_ssize_t levels = self.machine.levels, ahead = (later - item) * levels * width
        cdef vec scale, rate, shrink, weight, speed, momentum = v_fill(self.momentum)
        self.last_visit[item] = -1
        while at >= 0:
            visit = <Visit*>&self.visits[at, 0]
            hidden = &self.hidden[visit.slot, 0, 0]
            add_row(gradient + visit.observed * width, hidden, width)
            dreamed = gradient + visit.dreamed * width
            for c in range(0, width, LANES):
                v_store(dreamed + c, v_sub(v_load(dreamed + c), v_load(hidden + width + c)))
            at, count = visit.earlier, count + 1
        scale = v_fill(1.0 / sqrt(count))
        for level in range(levels):
            for c in range(0, width, LANES):
                lane = level * width + c
                prefetch(weights + ahead + lane)
                prefetch(velocity + ahead + lane)
                rate, shrink = v_mul(v_load(rates + c), scale), v_load(shrinks + c)
                weight = v_load(weights + lane)
                speed = v_sub(v_mul(rate, v_load(gradient + lane)), v_mul(shrink, weight))
                speed = v_fma(momentum, v_load(velocity + lane), speed)
                v_store(velocity + lane, speed)
                v_store(weights + lane, v_add(weight, speed))
                v_store(gradient + lane, v_fill(0.0))

    @cython.final
    cdef void move_hidden_bias(self) noexcept nogil:
        cdef Py_ssize_t unit, slot, users = self.groups[self.stripes] - self.groups[0]
        cdef float gradient
        for unit in range(self.machine.units):
            gradient = 0
            for slot in range(users):
                gradient += self.hidden[slot, 0, unit] - self.hidden[slot, 1, unit]
            gradient = gradient / users - self.hidden_rate.penalty * self.hidden_bias[unit]
            self.hidden_velocity[unit] *= self.momentum
            self.hidden_velocity[unit] += self.hidden_rate.rate * gradient
            self.hidden_bias[unit] += self.hidden_velocity[unit]


cdef class _HiddenVectors(RowLoop):
    cdef Machine machine
    cdef float[:, ::1] out

    cdef void span(self, Py_ssize_t task, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        cdef Py_ssize_t user, start
        for user in range(first, last):
            start = self.pairs.offsets[user]
            infer_hidden(
                &self.machine, self.pairs.items + start, self.pairs.levels + start,
                self.pairs.offsets[user + 1] - start, &self.out[user, 0],
            )


def hidden_vectors(rated, weights, hidden_bias, int units, out, int threads):
    """The mean-field pass: out[u] = P(h = 1 | user u's ratings)."""
    cdef _HiddenVectors loop = _HiddenVectors()
    loop.machine = machine_of(weights, hidden_bias, units)
    loop.out = out
    loop.run_rows(rated, 8, (1 << 28) // loop.machine.width, threads)
