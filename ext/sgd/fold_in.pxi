# Training's steps on the users' side alone, for users whom a trained model takes in.
#
# A user's x moves as if no other user shared it. Their z = |R(u)|^(-1/2)·Σ x_j is then, after a
# pass, just what the pass's steps left of it, so x is only read, and only once.

cdef class _FoldIn(RowLoop):
    cdef FactorEpoch epoch
    cdef const float[:, :, ::1] item_rows
    cdef const float[:, ::1] implicit, rates
    cdef const uint8_t[::1] levels  # with room to read a whole vector from the last
    cdef float[:, ::1] users, vectors, user_terms
    cdef float[:, ::1] scratch  # per task: z, the scores, then the user's state
    cdef Py_ssize_t per_step, passes

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        cdef Py_ssize_t user
        for user in range(first, last):
            if self.pairs.offsets[user] < self.pairs.offsets[user + 1]:
                self.learn(user, &self.scratch[task, 0])

    @cython.final
    cdef void learn(self, Py_ssize_t user, float* z) noexcept nogil:
        cdef Py_ssize_t first = self.pairs.offsets[user], end = self.pairs.offsets[user + 1]
        cdef Py_ssize_t _, at, c, width = self.users.shape[1]
        cdef float* p = &self.users[user, 0]
        cdef float* v = &self.vectors[user, 0]
        cdef Minibatch mini
        clear_row(z, self.scratch.shape[1])
        mini.scores = z + width
        mini.state = mini.scores + (self.epoch.rows + 4) * LANES
        memcpy(mini.state, &self.user_terms[user, 0], 4 * self.user_terms.shape[1])
        sum_rows(v, &self.implicit[0, 0], self.pairs.items + first, end - first, 0, width)
        for c in range(0, width, LANES):
            v_store(z + c, v_mul(v_load(v + c), v_fill(1 / sqrt(end - first))))
            v_store(v + c, v_add(v_load(p + c), v_load(z + c)))
        for _ in range(self.passes):
            self.epoch.begin_user(mini.state)
            at = first
            while at < end:
                mini.count = min(self.per_step, end - at)
                mini.items, mini.levels = self.pairs.items + at, &self.levels[at]
                self.step(&mini, p, z, v)
                at += mini.count
            self.epoch.end_user(mini.state)
        memcpy(&self.user_terms[user, 0], mini.state, 4 * self.user_terms.shape[1])

    @cython.final
    cdef inline void step(self, Minibatch* mini, float* p, float* z, float* v) noexcept nogil:
        """θ += η·(Σ g·q − count·λ·θ) for p and z, and then v = p + z."""
        cdef Py_ssize_t c, n, row, rows = self.epoch.rows, width = self.users.shape[1]
        cdef const float* table = &self.item_rows[0, 0, 0]
        cdef vec gradient
        for row in range(rows):
            dot_rows(
                mini.scores + row * LANES, table + row * width, mini.items, mini.count,
                rows * width, v, width,
            )
        self.epoch.compute_gradients(mini)
        for c in range(0, width, LANES):
            gradient = v_fill(0.0)
            for row in range(rows):
                for n in range(mini.count):
                    gradient = v_fma(
                        v_fill(mini.scores[row * LANES + n]),
                        v_load(table + (mini.items[n] * rows + row) * width + c),
                        gradient,
                    )
            update_lanes(p + c, gradient, mini.count, &self.rates[USER_RATE, c], width)
            update_lanes(z + c, gradient, mini.count, &self.rates[IMPLICIT_RATE, c], width)
            v_store(v + c, v_add(v_load(p + c), v_load(z + c)))


def fold_in(FactorEpoch epoch, ratings, factors, rates, int per_step, int passes, int threads):
    """Update the users' arrays of `factors` in place. The items' are only read."""
    cdef _FoldIn loop = _FoldIn()
    loop.epoch, loop.rates, loop.per_step, loop.passes = epoch, rates, per_step, passes
    loop.item_rows, loop.implicit = factors.items, factors.implicit
    loop.users, loop.vectors, loop.user_terms = factors.users, factors.vectors, factors.user_terms
    loop.levels = ratings.levels.tobytes() + bytes(LANES)
    epoch.rows, epoch.item_terms = loop.item_rows.shape[1], factors.item_terms
    cdef Py_ssize_t width = loop.users.shape[1]
    state = round_up(loop.user_terms.shape[1], LANES) + epoch.extra_state
    loop.scratch = aligned_zeros(threads, width + (epoch.rows + 4) * LANES + state)
    loop.run_rows(ratings, 8, 1 + (1 << 28) // (width * epoch.rows * max(passes, 1)), threads)
