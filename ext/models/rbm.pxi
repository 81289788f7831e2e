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
    int32_t pair  # its number among the batch's, user by user
    int32_t slot  # its user's number in the batch
    int32_t level


cdef class RbmEpoch(Batches):
    """Even phases go by user and draw hidden units. Odd ones go by item and draw levels, but the
    last updates the items. An item's rows are then loaded once for all who rated it in the batch.

    An item that the batch did not rate is left alone, momentum and decay included, which keeps
    an epoch linear in the ratings.
    """

    cdef Rbm rbm
    cdef float[::1] hidden_bias, hidden_velocity
    cdef float[:, :, ::1] velocity
    cdef const float[::1] rate, shrink  # per lane: η and η·λ
    cdef const float[:, ::1] user_bias  # d[user, level], which is not learned here
    cdef const float[:, ::1] by_count  # [n]: the weights of an item's gradient and of its penalty
    cdef Rate hidden_rate
    cdef float momentum
    cdef int gibbs_steps

    cdef float[:, :, ::1] hidden  # per user: with the data, and at the end of the chain
    cdef float[:, :, ::1] scratch  # per task: one item's gradient
    cdef uint64_t[::1] streams  # per user
    # By pair: the uniform that decides its level, that level, and the number of its entry
    cdef float[::1] draws
    cdef uint8_t[::1] levels
    cdef int32_t[::1] entry_numbers
    # A stripe's entries are neighbours, and once they are sorted, so are an item's.
    cdef int32_t[:, ::1] entries, unsorted
    cdef uint8_t[::1] sampled  # by entry
    cdef int32_t[::1] counts, touched, item_edges  # by item; the stripes' rated items; their edges
    cdef int32_t[:, ::1] spans  # per stripe: its first entry, its end, and its number of items

    def __init__(
        self, rate, shrink, by_count, Rate hidden_rate, float momentum, int gibbs_steps, user_bias
    ):
        self.rate, self.shrink, self.by_count = rate, shrink, by_count
        self.hidden_rate = hidden_rate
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
        self.streams = np.zeros(plan.schedule.batch_users, np.uint64)
        self.draws = np.zeros(plan.batch_pairs, np.float32)
        self.levels, self.sampled = np.zeros((2, plan.batch_pairs), np.uint8)
        self.entry_numbers = np.zeros(plan.batch_pairs, np.int32)
        self.entries, self.unsorted = np.zeros((2, plan.batch_pairs, 4), np.int32)
        self.counts, self.touched = np.zeros((2, len(weights)), np.int32)
        self.spans = np.zeros((self.stripes, 3), np.int32)
        self.run_batches(2 * self.gibbs_steps + 2, self.stripes, threads)

    cdef void run_task(self, Py_ssize_t phase, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t place, stripe = self.stripe_ranges[task], width = self.rbm.width
        if phase % 2 == 0:
            for place in range(self.groups[task], self.groups[task + 1]):
                self.step_user(place, phase // 2)
        elif phase < 2 * self.gibbs_steps:
            if phase == 1:
                self.group_by_item(stripe)
            if width == BLOCK_LANES:  # the default size, with loops unrolled
                self.sample_levels(stripe, BLOCK_LANES)
            else:
                self.sample_levels(stripe, width)
        else:
            if width == BLOCK_LANES:
                self.update_items(stripe, BLOCK_LANES)
            else:
                self.update_items(stripe, width)
            if task == 0:
                self.update_hidden_bias()

    @cython.final
    cdef inline int64_t batch_offset(self, Py_ssize_t place) noexcept nogil:
        """How many of the batch's pairs come before this place in the order."""
        return self.pair_offsets[place] - self.pair_offsets[self.groups[0]]

    @cython.final
    cdef void step_user(self, Py_ssize_t place, Py_ssize_t step) noexcept nogil:
        """Infer h from the data or the last step's levels. Then draw all that the next needs."""
        cdef Py_ssize_t user = self.order[place], first = self.rated.offsets[user], c, n
        cdef Py_ssize_t count = self.rated.offsets[user + 1] - first
        cdef Py_ssize_t slot = place - self.groups[0], pair = self.batch_offset(place)
        cdef const int32_t* entry_numbers = &self.entry_numbers[pair]
        cdef const uint8_t* sampled = &self.sampled[0]
        cdef uint8_t* levels = &self.levels[pair]
        cdef float* probabilities = &self.hidden[slot, min(step, 1), 0]
        cdef float* chain = &self.hidden[slot, 1, 0]
        cdef float* draws = &self.draws[pair]
        cdef uint64_t stream = self.streams[slot] if step else start_stream(self.key, user)
        cdef vec drawn, centre = v_fill(self.rbm.centre)
        cdef const uint8_t* visible = self.rated.levels + first
        if step:
            visible = levels
            for n in range(count):
                levels[n] = sampled[entry_numbers[n]]
        infer_hidden(&self.rbm, self.rated.items + first, visible, count, probabilities)
        if step == self.gibbs_steps:
            return
        for c in range(0, self.rbm.width, LANES):
            drawn = v_less(v_uniform(&stream), v_add(v_load(probabilities + c), centre))
            v_store(chain + c, v_sub(drawn, centre))
        pad_hidden(&self.rbm, chain)
        for n in range(count):
            draws[n] = next_uniform(&stream)
        for n in range(count, round_up(count, LANES)):  # a stream is read in whole vectors
            next_bits(&stream)
        self.streams[slot] = stream

    @cython.final
    cdef void group_by_item(self, Py_ssize_t stripe) noexcept nogil:
        """A counting sort, which leaves the number of each rated item's first entry in `counts`."""
        cdef Entry* entries = <Entry*>&self.entries[0, 0]
        cdef Entry* unsorted = <Entry*>&self.unsorted[0, 0]
        cdef int32_t* touched = &self.touched[self.item_edges[stripe]]
        cdef int32_t* counts = &self.counts[0]
        cdef int32_t* entry_numbers = &self.entry_numbers[0]
        cdef const int32_t* items
        cdef const uint8_t* levels
        cdef Py_ssize_t place, user, n, pair, start = 0, end, count = 0
        cdef Py_ssize_t first = self.groups[0], last = self.groups[self.stripes]
        cdef int32_t item, at
        for place in range(first, last):
            start += self.rated_cuts[self.order[place], stripe]
        end = start
        for place in range(first, last):
            user = self.order[min(place + 8, last - 1)]
            at = self.rated_cuts[user, stripe]
            prefetch(self.rated.items + self.rated.offsets[user] + at)
            prefetch(self.rated.items + self.rated.offsets[user] + at + LANES)
            prefetch(self.rated.levels + self.rated.offsets[user] + at)
            user, pair = self.order[place], self.batch_offset(place)
            items = self.rated.items + self.rated.offsets[user]
            levels = self.rated.levels + self.rated.offsets[user]
            for n in range(self.rated_cuts[user, stripe], self.rated_cuts[user, stripe + 1]):
                unsorted[end] = Entry(items[n], pair + n, place - first, levels[n])
                end += 1
        for n in range(start, end):
            item = unsorted[n].item
            if not counts[item]:
                touched[count] = item
                count += 1
            counts[item] += 1
        self.spans[stripe, 0], self.spans[stripe, 1], self.spans[stripe, 2] = start, end, count
        at = start
        for n in range(count):
            at += counts[touched[n]]
            counts[touched[n]] = at
        for n in range(start, end):
            item = unsorted[n].item
            at = counts[item] - 1
            counts[item] = entry_numbers[unsorted[n].pair] = at
            entries[at] = unsorted[n]

    @cython.final
    cdef inline void sample_levels(self, Py_ssize_t stripe, Py_ssize_t width) noexcept nogil:
        """Draw each entry's level from softmax_r(d[u, r] + b[i, r] + W[i, r]·h)."""
        cdef const Entry* entries = <Entry*>&self.entries[0, 0]
        cdef const Entry* entry
        cdef const int32_t* users = &self.order[self.groups[0]]
        cdef const float* chains = &self.hidden[0, 1, 0]
        cdef const float* bias
        cdef const float* weights = self.rbm.weights
        cdef const float* user_bias = &self.user_bias[0, 0]
        cdef const float* all_draws = &self.draws[0]
        cdef uint8_t* sampled = &self.sampled[0]
        cdef Py_ssize_t first, k, level, later = -1, end = self.spans[stripe, 1]
        cdef Py_ssize_t levels = self.rbm.levels, size = levels * width
        cdef float[MAX_LEVELS * LANES] scores, biases
        cdef float[LANES] draws
        cdef int32_t[LANES] items, slots
        cdef vec draw, drawn
        for first in range(self.spans[stripe, 0], end, LANES):
            for k in range(LANES):
                entry = entries + min(first + k + 2 * LANES, end - 1)
                prefetch(all_draws + entry.pair)
                if entry.item != later:
                    later = entry.item
                    prefetch_row(weights + later * size, size)
                entry = entries + min(first + k, end - 1)
                items[k], slots[k], draws[k] = entry.item, entry.slot, all_draws[entry.pair]
                bias = user_bias + users[entry.slot] * levels
                for level in range(levels):
                    biases[level * LANES + k] = bias[level]
            if items[0] == items[LANES - 1]:  # one item, whose rows need fewer loads
                for level in range(levels):
                    dot_rows(
                        scores + level * LANES, chains, slots, LANES, 2 * width,
                        weights + items[0] * size + level * width, width,
                    )
            else:
                for k in range(0, LANES, QUAD):
                    dot_pairs(scores + k, weights, items + k, chains, slots + k, levels, width)
            add_row(scores, biases, levels * LANES)
            v_softmax(scores, levels)
            draw, drawn = v_load(draws), v_fill(0.0)
            for level in range(levels - 1):
                draw = v_sub(draw, v_load(scores + level * LANES))
                drawn = v_add(drawn, v_less(v_fill(0.0), draw))
            v_store(scores, drawn)
            for k in range(min(LANES, end - first)):
                sampled[first + k] = <uint8_t>scores[k]

    @cython.final
    cdef inline void update_items(self, Py_ssize_t stripe, Py_ssize_t width) noexcept nogil:
        """velocity = momentum·velocity + η·(a·Σ (data − reconstruction) − b·λ·W);  W += velocity

        (a, b) is `by_count` of the item's number of ratings in the batch.
        """
        cdef const Entry* entries = <Entry*>&self.entries[0, 0]
        cdef const int32_t* touched = &self.touched[self.item_edges[stripe]]
        cdef const uint8_t* sampled = &self.sampled[0]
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
                row = gradient + sampled[at] * width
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
