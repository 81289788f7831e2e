# Bayesian OrdRec's thresholds and latent scores. Users' and items' rows are as in bayes.pxi.
#
# Rows of log gaps are laid out as in ordrec.pxi: lane r belongs to level r.

from libc.string cimport memcpy

DEF OUTWEIGHS = 1  # the ratings' precision ÷ the prior's, for the average gap
DEF WALK_SCALE = 2.0  # ÷ √gaps; a little below the 2.38 that suits a normal posterior

# Users are taken a block at a time, with their ratings end to end. One by one, those with few
# ratings would leave most lanes empty, and every step would wait for the one before.
DEF BLOCK_USERS = 16
DEF BLOCK_RATINGS = 512  # unless one user has more

cdef struct Rater:
    Py_ssize_t user, first, count, accepted  # `first` is the place of their ratings in the block
    uint64_t stream
    double likelihood, proposed, cost
    bint walks
    float[MAX_GAP_WIDTH] proposal, shares
    float[MAX_GAP_WIDTH + 1] bounds

cdef struct Raters:
    Py_ssize_t count, ratings, offset  # `offset` is the place of their ratings among all
    Rater[BLOCK_USERS] each
    # By rating, with room for one more vector
    uint8_t* levels
    float* scores
    float* low  # z − y lies between `low` and `high`
    float* high
    float* values


cdef inline void take_intervals(Intervals* these, Raters* block, Py_ssize_t first) noexcept nogil:
    these.count = min(INTERVALS, block.ratings - first)
    copy_row(these.low, block.low + first, these.count)
    copy_row(these.high, block.high + first, these.count)


cdef class _Latents(RowLoop):
    cdef const float[:, ::1] users, items, root
    cdef const float[:, :, ::1] noise
    cdef const float[::1] mean, shifts
    cdef float[:, ::1] log_gaps, thresholds
    cdef float[::1] step_sizes, latents, residuals
    cdef double[::1] likelihoods
    cdef float[:, :, ::1] task_floats
    cdef uint8_t[:, ::1] task_levels
    cdef Py_ssize_t factors, levels
    cdef uint64_t key
    cdef double adaptation
    cdef bint shifted

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        cdef const int64_t* offsets = self.pairs.offsets
        cdef Raters block
        cdef Rater* rater
        block.levels, block.scores = &self.task_levels[task, 0], &self.task_floats[task, 0, 0]
        block.low, block.high = &self.task_floats[task, 1, 0], &self.task_floats[task, 2, 0]
        block.values = &self.task_floats[task, 3, 0]
        while first < last:
            block.count, block.ratings, block.offset = 0, 0, offsets[first]
            while first < last and block.count < BLOCK_USERS:
                if block.count and offsets[first + 1] - block.offset > BLOCK_RATINGS:
                    break
                rater = &block.each[block.count]
                rater.user, rater.stream = first, start_stream(self.key, first)
                rater.first, rater.count = block.ratings, offsets[first + 1] - offsets[first]
                self.score(&block, rater, offsets[last] - 1 - offsets[first])
                block.count, block.ratings = block.count + 1, block.ratings + rater.count
                first += 1
            self.draw_gaps(&block)
            self.draw_scores(&block)

    @cython.final
    cdef inline void score(self, Raters* block, Rater* rater, Py_ssize_t final) noexcept nogil:
        """y = a_u + c_i + p_u·q_i + shift. The user's items may be read ahead up to `final`."""
        cdef float[MAX_WIDTH] vector
        cdef Py_ssize_t n, k, width = self.users.shape[1], count = rater.count
        cdef Py_ssize_t first = block.offset + rater.first
        cdef const float* table = &self.items[0, 0]
        cdef const int32_t* items = self.pairs.items + first
        cdef float* scores = block.scores + rater.first
        cdef float bias = self.users[rater.user, self.factors]
        copy_row(vector, &self.users[rater.user, 0], width)
        vector[self.factors] = 1
        for n in range(0, count, QUAD):
            for k in range(QUAD):
                prefetch_row(table + items[min(n + k + AHEAD, final)] * width, width)
            dot_rows(scores + n, table, items + n, min(QUAD, count - n), width, vector, width)
        for n in range(0, count, LANES):
            v_store(scores + n, v_add(v_load(scores + n), v_fill(bias)))
        if self.shifted:
            for n in range(count):
                scores[n] += self.shifts[first + n]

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
    cdef void bound_residuals(self, Raters* block, bint proposed) noexcept nogil:
        """Under the users' log gaps, or their proposals. Each overwrites the last one's overrun."""
        cdef Py_ssize_t k, n
        cdef Rater* rater
        cdef vec scores
        for k in range(block.count):
            rater = &block.each[k]
            if proposed:
                self.compute_bounds(rater.bounds, rater.proposal)
            else:
                self.compute_bounds(rater.bounds, &self.log_gaps[rater.user, 0])
        for k in range(block.count):
            rater = &block.each[k]
            for n in range(rater.first, rater.first + rater.count, LANES):
                scores = v_load(block.scores + n)
                v_store(
                    block.low + n,
                    v_sub(v_gather(rater.bounds, self.levels, block.levels + n), scores),
                )
                v_store(
                    block.high + n,
                    v_sub(v_gather(rater.bounds + 1, self.levels, block.levels + n), scores),
                )

    @cython.final
    cdef void find_likelihoods(self, Raters* block, bint proposed) noexcept nogil:
        """Set each user's `proposed` to Σ log P(level | y), with the latent scores summed out."""
        cdef Intervals intervals
        cdef Py_ssize_t k, n, end
        cdef double total
        self.bound_residuals(block, proposed)
        for n in range(0, block.ratings, INTERVALS):
            take_intervals(&intervals, block, n)
            log_masses(block.values + n, &intervals)
        for k in range(block.count):
            total, end = 0, block.each[k].first + block.each[k].count
            for n in range(block.each[k].first, end, LANES):
                total += v_sum(v_mul(v_load(block.values + n), v_mask(min(LANES, end - n))))
            block.each[k].proposed = total

    @cython.final
    cdef void draw_scores(self, Raters* block) noexcept nogil:
        """z = y + ε, with ε a standard normal that keeps z within the bounds of its level"""
        cdef float* latents = &self.latents[0] + block.offset
        cdef Intervals intervals
        cdef Rater* rater
        cdef Py_ssize_t k, n, end
        self.bound_residuals(block, False)
        for k in range(block.count):
            rater = &block.each[k]
            memcpy(&self.thresholds[rater.user, 0], rater.bounds + 1, 4 * (self.levels - 1))
            end = rater.first + rater.count
            for n in range(rater.first, end, INTERVALS):
                draw_24_bits(block.values + n, min(INTERVALS, end - n), &rater.stream)
        for n in range(0, block.ratings, INTERVALS):
            take_intervals(&intervals, block, n)
            draw_within(block.values + n, &intervals, ~self.key, block.offset + n)
        for n in range(block.ratings):
            latents[n] = block.scores[n] + block.values[n]
        if self.shifted:
            for n in range(block.ratings):
                latents[n] -= self.shifts[block.offset + n]
                self.residuals[block.offset + n] = block.values[n]
        clear_row(block.values + block.ratings, LANES)  # or a NaN there could reach a later sum

    @cython.final
    cdef void draw_gaps(self, Raters* block) noexcept nogil:
        """Metropolis steps on each user's log gaps β, whose prior is N(m, LLᵀ)."""
        cdef Py_ssize_t k, user, step
        cdef Py_ssize_t steps = self.noise.shape[1] if self.levels > 2 else 0  # two have no gap
        cdef Rater* rater
        cdef const float* noise
        cdef float* log_gaps
        if block.ratings:
            memcpy(block.levels, self.pairs.levels + block.offset, block.ratings)
        self.find_likelihoods(block, False)
        for k in range(block.count):
            rater = &block.each[k]
            rater.likelihood, rater.cost, rater.accepted = rater.proposed, 0, 0
            rater.walks = self.ratings_outweigh_prior(
                rater.shares, block.levels + rater.first, rater.count
            )
        for step in range(steps):
            for k in range(block.count):
                rater, user = &block.each[k], block.each[k].user
                log_gaps, noise = &self.log_gaps[user, 0], &self.noise[user, step, 0]
                if rater.walks:
                    rater.cost = self.walk(rater.proposal, log_gaps, noise, rater.shares)
                else:
                    self.move_within_prior(rater.proposal, log_gaps, noise, self.step_sizes[user])
            self.find_likelihoods(block, True)
            for k in range(block.count):
                rater = &block.each[k]
                if accept(&rater.stream, rater.cost + rater.likelihood - rater.proposed):
                    copy_row(&self.log_gaps[rater.user, 0], rater.proposal, self.log_gaps.shape[1])
                    rater.likelihood, rater.accepted = rater.proposed, rater.accepted + 1
        for k in range(block.count):
            rater, user = &block.each[k], block.each[k].user
            self.likelihoods[user] = rater.likelihood
            if self.adaptation and not rater.walks:
                self.step_sizes[user] = min(
                    1.0,
                    self.step_sizes[user] * exp(self.adaptation * (rater.accepted - 0.3 * steps)),
                )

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
    cdef inline bint ratings_outweigh_prior(
        self, float* shares, const uint8_t* levels, Py_ssize_t count
    ) noexcept nogil:
        """If so, `shares` gets the prior's share of each gap's precision, 1/(1 + n_r·L_rr²)."""
        cdef Py_ssize_t n, k, size = self.levels - 2
        cdef float total = 0
        if count < OUTWEIGHS * size or not size:
            return False
        clear_row(shares, self.log_gaps.shape[1])
        for n in range(count):
            shares[levels[n]] += 1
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
    room = ratings.counts.max(initial=BLOCK_RATINGS) + LANES
    loop.task_floats = aligned_zeros(threads, 4, room)
    loop.task_levels = np.zeros((threads, room), np.uint8)
    loop.run_rows(ratings, 16, 1 << 20, threads)
    return likelihoods
