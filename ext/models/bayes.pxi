# Bayesian OrdRec's conditionals. ordrec_cli.models.bayes has the model.
#
# A user's or an item's row holds f factors, then its bias, then at least one lane of zeros.
# Rows of log gaps are laid out as in ordrec.pxi: lane r belongs to level r.

DEF GRAM_ROWS = 32  # ratings that are added to a precision matrix at a time


cdef class _Latents(RowLoop):
    cdef const float[:, ::1] users, items, root
    cdef const float[:, :, ::1] noise
    cdef const float[::1] mean, shifts
    cdef float[:, ::1] log_gaps, thresholds
    cdef float[::1] step_sizes, latents, residuals
    cdef double[::1] likelihoods
    cdef Py_ssize_t factors, levels
    cdef uint64_t key
    cdef double adaptation
    cdef bint shifted

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        cdef double[MAX_LEVELS + 1] bounds
        cdef const uint8_t* levels = self.pairs.levels
        cdef float* latents = &self.latents[0]
        cdef Py_ssize_t user, n
        cdef uint64_t stream
        cdef double residual
        for user in range(first, last):
            stream = start_stream(self.key, user)
            self.score(user, last)
            self.draw_gaps(user, &stream)
            self.compute_bounds(bounds, &self.log_gaps[user, 0])
            for n in range(self.levels - 1):
                self.thresholds[user, n] = bounds[n + 1]
            for n in range(self.pairs.offsets[user], self.pairs.offsets[user + 1]):
                residual = truncated_normal(
                    &stream, bounds[levels[n]] - latents[n], bounds[levels[n] + 1] - latents[n]
                )
                latents[n] += residual
                if self.shifted:
                    latents[n] -= self.shifts[n]
                    self.residuals[n] = residual

    @cython.final
    cdef void score(self, Py_ssize_t user, Py_ssize_t last) noexcept nogil:
        """Put y = a_u + c_i + p_u·q_i + shift in place of each of the user's latent scores."""
        cdef float[MAX_WIDTH] vector
        cdef Py_ssize_t n, width = self.users.shape[1], final = self.pairs.offsets[last] - 1
        cdef const float* table = &self.items[0, 0]
        cdef const int32_t* items = self.pairs.items
        cdef float* latents = &self.latents[0]
        cdef float bias = self.users[user, self.factors]
        copy_row(vector, &self.users[user, 0], width)
        vector[self.factors] = 1
        for n in range(self.pairs.offsets[user], self.pairs.offsets[user + 1]):
            prefetch(table + items[min(n + AHEAD, final)] * width)
            latents[n] = bias + dot_row(vector, table + items[n] * width, width)
        if self.shifted:
            for n in range(self.pairs.offsets[user], self.pairs.offsets[user + 1]):
                latents[n] += self.shifts[n]

    @cython.final
    cdef void compute_bounds(self, double* bounds, const float* log_gaps) noexcept nogil:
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
    cdef double likelihood(self, Py_ssize_t user, const float* log_gaps) noexcept nogil:
        """Σ log P(level | y), with the latent scores integrated out."""
        cdef double[MAX_LEVELS + 1] bounds
        cdef Likelihood total = Likelihood(0, 1)
        cdef const uint8_t* levels = self.pairs.levels
        cdef const float* scores = &self.latents[0]
        cdef Py_ssize_t n
        self.compute_bounds(bounds, log_gaps)
        for n in range(self.pairs.offsets[user], self.pairs.offsets[user + 1]):
            add_interval(&total, bounds[levels[n]] - scores[n], bounds[levels[n] + 1] - scores[n])
        return total.logarithm + log(total.product)

    @cython.final
    cdef void draw_gaps(self, Py_ssize_t user, uint64_t* stream) noexcept nogil:
        """Metropolis steps to β' = m + √(1 − s²)·(β − m) + s·Lε, where the prior is N(m, LLᵀ).

        That proposal keeps the prior, so only the likelihood decides. A user with few ratings
        adapts to s = 1, and draws afresh from the prior.
        """
        cdef float[MAX_GAP_WIDTH] proposal
        cdef float* log_gaps = &self.log_gaps[user, 0]
        cdef double current = self.likelihood(user, log_gaps), proposed
        cdef float step_size = self.step_sizes[user]
        cdef Py_ssize_t step, c, k, accepted = 0, steps = self.noise.shape[1]
        cdef vec move, mean, kept
        for step in range(steps):
            for c in range(0, self.levels, LANES):
                move, mean = v_fill(0.0), v_load(&self.mean[c])
                for k in range(self.levels - 2):
                    move = v_fma(v_fill(self.noise[user, step, k]), v_load(&self.root[k, c]), move)
                kept = v_sub(v_load(log_gaps + c), mean)
                kept = v_mul(v_fill(sqrt(1 - step_size * step_size)), kept)
                v_store(proposal + c, v_fma(v_fill(step_size), move, v_add(mean, kept)))
            proposed = self.likelihood(user, proposal)
            if accept(stream, current - proposed):
                copy_row(log_gaps, proposal, self.log_gaps.shape[1])
                current, accepted = proposed, accepted + 1
        if self.adaptation:
            self.step_sizes[user] = min(
                1.0, step_size * exp(self.adaptation * (accepted - 0.3 * steps))
            )
        self.likelihoods[user] = current


def draw_latents(
    ratings, users, items, int factors, gaps, noise, uint64_t key, double adaptation, latents,
    int threads, shifts=None, residuals=None,
):
    """Update each user's log gaps, then draw each rating's latent score within its level.

    `gaps` is a models.bayes_conditionals.Gaps. Returns each user's log-likelihood.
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
    loop.run_rows(ratings, 8, 1 << 19, threads)
    return likelihoods


cdef class _Rows(RowLoop):
    cdef const float[:, ::1] others, means, noise
    cdef const float[::1] precisions, latents
    cdef const uint32_t[::1] indices
    cdef float[:, ::1] out
    cdef float[:, :, ::1] scratch  # per task: the matrix, then GRAM_ROWS regressors
    cdef Py_ssize_t size  # the factors and the bias

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        cdef Py_ssize_t row, j, n, size = self.size, width = self.out.shape[1]
        cdef float* matrix = &self.scratch[task, 0, 0]
        for row in range(first, last):
            clear_row(matrix, round_up(size, QUAD) * width)
            for j in range(size):
                matrix[j * width + j] = self.precisions[j]
                matrix[j * width + size] = self.precisions[j] * self.means[row, j]
            for n in range(self.pairs.offsets[row], self.pairs.offsets[row + 1], GRAM_ROWS):
                self.add_ratings(
                    matrix, n, min(<int64_t>GRAM_ROWS, self.pairs.offsets[row + 1] - n),
                    self.pairs.offsets[last] - 1,
                )
            self.draw(matrix, row)

    @cython.final
    cdef void add_ratings(
        self, float* matrix, Py_ssize_t first, Py_ssize_t count, Py_ssize_t final
    ) noexcept nogil:
        """matrix += Σ w·(w, z − the other's bias)ᵀ, with w = (the other's factors, 1)"""
        cdef Py_ssize_t n, j, k, c, later, size = self.size, width = self.out.shape[1]
        cdef const float* others = &self.others[0, 0]
        cdef float* regressors = matrix + round_up(size, QUAD) * width
        cdef float* row
        cdef vec[QUAD] totals
        for n in range(count):
            row, later = regressors + n * width, min(first + n + GRAM_ROWS, final)
            prefetch(others + self.pairs.items[later] * width)
            prefetch(&self.latents[self.indices[later]])
            for c in range(0, width, LANES):
                v_store(row + c, v_load(others + self.pairs.items[first + n] * width + c))
            row[size] = self.latents[self.indices[first + n]] - row[size - 1]
            row[size - 1] = 1
        for j in range(0, size, QUAD):
            for c in range(j - j % LANES, width, LANES):
                for k in range(QUAD):
                    totals[k] = v_fill(0.0)
                for n in range(count):
                    row = regressors + n * width
                    for k in range(QUAD):
                        totals[k] = v_fma(v_fill(row[j + k]), v_load(row + c), totals[k])
                for k in range(QUAD):
                    row = matrix + (j + k) * width + c
                    v_store(row, v_add(v_load(row), totals[k]))

    @cython.final
    cdef void draw(self, float* matrix, Py_ssize_t row) noexcept nogil:
        """With the matrix (P, b) and P = UᵀU, the draw is U⁻¹(U⁻ᵀb + ε)."""
        cdef Py_ssize_t i, j, c, size = self.size, width = self.out.shape[1]
        cdef float* upper
        cdef float* out = &self.out[row, 0]
        cdef float total
        cdef vec scale, part
        for j in range(size):
            upper = matrix + j * width
            # A pivot is never below the prior's precision, except by rounding.
            total = 1 / sqrt(max(upper[j], self.precisions[j]))
            scale, out[j] = v_fill(-total * total), total
            for c in range(j - j % LANES, width, LANES):
                part = v_mul(scale, v_load(upper + c))
                for i in range(j + 1, min(size, c + LANES)):
                    v_store(
                        matrix + i * width + c,
                        v_fma(v_fill(upper[i]), part, v_load(matrix + i * width + c)),
                    )
        for j in range(size - 1, -1, -1):  # row j of U is `upper` times out[j]
            upper = matrix + j * width
            total = upper[size]
            for i in range(size - 1, j, -1):
                total -= upper[i] * out[i]
            out[j] *= out[j] * total + self.noise[row, j]


def draw_rows(pairs, indices, latents, others, means, precisions, noise, out, int threads):
    """Draw each row of `out` from its Gaussian conditional, given standard normal `noise`.

    Pair n of `pairs` joins a row of `out` to one of `others`, and has latents[indices[n]].
    """
    cdef _Rows loop = _Rows()
    loop.indices, loop.latents, loop.others, loop.out = indices, latents, others, out
    loop.means, loop.precisions, loop.noise, loop.size = means, precisions, noise, noise.shape[1]
    loop.scratch = aligned_zeros(threads, loop.size + GRAM_ROWS + 2 * QUAD, out.shape[1])
    loop.run_rows(pairs, 30, (1 << 28) // out.shape[1] ** 2, threads)


cdef class _CumulativeProbabilities(Loop):
    cdef const float[:, ::1] user_rows, item_rows, thresholds
    cdef const int32_t[::1] users, items
    cdef const float[::1] shifts, scales
    cdef double[:, ::1] totals
    cdef bint shifted
    cdef Py_ssize_t factors

    cdef void run_range(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        cdef Py_ssize_t n, k, factors = self.factors, count = self.thresholds.shape[1]
        cdef const float* user
        cdef const float* item
        cdef const float* thresholds
        cdef double* totals
        cdef float score, scale = 1
        for n in range(first, last):
            user, item = &self.user_rows[self.users[n], 0], &self.item_rows[self.items[n], 0]
            thresholds, totals = &self.thresholds[self.users[n], 0], &self.totals[n, 0]
            score = user[factors] + item[factors]
            for k in range(factors):
                score += user[k] * item[k]
            if self.shifted:
                score, scale = score + self.shifts[n], self.scales[n]
            for k in range(count):
                totals[k] += normal_cdf(scale * (thresholds[k] - score))


def add_cumulative_probabilities(
    totals, user_rows, item_rows, thresholds, int factors, users, items, int threads,
    shifts=None, scales=None,
):
    """totals[n, r] += Φ(scales[n]·(t_r − y − shifts[n])), for one sample of the parameters"""
    cdef _CumulativeProbabilities loop = _CumulativeProbabilities()
    loop.user_rows, loop.item_rows, loop.thresholds = user_rows, item_rows, thresholds
    loop.totals, loop.users, loop.items, loop.factors = totals, users, items, factors
    loop.shifted, loop.shifts, loop.scales = shifts is not None, shifts, scales
    loop.run_loop(len(users), 1 << 16, threads)
