# Each user's candidates and their signals. rankers/blend/signals.py says what those are.

from libc.math cimport INFINITY, log

DEF PENALTIES = 2  # of EASE
DEF LINKS_AT_ONCE = 512  # an item's neighbours that are taken in one pass
DEF LINK_LANES = LINKS * MOST_VIEWS
DEF TAG_WEIGHT = 3  # in the starting score
# Under the logarithms
DEF LINK_FLOOR = 0.002
DEF OWN_FLOOR = 0.05
DEF EASE_FLOOR = 0.01

cdef struct Table:  # a row of float16 for each item, padded to whole vectors
    const uint16_t* rows
    Py_ssize_t width

# What a thread holds while it works on one user. Signals are rows of `width` candidates.
cdef struct Scratch:
    Bits* marks  # by item: first its total, and later its column from 1; 0 between users
    int32_t* touched
    uint64_t* keys
    float* links  # [candidate, view, link]
    float* vectors  # [view, factor]


cdef Table table_of(array) except *:
    cdef const uint16_t[:, ::1] rows = array
    assert rows.shape[1] % LANES == 0
    if rows.shape[1] == 0:
        return Table(NULL, 0)
    return Table(&rows[0, 0], rows.shape[1])


cdef inline void take_logs(float* values, Py_ssize_t count, float floor) noexcept nogil:
    cdef Py_ssize_t n
    for n in range(0, count, LANES):
        v_store(values + n, v_log(v_add(v_load(values + n), v_fill(floor))))


cdef inline void fill_row(float* row, Py_ssize_t count, float value) noexcept nogil:
    cdef Py_ssize_t n
    for n in range(0, count, LANES):
        v_store(row + n, v_fill(value))


cdef inline vec v_asinh(vec x) noexcept nogil:
    cdef vec sign = v_fma(v_less(x, v_fill(0)), v_fill(-2), v_fill(1))
    return v_mul(sign, v_log(v_fma(sign, x, v_sqrt(v_fma(x, x, v_fill(1))))))


@cython.final
cdef class CandidateLoop(RowLoop):
    """Its rows are users, and their entries the events of their histories."""

    cdef Layout at
    cdef Pairs only
    cdef Pairs[MOST_PARTS] never
    cdef Py_ssize_t never_count, wanted, width, vector_width
    cdef bint narrowed, has_cold
    cdef Table embedding, tags, basis
    cdef float[LINKS] mix
    cdef const float[:, ::1] weights, statistics, shrinkage, ease_scales, cold
    cdef const int32_t[:, ::1] neighbours
    cdef const uint16_t[:, :, ::1] links
    cdef const float[::1] prior
    cdef const int32_t[::1] by_prior
    cdef const uint8_t[::1] allowed
    cdef uint32_t[::1] marks
    cdef int32_t[:, ::1] candidates, touched
    cdef uint64_t[:, ::1] keys
    cdef float[:, ::1] start, room
    cdef float[:, :, ::1] signals

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        cdef Scratch own
        cdef Py_ssize_t user, count, n
        own.marks, own.keys = <Bits*>&self.marks[task * self.prior.shape[0]], &self.keys[task, 0]
        own.touched, own.vectors = &self.touched[task, 0], &self.room[task, 0]
        own.links = own.vectors + MOST_VIEWS * self.vector_width
        for user in range(first, last):
            self.mark_left_out(&own, user, -INFINITY)
            count = self.add_totals(&own, user)
            self.choose(&own, user, count)
            for n in range(count):
                own.marks[own.touched[n]].bits = 0
            self.mark_left_out(&own, user, 0)
            self.describe(&own, user)

    cdef void mark_left_out(self, Scratch* own, Py_ssize_t user, float total) noexcept nogil:
        cdef Py_ssize_t part
        cdef int64_t entry
        for part in range(self.never_count):
            for entry in range(self.never[part].offsets[user], self.never[part].offsets[user + 1]):
                own.marks[self.never[part].items[entry]].number = total

    cdef inline Py_ssize_t reach(self, int64_t event) noexcept nogil:
        return min(<Py_ssize_t>self.weights[event, REACH], self.neighbours.shape[1])

    cdef inline Py_ssize_t neighbour_count(self, int64_t event) noexcept nogil:
        """Of those that count, less any padding."""
        cdef int32_t item = self.pairs.items[event]
        cdef Py_ssize_t low = 0, high = self.reach(event), middle = high - 1
        while low < high:
            if self.neighbours[item, middle] < 0:
                high = middle
            else:
                low = middle + 1
            middle = (low + high) // 2
        return low

    cdef Py_ssize_t add_totals(self, Scratch* own, Py_ssize_t user) noexcept nogil:
        """Sum each item's plain score, and count the items that have one."""
        cdef Py_ssize_t count = 0, n, size
        cdef int64_t event, later, last = self.pairs.offsets[user + 1]
        cdef int32_t item
        cdef float[LINKS_AT_ONCE] amounts
        cdef float[LINKS] mix
        cdef const uint32_t* links  # in pairs
        cdef const int32_t* neighbours
        cdef Bits* marks = own.marks
        cdef int32_t* touched = own.touched
        cdef Bits total
        for event in range(self.pairs.offsets[user], last):
            item = self.pairs.items[event]
            if self.weights[event, OWN] > 0:
                touched[count], count = item, count + (marks[item].bits == 0)
                marks[item].number += self.weights[event, OWN]
            later = min(event + 3, last - 1)
            size = min(self.reach(later), 128)  # the processor fetches the rest by itself
            prefetch_bytes(&self.neighbours[self.pairs.items[later], 0], 4 * size)
            prefetch_bytes(&self.links[self.pairs.items[later], 0, 0], 2 * LINKS * size)
            size, neighbours = self.neighbour_count(event), &self.neighbours[item, 0]
            links = <const uint32_t*>&self.links[item, 0, 0]
            for n in range(LINKS):
                mix[n] = self.mix[n] * self.weights[event, LINKED]
            for n in range(size):  # above 0, so that a total of 0 means that there is none
                amounts[n] = <float>1e-30 + (
                    mix[0] * from_bits(links[2 * n] << 16)
                    + mix[1] * from_bits(links[2 * n] & 0xFFFF0000u)
                    + mix[2] * from_bits(links[2 * n + 1] << 16)
                    + mix[3] * from_bits(links[2 * n + 1] & 0xFFFF0000u)
                )
            for n in range(size):
                item = neighbours[n]
                total = marks[item]
                touched[count], count = item, count + (total.bits == 0)
                marks[item].number = total.number + amounts[n]
        return count

    cdef void choose(self, Scratch* own, Py_ssize_t user, Py_ssize_t count) noexcept nogil:
        """Take the allowed items with the highest total and prior, which `start` holds for now."""
        cdef Best best = Best(own.keys, 0, self.wanted, key_of(-1, 0))
        cdef const int32_t* items = own.touched
        cdef const uint8_t* allowed = &self.allowed[0]
        cdef const float* prior = &self.prior[0]
        cdef const Bits* marks = own.marks
        cdef Py_ssize_t n
        cdef int32_t item
        if self.narrowed:
            items = self.only.items + self.only.offsets[user]
            count = self.only.offsets[user + 1] - self.only.offsets[user]
        for n in range(count):
            item = items[n]
            offer(&best, key_of(marks[item].number + prior[item], item) * allowed[item])
        trim(&best)
        for n in range(0 if self.narrowed else self.by_prior.shape[0]):
            item = self.by_prior[n]
            if key_of(prior[item], item) < best.cut:
                break
            if allowed[item] and marks[item].bits == 0:
                offer(&best, key_of(prior[item], item))
        count = trim(&best)
        for n in range(self.width):
            self.candidates[user, n] = item_of(own.keys[n]) if n < count else -1
            self.start[user, n] = score_of(own.keys[n]) if n < count else 0

    cdef void describe(self, Scratch* own, Py_ssize_t user) noexcept nogil:
        cdef Py_ssize_t width = self.width, views = self.at.views, count = 0, n, row
        cdef const int32_t* items = &self.candidates[user, 0]
        cdef float* links = &self.signals[user, 0, 0]
        cdef float* cosines = links + LINKS * views * width
        cdef float* matches = cosines + views * width
        cdef float* ease = matches + views * width
        cdef float* statistics = ease + PENALTIES * self.at.ease_views * width
        cdef float* length = statistics + self.statistics.shape[1] * width
        cdef float* start = &self.start[user, 0]
        cdef double events = 1 + self.pairs.offsets[user + 1] - self.pairs.offsets[user]
        cdef vec plain, match
        while count < width and items[count] >= 0:
            own.marks[items[count]].bits = count + 1
            count += 1
        self.add_links(own, user, links)
        fill_row(length, width, log(events))
        if self.at.repeats:
            self.add_own(own, user, length + width, events)
        for n in range(count):
            own.marks[items[n]].bits = 0
            for row in range(self.statistics.shape[1]):
                statistics[row * width + n] = self.statistics[items[n], row]
        self.sum_history(own, user, self.embedding, self.at.first_view, views)
        self.products(own, self.embedding, views, items, count, cosines)
        self.sum_history(own, user, self.tags, self.at.first_view, views)
        self.products(own, self.tags, views, items, count, matches)
        self.add_ease(own, user, count, ease)
        for n in range(0, width, LANES):
            plain = v_add(v_load(start + n), v_max(v_load(statistics - width + n), v_fill(0)))
            match = v_fma(v_load(matches + n), v_fill(TAG_WEIGHT), v_fill(1))
            v_store(start + n, v_log(v_mul(v_add(plain, v_fill(1e-12)), match)))
        for n in range(count, width):
            start[n] = -INFINITY
        for n in range(0, statistics - ease, LANES):
            v_store(ease + n, v_asinh(v_mul(v_load(ease + n), v_fill(1 / EASE_FLOOR))))

    cdef void add_links(self, Scratch* own, Py_ssize_t user, float* signals) noexcept nogil:
        cdef Py_ssize_t used = LINKS * self.at.views, lanes = round_up(used, LANES), n, hits
        cdef int64_t event
        cdef int32_t item
        cdef uint32_t[LINKS_AT_ONCE] slots
        cdef float[LINK_LANES] views
        cdef const int32_t* neighbours
        cdef const uint16_t* links
        cdef const Bits* marks = own.marks
        cdef float* row
        cdef vec low, high, repeated
        clear_row(own.links, self.width * lanes)
        clear_row(views, LINK_LANES)
        for event in range(self.pairs.offsets[user], self.pairs.offsets[user + 1]):
            if not self.weights[event, LINKED] > 0:
                continue
            item, hits = self.pairs.items[event], 0
            neighbours, links = &self.neighbours[item, 0], &self.links[item, 0, 0]
            for n in range(used):
                views[n] = self.weights[event, self.at.first_view + n // LINKS]
            for n in range(self.neighbour_count(event)):  # the candidates among them
                slots[hits] = n
                hits += marks[neighbours[n]].bits != 0
            low, high = v_load(views), v_load(views + LANES)
            for n in range(hits):
                row = own.links + (marks[neighbours[slots[n]]].bits - 1) * lanes
                repeated = v_repeat_bfloats(links + LINKS * slots[n])
                v_store(row, v_fma(low, repeated, v_load(row)))
                if lanes > LANES:
                    v_store(row + LANES, v_fma(high, repeated, v_load(row + LANES)))
        for n in range(used):
            row = signals + n * self.width
            for hits in range(self.width):
                row[hits] = own.links[hits * lanes + n]
        take_logs(signals, used * self.width, LINK_FLOOR)

    cdef void add_own(
        self, Scratch* own, Py_ssize_t user, float* signals, double events
    ) noexcept nogil:
        """The sums over each candidate's own events, whether it has none, and the user's rate."""
        cdef Py_ssize_t width = self.width, count = self.at.own, n
        cdef int64_t event
        cdef uint32_t column
        cdef double distinct = 1
        for event in range(self.pairs.offsets[user], self.pairs.offsets[user + 1]):
            column = own.marks[self.pairs.items[event]].bits
            distinct += self.weights[event, SHARE]
            for n in range(count if column else 0):
                signals[n * width + column - 1] += self.weights[event, self.at.first_own + n]
        for n in range(width):
            signals[count * width + n] = signals[n] == 0
        take_logs(signals, count * width, OWN_FLOOR)
        fill_row(signals + (count + 1) * width, width, log(events / distinct))

    cdef void add_ease(
        self, Scratch* own, Py_ssize_t user, Py_ssize_t count, float* signals
    ) noexcept nogil:
        cdef Py_ssize_t size = self.basis.width, views = self.at.ease_views, row, n
        cdef const int32_t* items = &self.candidates[user, 0]
        cdef vec total
        self.sum_history(own, user, self.basis, EASE, views)
        for row in range(PENALTIES * views - 1, -1, -1):  # backwards, as they share their room
            for n in range(0, size, LANES):
                total = v_load(own.vectors + row // PENALTIES * size + n)
                if self.has_cold:
                    total = v_add(total, v_load(&self.cold[user, n]))
                total = v_mul(total, v_load(&self.shrinkage[row % PENALTIES, n]))
                v_store(own.vectors + row * size + n, total)
        self.products(own, self.basis, PENALTIES * views, items, count, signals)
        for n in range(count):
            for row in range(PENALTIES * views):
                signals[row * self.width + n] *= self.ease_scales[items[n], row % PENALTIES]

    cdef void sum_history(
        self, Scratch* own, Py_ssize_t user, Table table, Py_ssize_t column, Py_ssize_t views
    ) noexcept nogil:
        """vectors[view] = Σ weights[event, column + view]·table[the event's item]"""
        cdef Py_ssize_t size = table.width, view, lane, k
        cdef int64_t event = self.pairs.offsets[user], last = self.pairs.offsets[user + 1], one
        cdef const uint16_t* rows[QUAD]
        cdef float[MOST_VIEWS][QUAD] weights
        cdef vec[QUAD] parts
        cdef vec total
        cdef float* vectors = own.vectors
        clear_row(vectors, round_up(views, QUAD) * size)
        while size and event < last:
            for k in range(QUAD):
                one = min(event + QUAD + k, last - 1)
                prefetch_bytes(table.rows + self.pairs.items[one] * size, 2 * size)
                one = min(event + k, last - 1)
                rows[k] = table.rows + self.pairs.items[one] * size
                for view in range(views):
                    weights[view][k] = self.weights[one, column + view] * (event + k < last)
            for lane in range(0, size, LANES):
                for k in range(QUAD):
                    parts[k] = v_load_halves(rows[k] + lane)
                for view in range(views):
                    total = v_load(vectors + view * size + lane)
                    for k in range(QUAD):
                        total = v_fma(v_fill(weights[view][k]), parts[k], total)
                    v_store(vectors + view * size + lane, total)
            event += QUAD

    cdef void products(
        self, Scratch* own, Table table, Py_ssize_t views, const int32_t* items, Py_ssize_t count,
        float* signals,
    ) noexcept nogil:
        """signals[view, candidate] = vectors[view]·table[candidate]"""
        cdef Py_ssize_t size = table.width, width = self.width, n, view, lane, k
        cdef const uint16_t* row
        cdef const float* vectors
        cdef vec[QUAD] totals
        cdef float[QUAD] sums
        cdef vec part
        for n in range(count if size else 0):
            prefetch_bytes(table.rows + items[min(n + 4, count - 1)] * size, 2 * size)
            row = table.rows + items[n] * size
            for view in range(0, views, QUAD):
                vectors = own.vectors + view * size
                for k in range(QUAD):
                    totals[k] = v_fill(0)
                for lane in range(0, size, LANES):
                    part = v_load_halves(row + lane)
                    for k in range(QUAD):
                        totals[k] = v_fma(v_load(vectors + k * size + lane), part, totals[k])
                v_store_sums(sums, totals[0], totals[1], totals[2], totals[3])
                for k in range(min(QUAD, views - view)):
                    signals[(view + k) * width + n] = sums[k]


def find_candidates(
    tables, history, weights, exclusions, cold, Py_ssize_t count, Py_ssize_t signal_count,
    int threads,
):
    """[user, candidate] of items, [user, signal, candidate], and [user, candidate] of the start.

    There are up to `count` candidates, in no order, and then −1 up to a whole number of vectors.
    `cold` is None, or [user, factor] to add to EASE's sums. Signals that it does not know stay 0.
    """
    cdef CandidateLoop loop = CandidateLoop()
    cdef Py_ssize_t users = history.user_count, items = len(tables.prior), n
    cdef Py_ssize_t width = round_up(count, LANES)
    threads = max(1, min(threads, users))
    loop.at, loop.weights = layout_of(tables.settings), weights
    loop.wanted, loop.width, loop.mix = count, width, tables.mix
    loop.neighbours, loop.links = tables.neighbours, tables.links
    loop.embedding, loop.tags = table_of(tables.embedding), table_of(tables.tags)
    loop.basis, loop.statistics = table_of(tables.basis), tables.statistics
    loop.shrinkage, loop.ease_scales = tables.shrinkage, tables.ease_scales
    loop.prior, loop.by_prior = tables.prior, tables.by_prior
    loop.allowed, loop.never_count = exclusions.allowed.view(np.uint8), len(exclusions.never)
    assert loop.never_count <= MOST_PARTS and loop.neighbours.shape[1] <= LINKS_AT_ONCE and count
    for n in range(loop.never_count):
        loop.never[n] = pairs_of(exclusions.never[n])
    loop.narrowed, loop.has_cold = exclusions.only is not None, cold is not None
    if loop.narrowed:
        loop.only = pairs_of(exclusions.only)
    if loop.has_cold:
        loop.cold = cold
    loop.candidates = candidates = np.empty((users, width), np.int32)
    loop.signals = signals = np.zeros((users, signal_count, width), np.float32)
    loop.start = start = np.empty((users, width), np.float32)
    loop.vector_width = max(loop.embedding.width, loop.tags.width, loop.basis.width)
    loop.room = aligned_zeros(threads, MOST_VIEWS * loop.vector_width + width * LINK_LANES)
    loop.keys = np.empty((threads, 2 * count), np.uint64)
    loop.touched = np.empty((threads, items + 1), np.int32)
    loop.marks = marks = borrow_marks(threads * items)
    loop.run_rows(history, 30, 1 << 17, threads)
    idle_marks.append(marks)
    return candidates, signals, start
