# OrdRec. A user's terms are offsets from the global values: of the first threshold, then of β.
#
# Levels count from 0 here. Level r lies between bounds r and r + 1, and lane r of a row of gaps is
# its width. The lowest and highest levels have no gap, so their lanes hold zero.

from libc.math cimport exp

cdef enum:
    MAX_LEVELS = 101

cdef enum:  # rows of a user's state, after which come a spare bound and the ratings tallied
    TERMS, TALLY, PUSHES, GAPS, BOUNDS, STATE_ROWS

cdef float FAR = 1e30  # the bounds below the lowest level and above the highest
cdef float MIN_LOG_GAP = -12, MAX_LOG_GAP = 4


cdef inline vec v_gap(vec log_gap) noexcept nogil:
    return v_exp(v_min(v_max(log_gap, v_fill(MIN_LOG_GAP)), v_fill(MAX_LOG_GAP)))


cdef inline vec v_push(vec gap) noexcept nogil:
    """1/expm1(Δ), by a series where the subtraction would lose digits."""
    cdef vec small = v_less(gap, v_fill(0.1)), direct = v_sub(v_exp(gap), v_fill(1.0))
    cdef vec series = v_fma(gap, v_fma(gap, v_fill(1.0 / 24), v_fill(1.0 / 6)), v_fill(0.5))
    series = v_fma(v_mul(gap, gap), series, gap)
    return v_div(v_fill(1.0), v_fma(small, series, v_mul(v_sub(v_fill(1.0), small), direct)))


cdef class OrdinalEpoch(FactorEpoch):
    """What the threshold schemes share. For a rating at level r, with Δ_m the gap of level m:

    ∂logP/∂y = F_upper + F_lower − 1
    ∂logP/∂Δ_m = −∂logP/∂y for m < r,  1 − F_upper + 1/expm1(Δ_m) for m = r,  and 0 for m > r
    """

    cdef float first_threshold
    cdef const float[::1] log_gaps
    cdef const float[:, ::1] own, lower  # [level, lane]: 1 for its own gap; for the gaps below it
    cdef Rate first_rate, gap_rate
    cdef Py_ssize_t level_count, span  # the floats in a row of gaps

    def __init__(self, float first_threshold, log_gaps, Rate first_rate, Rate gap_rate):
        self.first_threshold, self.first_rate, self.gap_rate = first_threshold, first_rate, gap_rate
        self.log_gaps = padded(np.concatenate([[0], log_gaps, [0]]))
        self.level_count, self.span = len(log_gaps) + 2, self.log_gaps.shape[0]
        own = np.diag([0] + [1] * len(log_gaps) + [0])
        self.own, self.lower = padded(own), padded(np.cumsum(own, axis=0) - own)

    @cython.final
    cdef inline vec has_gap(self, Py_ssize_t c) noexcept nogil:
        return v_load(&self.lower[self.level_count - 1, c])

    @cython.final
    cdef inline vec score_gradient(self, Step* step, vec lower, vec upper) noexcept nogil:
        """Given each rating's bounds less the user's first offset, step that offset and replace
        the scores by their gradients. Returns 1 − F_upper.
        """
        cdef vec score = v_sub(v_load(step.scores), v_fill(step.state[0]))
        cdef vec below = v_sigmoid(v_sub(lower, score)), above = v_sigmoid(v_sub(score, upper))
        cdef vec gradient = v_mul(v_sub(below, above), v_first(step.count))
        v_store(step.scores, gradient)
        step_term(step.state, -v_sum(gradient), step.count, self.first_rate)
        return above

    @cython.final
    cdef inline vec gap_gradient(
        self, Step* step, const float* by_own, Py_ssize_t k, Py_ssize_t c
    ) noexcept nogil:
        """∂logP/∂Δ of rating k, in lanes c onwards."""
        cdef vec own = v_mul(v_fill(by_own[k]), v_load(&self.own[step.levels[k], c]))
        return v_fma(v_fill(-step.scores[k]), v_load(&self.lower[step.levels[k], c]), own)

    @cython.final
    cdef inline void step_gaps(
        self, float* offsets, vec gradient, float count, Py_ssize_t c
    ) noexcept nogil:
        cdef vec value = v_load(offsets + c)
        gradient = v_fma(v_fill(-count * self.gap_rate.penalty), value, gradient)
        gradient = v_mul(gradient, self.has_gap(c))
        v_store(offsets + c, v_fma(v_fill(self.gap_rate.rate), gradient, value))


cdef class UserGapsEpoch(OrdinalEpoch):
    """Per-user gaps. Their gradients are tallied, and applied every `interval` ratings."""

    cdef Py_ssize_t interval

    def __init__(self, first_threshold, log_gaps, first_rate, gap_rate, int interval):
        super().__init__(first_threshold, log_gaps, first_rate, gap_rate)
        self.interval = interval
        self.extra_state = STATE_ROWS * self.span + 2 - round_up(self.level_count - 1, LANES)

    cdef void begin(self, float* state) noexcept nogil:
        """Lay out the bounds from the user's β, and clear the tally."""
        cdef Py_ssize_t c, level, span = self.span
        cdef float* bounds = state + BOUNDS * span
        cdef float bound = self.first_threshold
        cdef vec gap
        for c in range(0, span, LANES):
            gap = v_gap(v_add(v_load(&self.log_gaps[c]), v_load(state + c)))
            v_store(state + GAPS * span + c, v_mul(gap, self.has_gap(c)))
            v_store(state + PUSHES * span + c, v_push(gap))
            v_store(state + TALLY * span + c, v_fill(0.0))
        for level in range(1, self.level_count):
            bounds[level] = bound
            bound += state[GAPS * span + level]
        bounds[0], bounds[self.level_count], bounds[span + 1] = -FAR, FAR, 0

    cdef void respond(self, Step* step) noexcept nogil:
        cdef Py_ssize_t c, k, span = self.span
        cdef float* bounds = step.state + BOUNDS * span
        cdef float* tally = step.state + TALLY * span
        cdef float[LANES] by_own
        cdef vec total = self.score_gradient(
            step, v_pick(bounds, span, step.levels), v_pick(bounds + 1, span, step.levels)
        )
        total = v_add(total, v_pick(step.state + PUSHES * span, span, step.levels))
        v_store(by_own, v_mul(total, v_first(step.count)))
        for c in range(0, span, LANES):
            total = v_load(tally + c)
            for k in range(0, step.count, QUAD):
                total = v_add(total, v_add(
                    v_add(self.gap_gradient(step, by_own, k, c),
                          self.gap_gradient(step, by_own, k + 1, c)),
                    v_add(self.gap_gradient(step, by_own, k + 2, c),
                          self.gap_gradient(step, by_own, k + 3, c)),
                ))
            v_store(tally + c, total)
        bounds[span + 1] += step.count
        if bounds[span + 1] >= self.interval:
            self.finish(step.state)
            self.begin(step.state)

    cdef void finish(self, float* state) noexcept nogil:
        """∂logP/∂β = Δ·∂logP/∂Δ"""
        cdef Py_ssize_t c, span = self.span
        cdef vec gradient
        for c in range(0, span, LANES):
            gradient = v_mul(v_load(state + GAPS * span + c), v_load(state + TALLY * span + c))
            self.step_gaps(state, gradient, state[STATE_ROWS * span + 1], c)


cdef class _OrdinalProbabilities(Loop):
    cdef const double[::1] scores
    cdef const int32_t[::1] users
    cdef const double[::1] log_gaps
    cdef const float[:, ::1] user_terms
    cdef double first_threshold
    cdef double[:, ::1] out

    cdef void span(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        """P(r) = σ(t_r − y)·σ(y − t_{r-1})·(1 − exp(−Δ)): no difference of near-equal numbers."""
        cdef Py_ssize_t n, m, user = -1, levels = self.out.shape[1]
        cdef double[MAX_LEVELS] thresholds, shares, falls
        cdef double gap, odds = 0, above, below
        shares[0] = 1
        for n in range(first, last):
            if self.users[n] != user:
                user = self.users[n]
                thresholds[0] = self.first_threshold + self.user_terms[user, 0]
                for m in range(levels - 2):
                    gap = self.log_gaps[m] + self.user_terms[user, 1 + m]
                    gap = exp(min(max(gap, MIN_LOG_GAP), MAX_LOG_GAP))
                    thresholds[m + 1], falls[m + 1] = thresholds[m] + gap, exp(-gap)
                    shares[m + 1] = 1 - falls[m + 1]
            above = 1
            for m in range(levels - 1):
                if m and 1e-100 < odds < 1e100:  # saves an exp
                    odds *= falls[m]
                else:
                    odds = exp(min(max(self.scores[n] - thresholds[m], -300.0), 300.0))
                below = 1 / (1 + odds)
                self.out[n, m] = below * above * shares[m]
                above = odds * below
            self.out[n, levels - 1] = above


def ordinal_probabilities(scores, users, double first_threshold, log_gaps, user_terms, int threads):
    """Each level's probability, for scores y and the rows `users` of the users' terms."""
    cdef _OrdinalProbabilities loop = _OrdinalProbabilities()
    out = np.empty((len(scores), len(log_gaps) + 2))
    loop.scores, loop.users, loop.user_terms, loop.out = scores, users, user_terms, out
    loop.first_threshold, loop.log_gaps = first_threshold, log_gaps.astype(np.float64)
    loop.run_turns(len(scores), 1 << 17, threads)
    return out
