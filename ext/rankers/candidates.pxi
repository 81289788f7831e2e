# Each user's candidates, and the sums over the user's history that describe them.

cdef enum:  # what is known of an item while one user is worked on; from 0 up, its column
    UNTOUCHED = -1
    TOUCHED = -2
    BARRED = -3


cdef class CandidateLoop(RowLoop):
    """Its rows are users, and their entries the events of their histories."""

    cdef Pairs never, only
    cdef bint narrowed
    cdef const float[:, ::1] plain, views, own
    cdef const int32_t[:, ::1] neighbours
    cdef const uint16_t[:, :, ::1] links
    cdef const float[::1] mix, prior
    cdef const int32_t[::1] by_prior
    cdef const uint8_t[::1] allowed
    cdef int32_t[:, ::1] candidates, states, touched
    cdef float[:, :, ::1] signals, rows
    cdef float[:, ::1] totals
    cdef uint64_t[:, ::1] keys

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        cdef Py_ssize_t user, n, count, chosen
        cdef int32_t* states = &self.states[task, 0]
        cdef int64_t entry
        for user in range(first, last):
            for entry in range(self.never.offsets[user], self.never.offsets[user + 1]):
                states[self.never.items[entry]] = BARRED
            count = self.add_totals(task, user)
            chosen = self.choose(task, user, count)
            self.add_signals(task, user, chosen)
            for n in range(count):
                states[self.touched[task, n]] = UNTOUCHED
                self.totals[task, self.touched[task, n]] = 0
            for n in range(chosen):
                states[self.candidates[user, n]] = UNTOUCHED
            for entry in range(self.never.offsets[user], self.never.offsets[user + 1]):
                states[self.never.items[entry]] = UNTOUCHED

    cdef inline Py_ssize_t add_total(
        self, Py_ssize_t task, Py_ssize_t count, int32_t item, float amount
    ) noexcept nogil:
        cdef int32_t state = self.states[task, item]
        if state == BARRED:
            return count
        self.totals[task, item] += amount
        self.states[task, item], self.touched[task, count] = TOUCHED, item
        return count + (state == UNTOUCHED)

    cdef Py_ssize_t add_totals(self, Py_ssize_t task, Py_ssize_t user) noexcept nogil:
        """Sum each item's plain score, and count the items that have one."""
        cdef Py_ssize_t count = 0, n, link
        cdef int64_t event
        cdef int32_t item
        cdef float strength
        for event in range(self.pairs.offsets[user], self.pairs.offsets[user + 1]):
            item = self.pairs.items[event]
            count = self.add_total(task, count, item, self.plain[event, 1])
            for n in range(self.neighbours.shape[1] if self.plain[event, 0] else 0):
                if self.neighbours[item, n] < 0:
                    break
                strength = 0
                for link in range(LINKS):
                    strength += self.mix[link] * from_bfloat(self.links[item, n, link])
                strength *= self.plain[event, 0]
                count = self.add_total(task, count, self.neighbours[item, n], strength)
        return count

    cdef Py_ssize_t choose(self, Py_ssize_t task, Py_ssize_t user, Py_ssize_t count) noexcept nogil:
        """Take the allowed items with the highest total and prior, and count them."""
        cdef Heap heap = Heap(&self.keys[task, 0], 0, self.candidates.shape[1])
        cdef Py_ssize_t n, others = 0
        cdef int32_t item
        if self.narrowed:
            for n in range(self.only.offsets[user], self.only.offsets[user + 1]):
                item = self.only.items[n]
                if self.allowed[item] and self.states[task, item] != BARRED:
                    offer(&heap, self.totals[task, item] + self.prior[item], item)
            return drain(&heap, &self.candidates[user, 0])
        for n in range(count):
            item = self.touched[task, n]
            if self.allowed[item]:
                offer(&heap, self.totals[task, item] + self.prior[item], item)
        for n in range(self.by_prior.shape[0]):
            item = self.by_prior[n]
            if self.allowed[item] and self.states[task, item] == UNTOUCHED:
                offer(&heap, self.prior[item], item)
                others += 1
                if others == heap.room:
                    break
        return drain(&heap, &self.candidates[user, 0])

    cdef void add_signals(self, Py_ssize_t task, Py_ssize_t user, Py_ssize_t chosen) noexcept nogil:
        cdef Py_ssize_t views = self.views.shape[1], width = self.rows.shape[2], n, view, link
        cdef int64_t event
        cdef int32_t item, column
        cdef float links[LINKS]
        cdef float* row
        for column in range(chosen):
            item = self.candidates[user, column]
            self.states[task, item] = column
            row = &self.rows[task, column, 0]
            row[0] = self.totals[task, item] + self.prior[item]
            for n in range(1, width):
                row[n] = 0
        for event in range(self.pairs.offsets[user], self.pairs.offsets[user + 1]):
            item = self.pairs.items[event]
            column = self.states[task, item]
            for n in range(self.own.shape[1] if column >= 0 else 0):
                self.rows[task, column, 1 + LINKS * views + n] += self.own[event, n]
            for n in range(self.neighbours.shape[1] if self.plain[event, 0] else 0):
                if self.neighbours[item, n] < 0:
                    break
                column = self.states[task, self.neighbours[item, n]]
                if column < 0:
                    continue
                for link in range(LINKS):
                    links[link] = from_bfloat(self.links[item, n, link])
                row = &self.rows[task, column, 1]
                for view in range(views):
                    for link in range(LINKS):
                        row[LINKS * view + link] += self.views[event, view] * links[link]
        for n in range(width):
            for column in range(chosen):
                self.signals[user, n, column] = self.rows[task, column, n]


def find_candidates(
    history, plain, views, own, neighbours, links, mix, prior, by_prior, exclusions,
    Py_ssize_t count, int threads,
):
    """[user, count] of items, padded with −1, and [user, signal, count].

    `plain` is [event, 2]: the event's weight for its neighbours, and for its own item. The signals
    are the plain score, each view with each link, and the sums of `own` over the item's own events.
    """
    cdef CandidateLoop loop = CandidateLoop()
    users, items, width = history.user_count, len(prior), 1 + LINKS * views.shape[1] + own.shape[1]
    threads = max(1, min(threads, users))
    loop.plain, loop.views, loop.own = plain, views, own
    loop.neighbours, loop.links, loop.mix = neighbours, links, mix
    loop.prior, loop.by_prior, loop.allowed = prior, by_prior, exclusions.allowed.view(np.uint8)
    loop.never, loop.narrowed = pairs_of(exclusions.never), exclusions.only is not None
    if loop.narrowed:
        loop.only = pairs_of(exclusions.only)
    loop.candidates = candidates = np.full((users, count), -1, np.int32)
    loop.signals = signals = np.zeros((users, width, count), np.float32)
    loop.rows = np.empty((threads, count, width), np.float32)
    loop.states = np.full((threads, items), UNTOUCHED, np.int32)
    loop.touched = np.empty((threads, items + 1), np.int32)
    loop.totals = np.zeros((threads, items), np.float32)
    loop.keys = np.empty((threads, count), np.uint64)
    loop.run_rows(history, 30, 1 << 17, threads)
    return candidates, signals


cdef class ProductLoop(Loop):
    cdef const int32_t[:, ::1] candidates
    cdef const float[:, ::1] table
    cdef const float[:, :, ::1] vectors
    cdef float[:, :, ::1] products

    cdef void run_range(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        cdef Py_ssize_t user, column, view, lane
        cdef const float* row
        cdef const float* vector
        cdef vec total
        for user in range(first, last):
            for column in range(self.candidates.shape[1]):
                if self.candidates[user, column] < 0:
                    break
                row = &self.table[self.candidates[user, column], 0]
                for view in range(self.vectors.shape[1]):
                    total, vector = v_fill(0), &self.vectors[user, view, 0]
                    for lane in range(0, self.table.shape[1], LANES):
                        total = v_fma(v_load(row + lane), v_load(vector + lane), total)
                    self.products[user, view, column] = v_sum(total)


def candidate_products(candidates, table, vectors, int threads):
    """[user, view, candidate] of vectors[user, view]·table[candidate]. Both are `aligned_zeros`."""
    cdef ProductLoop loop = ProductLoop()
    assert table.shape[1] == vectors.shape[2] and table.shape[1] % LANES == 0
    loop.candidates, loop.table, loop.vectors = candidates, table, vectors
    loop.products = products = np.zeros((*vectors.shape[:2], candidates.shape[1]), np.float32)
    if table.shape[1]:  # or its rows have no address
        loop.run_loop(len(candidates), 256, threads)
    return products


cdef class SumLoop(RowLoop):
    cdef const float[:, ::1] weights, table
    cdef float[:, :, ::1] sums

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        cdef Py_ssize_t user, view, lane
        cdef int64_t event
        cdef const float* row
        cdef float* total
        cdef vec weight
        for user in range(first, last):
            for event in range(self.pairs.offsets[user], self.pairs.offsets[user + 1]):
                row = &self.table[self.pairs.items[event], 0]
                for view in range(self.weights.shape[1]):
                    weight, total = v_fill(self.weights[event, view]), &self.sums[user, view, 0]
                    for lane in range(0, self.table.shape[1], LANES):
                        v_store(
                            total + lane,
                            v_add(v_load(total + lane), v_mul(weight, v_load(row + lane))),
                        )


def history_sums(history, weights, table, int threads):
    """[user, view, column]: the rows of each user's items, summed by `weights` [event, view]."""
    cdef SumLoop loop = SumLoop()
    assert table.shape[1] % LANES == 0 and len(weights) == len(history)
    sums = aligned_zeros(history.user_count, weights.shape[1], table.shape[1])
    if sums.size:
        loop.weights, loop.table, loop.sums = weights, table, sums
        loop.run_rows(history, 1, 1 << 18, threads)
    return sums
