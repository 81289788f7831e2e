# OrdRec. A user's terms are offsets from the global values: of the first threshold, then of β.
#
# Levels count from 0 here. Level r lies between bounds r and r + 1, and lane r of a row of gaps is
# its width. The lowest and highest levels have no gap, so their lanes hold zero.

cdef enum:
    MAX_LEVELS = 101
    MAX_SPAN = 112  # that many, in whole vectors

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
        self, float* offsets, vec gradient, float count, Rate rate, Py_ssize_t c
    ) noexcept nogil:
        cdef vec value = v_load(offsets + c)
        gradient = v_mul(v_fma(v_fill(-count * rate.penalty), value, gradient), self.has_gap(c))
        v_store(offsets + c, v_fma(v_fill(rate.rate), gradient, value))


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
            self.step_gaps(state, gradient, state[STATE_ROWS * span + 1], self.gap_rate, c)


cdef class PairGapsEpoch(OrdinalEpoch):
    """Gaps that depend on the item, and so are worked out for each rating.

    Δ = exp(β + β_u + β_i) (eq. 14), or with `additive`, (exp(β + β_u) + exp(β + β_i))/2 (eq. 15).
    """

    cdef Rate item_gap_rate
    cdef bint additive
    cdef const float[:, ::1] bases  # by level: its lower and its upper bound, before any gaps

    def __init__(
        self, first_threshold, log_gaps, first_rate, gap_rate, Rate item_gap_rate, bint additive
    ):
        super().__init__(first_threshold, log_gaps, first_rate, gap_rate)
        self.item_gap_rate, self.additive = item_gap_rate, additive
        inner = [first_threshold] * (self.level_count - 1)
        self.bases = padded([[-FAR, *inner], [*inner, FAR]])
        self.extra_state = self.span - round_up(self.level_count - 1, LANES)

    cdef void respond(self, Step* step) noexcept nogil:
        cdef float[LANES][2][MAX_SPAN] slopes  # per rating: ∂Δ/∂β_u and ∂Δ/∂β_i
        cdef float[LANES] below, own
        cdef Py_ssize_t k, c, span = self.span
        cdef vec users, items, gap, lower, width, gradient, total
        clear_row(below, LANES)
        clear_row(own, LANES)
        for k in range(step.count):
            lower = width = v_fill(0.0)
            for c in range(0, span, LANES):
                users = v_add(v_load(&self.log_gaps[c]), v_load(step.state + c))
                items = v_load(&self.item_terms[step.items[k], c])
                if self.additive:
                    users = v_mul(v_fill(0.5), v_gap(users))
                    items = v_mul(v_fill(0.5), v_gap(v_add(v_load(&self.log_gaps[c]), items)))
                    gap = v_add(users, items)
                else:
                    gap = v_gap(v_add(users, items))
                    users = items = gap
                v_store(&slopes[k][0][c], users)
                v_store(&slopes[k][1][c], items)
                lower = v_fma(gap, v_load(&self.lower[step.levels[k], c]), lower)
                width = v_fma(gap, v_load(&self.own[step.levels[k], c]), width)
            below[k], own[k] = v_sum(lower), v_sum(width)
        lower, width = v_load(below), v_load(own)
        total = self.score_gradient(
            step,
            v_add(v_pick(&self.bases[0, 0], span, step.levels), lower),
            v_add(v_pick(&self.bases[1, 0], span, step.levels), v_add(lower, width)),
        )
        v_store(own, v_add(total, v_push(v_max(width, v_fill(1e-6)))))
        for c in range(0, span, LANES):
            total = v_fill(0.0)
            for k in range(step.count):
                gradient = self.gap_gradient(step, own, k, c)
                total = v_fma(gradient, v_load(&slopes[k][0][c]), total)
                self.step_gaps(
                    &self.item_terms[step.items[k], 0], v_mul(gradient, v_load(&slopes[k][1][c])),
                    1, self.item_gap_rate, c,
                )
            self.step_gaps(step.state, total, step.count, self.gap_rate, c)
