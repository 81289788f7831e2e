# Bayesian OrdRec's thresholds and latent scores. Users' and items' rows are as in bayes.pxi.
#
# Rows of log gaps are laid out as in ordrec.pxi: lane r belongs to level r.

DEF OUTWEIGHS = 1  # the ratings' precision ÷ the prior's, for the average gap
DEF WALK_SCALE = 2.0  # ÷ √gaps; a little below the 2.38 that suits a normal posterior

cdef struct Rated:  # one user's ratings, with room to round their count up to whole vectors
    float* scores
    uint8_t* levels
    Py_ssize_t count


cdef class _Latents(RowLoop):
    cdef const float[:, ::1] users, items, root
    cdef const float[:, :, ::1] noise
    cdef const float[::1] mean, shifts
    cdef float[:, ::1] log_gaps, thresholds
    cdef float[::1] step_sizes, latents, residuals
    cdef double[::1] likelihoods
    cdef float[:, ::1] task_scores
    cdef uint8_t[:, ::1] task_levels
    cdef Py_ssize_t factors, levels
    cdef uint64_t key
    cdef double adaptation
    cdef bint shifted

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        cdef float[MAX_GAP_WIDTH + 1] bounds
        cdef Rated rated = Rated(&self.task_scores[task, 0], &self.task_levels[task, 0], 0)
        cdef Py_ssize_t user, n
        cdef uint64_t stream
        for user in range(first, last):
            stream = start_stream(self.key, user)
            self.score(&rated, user, last)
            self.draw_gaps(rated, user, &stream)
            self.compute_bounds(bounds, &self.log_gaps[user, 0])
            for n in range(self.levels - 1):
                self.thresholds[user, n] = bounds[n + 1]
            self.draw_scores(rated, self.pairs.offsets[user], bounds, &stream)

    @cython.final
    cdef void score(self, Rated* rated, Py_ssize_t user, Py_ssize_t last) noexcept nogil:
        """Fill `rated` with the user's levels, and scores y = a_u + c_i + p_u·q_i + shift."""
        cdef float[MAX_WIDTH] vector
        cdef Py_ssize_t n, k, width = self.users.shape[1], first = self.pairs.offsets[user]
        cdef Py_ssize_t count = self.pairs.offsets[user + 1] - first
        cdef Py_ssize_t final = self.pairs.offsets[last] - 1 - first
        cdef const float* table = &self.items[0, 0]
        cdef const int32_t* items = self.pairs.items + first
        cdef const uint8_t* levels = self.pairs.levels + first
        cdef float* scores = rated.scores
        cdef uint8_t* own_levels = rated.levels
        cdef float bias = self.users[user, self.factors]
        copy_row(vector, &self.users[user, 0], width)
        vector[self.factors] = 1
        for n in range(0, count, QUAD):
            for k in range(QUAD):
                prefetch_row(table + items[min(n + k + AHEAD, final)] * width, width)
            dot_rows(scores + n, table, items + n, min(QUAD, count - n), width, vector, width)
        for n in range(count):
            scores[n] += bias
        for n in range(count):
            own_levels[n] = levels[n]
        if self.shifted:
            for n in range(count):
                scores[n] += self.shifts[first + n]
        rated.count = count

    @cython.final
    cdef void compute_bounds(self, float* bounds, const float* log_gaps) noexcept nogil:
        """The bounds of the levels, with the middle threshold at zero."""
        cdef float[MAX_GAP_WIDTH] gaps
        cdef Py_ssize_t level, middle = self.levels // 2
        for level in range(0, self.levels, LANES):
            v_store(gaps + level, v_gap(v_load(log_gaps + level)))
        bounds[0], bounds[middle], bounds[self.levels] = -INF_BOUND, 0, INF_BOUND
        for level in range(middle, self.levels - 1):
            bounds[level + 1] = bounds[level] + gaps[level]
        for level in range(middle - 1, 0, -1):
            bounds[level] = bounds[level + 1] - gaps[level]

    @cython.final
    cdef inline void bound_residuals(
        self, Intervals* intervals, Rated rated, Py_ssize_t first, const float* bounds
    ) noexcept nogil:
        """The intervals in which z − y lies, for as many ratings from `first` on as fit."""
        cdef Py_ssize_t n
        cdef const uint8_t* levels
        cdef vec scores
        intervals.count = min(INTERVALS, rated.count - first)
        for n in range(0, intervals.count, LANES):
            scores, levels = v_load(rated.scores + first + n), rated.levels + first + n
            v_store(intervals.low + n, v_sub(v_gather(bounds, self.levels, levels), scores))
            v_store(intervals.high + n, v_sub(v_gather(bounds + 1, self.levels, levels), scores))

    @cython.final
    cdef double likelihood(self, Rated rated, const float* log_gaps) noexcept nogil:
        """Σ log P(level | y), with the latent scores integrated out."""
        cdef float[MAX_GAP_WIDTH + 1] bounds
        cdef Intervals intervals
        cdef Py_ssize_t first
        cdef double total = 0
        self.compute_bounds(bounds, log_gaps)
        for first in range(0, rated.count, INTERVALS):
            self.bound_residuals(&intervals, rated, first, bounds)
            total += log_masses(&intervals)
        return total

    @cython.final
    cdef void draw_scores(
        self, Rated rated, Py_ssize_t offset, const float* bounds, uint64_t* stream
    ) noexcept nogil:
        """z = y + ε, with ε a standard normal that keeps z within the bounds of its level"""
        cdef float[INTERVALS] residuals
        cdef float* latents = &self.latents[0] + offset
        cdef Intervals intervals
        cdef Py_ssize_t first, n
        for first in range(0, rated.count, INTERVALS):
            self.bound_residuals(&intervals, rated, first, bounds)
            draw_within(residuals, &intervals, stream)
            for n in range(intervals.count):
                latents[first + n] = rated.scores[first + n] + residuals[n]
            if self.shifted:
                for n in range(intervals.count):
                    latents[first + n] -= self.shifts[offset + first + n]
                    self.residuals[offset + first + n] = residuals[n]

    @cython.final
    cdef void draw_gaps(self, Rated rated, Py_ssize_t user, uint64_t* stream) noexcept nogil:
        """Metropolis steps on the user's log gaps β, whose prior is N(m, LLᵀ)."""
        cdef float[MAX_GAP_WIDTH] proposal, shares
        cdef float* log_gaps = &self.log_gaps[user, 0]
        cdef double current = self.likelihood(rated, log_gaps), proposed, cost = 0
        cdef float step_size = self.step_sizes[user]
        cdef Py_ssize_t step, accepted = 0, steps = self.noise.shape[1]
        cdef bint walks = self.ratings_outweigh_prior(shares, rated)
        for step in range(steps):
            if walks:
                cost = self.walk(proposal, log_gaps, &self.noise[user, step, 0], shares)
            else:
                self.move_within_prior(proposal, log_gaps, &self.noise[user, step, 0], step_size)
            proposed = self.likelihood(rated, proposal)
            if accept(stream, cost + current - proposed):
                copy_row(log_gaps, proposal, self.log_gaps.shape[1])
                current, accepted = proposed, accepted + 1
        if self.adaptation and not walks:
            self.step_sizes[user] = min(
                1.0, step_size * exp(self.adaptation * (accepted - 0.3 * steps))
            )
        self.likelihoods[user] = current

    @cython.final
    cdef inline void move_within_prior(
        self, float* proposal, const float* log_gaps, const float* noise, float step_size
    ) noexcept nogil:
        """β' = m + √(1 − s²)·(β − m) + s·Lε

        That proposal keeps the prior, so only the likelihood decides. A user with few ratings
        adapts to s = 1, and draws afresh from the prior.
        """
        cdef Py_ssize_t c, k
        cdef vec move, mean, kept
        for c in range(0, self.levels, LANES):
            move, mean = v_fill(0.0), v_load(&self.mean[c])
            for k in range(self.levels - 2):
                move = v_fma(v_fill(noise[k]), v_load(&self.root[k, c]), move)
            kept = v_sub(v_load(log_gaps + c), mean)
            kept = v_mul(v_fill(sqrt(1 - step_size * step_size)), kept)
            v_store(proposal + c, v_fma(v_fill(step_size), move, v_add(mean, kept)))

    @cython.final
    cdef inline bint ratings_outweigh_prior(self, float* shares, Rated rated) noexcept nogil:
        """If so, `shares` gets the prior's share of each gap's precision, 1/(1 + n_r·L_rr²)."""
        cdef Py_ssize_t n, k, size = self.levels - 2
        cdef float total = 0
        if rated.count < OUTWEIGHS * size or not size:
            return False
        clear_row(shares, self.log_gaps.shape[1])
        for n in range(rated.count):
            shares[rated.levels[n]] += 1
        for k in range(size):
            shares[k + 1] *= self.root[k, k + 1] * self.root[k, k + 1]
            total += shares[k + 1]
            shares[k + 1] = 1 / (1 + shares[k + 1])
        return total >= OUTWEIGHS * size

    @cython.final
    cdef inline double walk(
        self, float* proposal, const float* log_gaps, const float* noise, const float* shares
    ) noexcept nogil:
        """A random walk, β' = β + Lη, with short steps for the levels that the user often gives.

        Within the prior, those levels would force short steps on all the others too. Here each
        gap follows the earlier ones by the prior's share w of what L implies, and adds √w of its
        own noise. Returns the loss in log prior, (|ξ + η|² − |ξ|²)/2 for β = m + Lξ.
        """
        cdef float[MAX_GAP_WIDTH] rest
        cdef Py_ssize_t c, k, size = self.levels - 2
        cdef float white, step, inverse, cost = 0, scale = WALK_SCALE / sqrt(size)
        cdef vec line
        for c in range(0, self.levels, LANES):
            v_store(proposal + c, v_load(log_gaps + c))
            v_store(rest + c, v_sub(v_load(log_gaps + c), v_load(&self.mean[c])))
        for k in range(size):
            inverse = 1 / self.root[k, k + 1]
            white = rest[k + 1] * inverse
            step = (shares[k + 1] - 1) * (proposal[k + 1] - log_gaps[k + 1]) * inverse
            step += scale * sqrt(shares[k + 1]) * noise[k]
            cost += step * (white + step / 2)
            for c in range(0, self.levels, LANES):
                line = v_load(&self.root[k, c])
                v_store(proposal + c, v_fma(v_fill(step), line, v_load(proposal + c)))
                v_store(rest + c, v_fma(v_fill(-white), line, v_load(rest + c)))
        return cost


def draw_latents(
    ratings, users, items, int factors, gaps, noise, uint64_t key, double adaptation, latents,
    int threads, shifts=None, residuals=None,
):
    """Update each user's log gaps, then draw each rating's latent score within its level.

    `gaps` is a models.bayes_conditionals.Gaps. Its root must be triangular.
    Returns each user's log-likelihood.
    With `shifts` of the scores, `latents` gets z − shift, and `residuals` gets z − y.
    """
    cdef _Latents loop = _Latents()
    likelihoods = np.empty(ratings.user_count)
    loop.users, loop.items, loop.factors, loop.latents = users, items, factors, latents
    loop.log_gaps, loop.thresholds = gaps.log_gaps, gaps.thresholds
    loop.step_sizes = gaps.step_sizes
    loop.shifted, loop.shifts, loop.residuals = shifts is not None, shifts, residuals
    loop.mean, loop.root, loop.levels = gaps.mean, gaps.root, gaps.thresholds.shape[1] + 1
    loop.noise, loop.key, loop.adaptation, loop.likelihoods = noise, key, adaptation, likelihoods
    loop.task_scores = scores = aligned_zeros(threads, ratings.counts.max(initial=1))
    loop.task_levels = np.zeros(scores.shape, np.uint8)
    loop.run_rows(ratings, 16, 1 << 20, threads)
    return likelihoods
