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


cdef inline void activate(const Rbm* rbm, float* hidden) noexcept nogil:
    """From the sums Σ_i W[i, r_i, j] to P(h_j = 1) = σ(c_j + that sum), centred."""
    cdef Py_ssize_t c
    cdef vec chance
    for c in range(0, rbm.width, LANES):
        chance = v_sigmoid(v_add(v_load(hidden + c), v_load(rbm.hidden_bias + c)))
        v_store(hidden + c, v_sub(chance, v_fill(rbm.centre)))
    pad_hidden(rbm, hidden)


cdef void infer_hidden(
    const Rbm* rbm, const int32_t* items, const uint8_t* levels, Py_ssize_t count,
    float* hidden,
) noexcept nogil:
    cdef Py_ssize_t first, n, size, ahead, width = rbm.width
    cdef int32_t[256 + AHEAD] rows
    cdef float[MAX_WIDTH] part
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
    activate(rbm, hidden)


cdef inline void dot_pairs(
    float* scores, const float* weights, const int32_t* items, const float* chains,
    const int32_t* slots, Py_ssize_t levels, Py_ssize_t width,
) noexcept nogil:
    """scores[level, k] = weights[items[k], level]·chains[slots[k]], for a QUAD of pairs"""
    cdef vec[QUAD] totals
    cdef const float* rows[QUAD]
    cdef const float* vectors[QUAD]
    cdef Py_ssize_t level, c, k
    for k in range(QUAD):
        rows[k], vectors[k] = weights + items[k] * levels * width, chains + slots[k] * 2 * width
    for level in range(levels):
        for k in range(QUAD):
            totals[k] = v_fill(0.0)
        for c in range(0, width, LANES):
            for k in range(QUAD):
                totals[k] = v_fma(v_load(rows[k] + c), v_load(vectors[k] + c), totals[k])
        v_store_sums(scores + level * LANES, totals[0], totals[1], totals[2], totals[3])
        for k in range(QUAD):
            rows[k] += width


cdef struct Entry:  # one rating of the batch
    int32_t item
    int32_t place  # in the partition
    uint16_t slot  # its user's number in the batch
    uint8_t level, sampled


cdef class RbmEpoch(SummedBatches):
    """Even phases go by stripe, and sum each user's weights: for the data's levels in phase 0, and
    then for levels that they draw. Odd ones go by user and draw hidden units. So only one thread
    touches an item's rows, and it loads them once for all who rated the item in the batch.

    An item that the batch did not rate is left alone, momentum and decay included, which keeps
    an epoch linear in the ratings.
    """

    cdef Rbm rbm
    cdef float[::1] hidden_bias, hidden_velocity
    cdef float[:, :, ::1] velocity
    cdef const float[::1] rate, shrink  # per lane: η and η·λ
    cdef const double[::1] tilts, z  # d[user, level] is their product, and is not learned here
    cdef const float[:, ::1] by_count  # [n]: the weights of an item's gradient and of its penalty
    cdef Rate hidden_rate
    cdef float momentum
    cdef int gibbs_steps

    cdef float[:, :, ::1] hidden  # per user: with the data, and at the end of the chain
    cdef float[:, :, ::1] scratch  # per stripe: one item's gradient
    cdef uint64_t[::1] streams  # per user
    cdef float[::1] own_tilts  # per user
    # A stripe's entries lie where its cells do, with those of one item together.
    cdef Entry* entries
    cdef Entry* last_entries
    cdef int32_t[::1] counts, touched, item_edges  # by item; the stripes' rated items; their edges
    cdef int32_t[:, ::1] spans  # per stripe: its first entry, its end, and its number of items
    cdef uint8_t[::1] steps  # per stripe: of the chain

    def __init__(
        self, rate, shrink, by_count, Rate hidden_rate, float momentum, int gibbs_steps, tilts
    ):
        self.rate, self.shrink, self.by_count = rate, shrink, by_count
        self.hidden_rate, self.tilts, self.z = hidden_rate, tilts.users, tilts.z
        self.momentum, self.gibbs_steps = momentum, gibbs_steps

    def run(
        self, plan, weights, velocity, hidden_bias, hidden_velocity, int units, float centre,
        int threads,
    ):
        self.set_plan(plan)
        self.rbm = rbm_of(weights, hidden_bias, units, centre)
        self.set_sums(self.rbm.width, threads)
        self.prefetches, self.per_step = True, len(weights)  # no cell starts at a random rating
        self.velocity, self.hidden_velocity = velocity, hidden_velocity
        self.hidden_bias, self.item_edges = hidden_bias, plan.schedule.item_edges
        self.hidden = aligned_zeros(self.batch_users, 2, self.width)
        self.scratch = aligned_zeros(self.stripes, self.rbm.levels + 1, self.width)
        self.streams = np.zeros(self.batch_users, np.uint64)
        self.own_tilts = np.zeros(self.batch_users, np.float32)
        self.counts, self.touched = np.zeros((2, len(weights)), np.int32)
        self.spans = np.zeros((self.stripes, 3), np.int32)
        self.steps = np.zeros(self.stripes, np.uint8)
        size = plan.batch_pairs + PADDING * self.stripes
        cdef uint8_t[:, ::1] entries = np.zeros((2, size * sizeof(Entry)), np.uint8)
        self.entries, self.last_entries = <Entry*>&entries[0, 0], <Entry*>&entries[1, 0]
        self.run_batches(2 * self.gibbs_steps + 2, self.tasks, threads)

    cdef void end_batch(self) noexcept:
        PartitionedBatches.end_batch(self)
        self.entries, self.last_entries = self.last_entries, self.entries

    cdef void run_task(self, Py_ssize_t phase, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t place, first = task * self.per_task
        if phase % 2:
            for place in range(self.groups[first], self.groups[first + self.per_task]):
                self.step_user(place, phase // 2)
            return
        if phase == 0:
            self.fill_partition(first, self.per_task)
            if task == 0 and self.last_partition.users:
                self.update_hidden_bias()
        for place in range(first, first + self.per_task):
            self.steps[place] = phase // 2
        self.gather(first, self.per_task, first, Slab(0, self.width // LANES))

    cdef void visit(self, Py_ssize_t stripe, Slab slab, float* totals, bint add) noexcept nogil:
        """Each of its steps leaves rows of weights in the partition, in place of the items."""
        cdef Py_ssize_t n, width = self.width
        if self.steps[stripe] and width == BLOCK_LANES:  # the default size, with loops unrolled
            self.sample_levels(stripe, BLOCK_LANES)
        elif self.steps[stripe]:
            self.sample_levels(stripe, width)
        elif width == BLOCK_LANES:
            self.update_items(stripe, BLOCK_LANES)
        else:
            self.update_items(stripe, width)
        if not self.steps[stripe]:
            self.group_by_item(stripe)
        for n in range(slab_count(width)):
            self.sum_cells(self.rbm.weights, stripe, slab_of(n, width), totals, add)

    @cython.final
    cdef void step_user(self, Py_ssize_t place, Py_ssize_t step) noexcept nogil:
        """Infer h from the data or the last step's levels, and draw it for any next step."""
        cdef Py_ssize_t c, user = self.order[place], slot = place - self.groups[0]
        cdef float* probabilities = &self.hidden[slot, min(step, 1), 0]
        cdef float* chain = &self.hidden[slot, 1, 0]
        cdef uint64_t stream = self.streams[slot] if step else start_stream(self.key, user)
        cdef vec drawn, centre = v_fill(self.rbm.centre)
        for c in range(0, self.width, LANES):
            v_store(probabilities + c, self.whole_sum(slot, c))
        activate(&self.rbm, probabilities)
        if step == self.gibbs_steps:
            return
        for c in range(0, self.width, LANES):
            drawn = v_less(v_uniform(&stream), v_add(v_load(probabilities + c), centre))
            v_store(chain + c, v_sub(drawn, centre))
        pad_hidden(&self.rbm, chain)
        self.streams[slot], self.own_tilts[slot] = stream, self.tilts[user]

    @cython.final
    cdef void group_by_item(self, Py_ssize_t stripe) noexcept nogil:
        """A counting sort, which leaves the number of each rated item's first entry in `counts`."""
        cdef Py_ssize_t users = self.groups[self.stripes] - self.groups[0]
        if not users:
            return
        cdef const Cell* cells = self.partition.cells + stripe * self.batch_users
        cdef int32_t* touched = &self.touched[self.item_edges[self.stripe_ranges[stripe]]]
        cdef int32_t* counts = &self.counts[0]
        cdef int32_t* items = self.partition.items
        cdef const uint8_t* levels = self.partition.levels
        cdef Entry* entries = self.entries
        cdef Py_ssize_t slot, n, count = 0, level_count = self.rbm.levels
        cdef int32_t item, at = cells[0].start
        for n in range(at, cells[users - 1].end):
            item = items[n]
            if not counts[item]:
                touched[count] = item
                count += 1
            counts[item] += 1
        self.spans[stripe, 0], self.spans[stripe, 2] = at, count
        for n in range(count):
            at += counts[touched[n]]
            counts[touched[n]] = at
        self.spans[stripe, 1] = at
        for slot in range(users):
            for n in range(cells[slot].start, cells[slot].end):
                item = items[n]
                at = counts[item] = counts[item] - 1
                entries[at] = Entry(item, n, slot, levels[n], 0)
                items[n] = item * level_count + levels[n]

    @cython.final
    cdef inline void sample_levels(self, Py_ssize_t stripe, Py_ssize_t width) noexcept nogil:
        """Draw each entry's level from softmax_r(d[u, r] + b[i, r] + W[i, r]·h)."""
        cdef Entry* entries = self.entries
        cdef Entry* entry
        cdef const float* chains = &self.hidden[0, 1, 0]
        cdef const float* weights = self.rbm.weights
        cdef const float* own_tilts = &self.own_tilts[0]
        cdef const uint64_t* streams = &self.streams[0]
        cdef int32_t* rows = self.partition.items
        cdef Py_ssize_t first, k, level, later = -1, end = self.spans[stripe, 1]
        cdef Py_ssize_t levels = self.rbm.levels, size = levels * width
        cdef float[MAX_LEVELS * LANES] scores
        cdef float[LANES] draws, tilts
        cdef int32_t[LANES] items, slots
        cdef vec draw, drawn
        for first in range(self.spans[stripe, 0], end, LANES):
            for k in range(LANES):
                entry = entries + min(first + k + 2 * LANES, end - 1)
                if entry.item != later:
                    later = entry.item
                    prefetch_row(weights + later * size, size)
                entry = entries + min(first + k, end - 1)
                items[k], slots[k], tilts[k] = entry.item, entry.slot, own_tilts[entry.slot]
                draws[k] = <int32_t>(start_stream(streams[entry.slot], entry.item) >> 40)
            for k in range(0, LANES, QUAD):
                if items[k] != items[k + QUAD - 1]:
                    dot_pairs(scores + k, weights, items + k, chains, slots + k, levels, width)
                    continue
                for level in range(levels):  # one item, whose rows need fewer loads
                    dot_rows(
                        scores + level * LANES + k, chains, slots + k, QUAD, 2 * width,
                        weights + items[k] * size + level * width, width,
                    )
            for level in range(levels):
                draw = v_load_sums(scores + level * LANES)
                v_store(scores + level * LANES, v_fma(v_load(tilts), v_fill(self.z[level]), draw))
            v_softmax(scores, levels)
            draw, drawn = v_mul(v_load(draws), v_fill(1.0 / 16777216)), v_fill(0.0)
            for level in range(levels - 1):
                draw = v_sub(draw, v_load(scores + level * LANES))
                drawn = v_add(drawn, v_less(v_fill(0.0), draw))
            v_store(scores, drawn)
            for k in range(min(LANES, end - first)):
                entry, level = entries + first + k, <int32_t>scores[k]
                entry.sampled, rows[entry.place] = level, items[k] * levels + level

    @cython.final
    cdef inline void update_items(self, Py_ssize_t stripe, Py_ssize_t width) noexcept nogil:
        """velocity = momentum·velocity + η·(a·Σ (data − reconstruction) − b·λ·W);  W += velocity

        This is for the last batch, and (a, b) is `by_count` of the item's ratings in it.
        """
        cdef const Entry* entries = self.last_entries
        cdef const int32_t* touched = &self.touched[self.item_edges[self.stripe_ranges[stripe]]]
        cdef const float* rates = &self.rate[0]
        cdef const float* shrinks = &self.shrink[0]
        cdef const float* all_hidden = &self.hidden[0, 0, 0]
        cdef const float* hidden
        cdef float* gradient = &self.scratch[stripe, 0, 0]
        cdef float* weights
        cdef float* velocity
        cdef float* row
        cdef Py_ssize_t n, item, at, first, end, level, c, lane, ahead
        cdef Py_ssize_t levels = self.rbm.levels, count = self.spans[stripe, 2]
        cdef vec scale, steps, rate, shrink, weight, update, momentum = v_fill(self.momentum)
        for n in range(count):
            item, first = touched[n], self.counts[touched[n]]
            end = self.counts[touched[n + 1]] if n + 1 < count else self.spans[stripe, 1]
            self.counts[item] = 0
            for at in range(first, end):
                prefetch(entries + at + 2 * LANES)
                hidden = all_hidden + entries[at].slot * 2 * width
                add_row(gradient + entries[at].level * width, hidden, width)
                row = gradient + entries[at].sampled * width
                for c in range(0, width, LANES):
                    v_store(row + c, v_sub(v_load(row + c), v_load(hidden + width + c)))
            weights, velocity = self.rbm.weights + item * levels * width, &self.velocity[item, 0, 0]
            ahead = (touched[min(n + 4, count - 1)] - item) * levels * width
            scale = v_fill(self.by_count[end - first, 0])
            steps = v_fill(self.by_count[end - first, 1])
            for level in range(levels):
                for c in range(0, width, LANES):
                    lane = level * width + c
                    prefetch(weights + ahead + lane)
                    prefetch(velocity + ahead + lane)
                    rate = v_mul(v_load(rates + c), scale)
                    shrink = v_mul(v_load(shrinks + c), steps)
                    weight = v_load(weights + lane)
                    update = v_sub(v_mul(rate, v_load(gradient + lane)), v_mul(shrink, weight))
                    update = v_fma(momentum, v_load(velocity + lane), update)
                    v_store(velocity + lane, update)
                    v_store(weights + lane, v_add(weight, update))
                    v_store(gradient + lane, v_fill(0.0))

    @cython.final
    cdef void update_hidden_bias(self) noexcept nogil:
        cdef Py_ssize_t unit, slot, users = self.last_partition.users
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
