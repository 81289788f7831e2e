# OrdRec. A user's terms are offsets from the global values: of the first threshold, then of β.
#
# Levels count from 0 here. Level r lies between bounds r and r + 1, and gap m is the width of
# level m + 1.

from libc.math cimport exp, expm1

cdef enum:
    MAX_LEVELS = 101

cdef float FAR = 1e30  # the bounds below the lowest level and above the highest
cdef float MIN_LOG_GAP = -12, MAX_LOG_GAP = 4

cdef struct Tally:  # what a level's ratings have gathered since the gaps last moved
    float shift  # Σ ∂logP/∂(both bounds)
    float upper  # Σ (1 − F_upper)
    float count
    float width


cdef inline vec v_gap(vec log_gap) noexcept nogil:
    return v_exp(v_min(v_max(log_gap, v_fill(MIN_LOG_GAP)), v_fill(MAX_LOG_GAP)))


cdef inline vec v_own_share(vec gap) noexcept nogil:
    """Δ/expm1(Δ), by its series where the subtraction would lose digits."""
    cdef vec small = v_less(gap, v_fill(0.1))
    cdef vec series = v_fma(gap, v_fma(gap, v_fill(1.0 / 12), v_fill(-0.5)), v_fill(1.0))
    cdef vec direct = v_div(gap, v_add(v_sub(v_exp(gap), v_fill(1.0)), small))
    return v_fma(small, v_sub(series, direct), direct)


cdef class OrdrecEpoch(FactorEpoch):
    """Per-user gaps. Their gradients are tallied by level, and applied every `interval` ratings.

    State after the terms: ratings tallied, the bounds (less the user's first offset), the tallies.
    """

    cdef float first_threshold
    cdef const float[::1] log_gaps
    cdef Rate first_rate, gap_rate
    cdef Py_ssize_t levels, interval

    def __init__(
        self, float first_threshold, const float[::1] log_gaps, Rate first_rate, Rate gap_rate,
        int interval,
    ):
        self.first_threshold, self.log_gaps = first_threshold, log_gaps
        self.first_rate, self.gap_rate, self.interval = first_rate, gap_rate, interval
        self.levels = log_gaps.shape[0] + 2
        self.extra_state = 1 + (self.levels + 1) + 4 * self.levels

    cdef void begin(self, float* state) noexcept nogil:
        """Lay out the bounds from the user's β, and clear the tallies."""
        cdef float* bounds = state + self.levels
        cdef Tally* tallies = <Tally*>(bounds + self.levels + 1)
        cdef float[MAX_LEVELS + LANES] gaps
        cdef Py_ssize_t m, gap_count = self.levels - 2
        for m in range(0, gap_count, LANES):
            v_store(gaps + m, v_fill(0.0))
        for m in range(gap_count):
            gaps[m] = self.log_gaps[m] + state[1 + m]
        for m in range(0, gap_count, LANES):
            v_store(gaps + m, v_gap(v_load(gaps + m)))
        state[self.levels - 1] = 0
        bounds[0], bounds[1], bounds[self.levels] = -FAR, self.first_threshold, FAR
        tallies[0] = tallies[self.levels - 1] = Tally(0, 0, 0, 0)
        for m in range(gap_count):
            bounds[m + 2] = bounds[m + 1] + gaps[m]
            tallies[m + 1] = Tally(0, 0, 0, gaps[m])

    cdef void respond(self, Step* step) noexcept nogil:
        """∂logP/∂y = F_upper + F_lower − 1"""
        cdef float* tallied = step.state + self.levels - 1
        cdef const float* bounds = tallied + 1
        cdef Tally* tallies = <Tally*>(bounds + self.levels + 1)
        cdef Tally* tally
        cdef float[LANES] lower, upper
        cdef Py_ssize_t k
        for k in range(LANES):
            lower[k], upper[k] = bounds[step.entries[k].level], bounds[step.entries[k].level + 1]
        cdef vec score = v_sub(v_load(step.scores), v_fill(step.state[0]))
        cdef vec below = v_sigmoid(v_sub(v_load(lower), score))
        cdef vec above = v_sigmoid(v_sub(score, v_load(upper)))
        cdef vec gradient = v_mul(v_sub(below, above), v_load(step.live))
        v_store(step.scores, gradient)
        v_store(upper, above)
        step_term(step.state, -v_sum(gradient), step.count, self.first_rate)

        for k in range(step.count):
            tally = tallies + step.entries[k].level
            tally.shift -= step.scores[k]
            tally.upper += upper[k]
            tally.count += 1
        tallied[0] += step.count
        if tallied[0] >= self.interval:
            self.finish(step.state)
            self.begin(step.state)

    cdef void finish(self, float* state) noexcept nogil:
        """∂logP/∂β_m = Δ_m·(∂/∂shift for a higher level; 1 − F_upper + 1/expm1(Δ_m) for its own)"""
        cdef const Tally* tallies = <Tally*>(state + 2 * self.levels + 1)
        cdef const Tally* own
        cdef float[MAX_LEVELS + LANES] shares
        cdef float higher = 0
        cdef Py_ssize_t m, gap_count = self.levels - 2
        for m in range(0, gap_count, LANES):
            v_store(shares + m, v_fill(1.0))
        for m in range(gap_count):
            shares[m] = tallies[m + 1].width
        for m in range(0, gap_count, LANES):
            v_store(shares + m, v_own_share(v_load(shares + m)))
        for m in range(gap_count - 1, -1, -1):
            own = tallies + m + 1
            higher += tallies[m + 2].shift
            step_term(
                state + 1 + m, own.width * (higher + own.upper) + own.count * shares[m],
                state[self.levels - 1], self.gap_rate,
            )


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
        cdef double[MAX_LEVELS] thresholds, shares
        cdef double gap, odds, above, below
        shares[0] = 1
        for n in range(first, last):
            if self.users[n] != user:
                user = self.users[n]
                thresholds[0] = self.first_threshold + self.user_terms[user, 0]
                for m in range(levels - 2):
                    gap = self.log_gaps[m] + self.user_terms[user, 1 + m]
                    gap = exp(min(max(gap, MIN_LOG_GAP), MAX_LOG_GAP))
                    thresholds[m + 1], shares[m + 1] = thresholds[m] + gap, -expm1(-gap)
            above = 1
            for m in range(levels - 1):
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
