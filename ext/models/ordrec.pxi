# OrdRec. A user's terms are offsets from the global values: of the first threshold, then of β.
#
# Levels count from 0 here. Level r lies between bounds r and r + 1, and lane r of a row of gaps is
# its width. The lowest and highest levels have no gap, so their lanes hold zero.

DEF MAX_GAP_WIDTH = (MAX_LEVELS + LANES - 1) // LANES * LANES

cdef enum:  # rows of a user's state, then a spare bound and how many ratings GRADIENTS sums
    TERMS, GRADIENTS, INV_EXPM1, GAPS, BOUNDS, STATE_ROWS

cdef float INF_BOUND = 1e30  # the bounds below the lowest level and above the highest
cdef float MIN_LOG_GAP = -12, MAX_LOG_GAP = 4


cdef inline vec v_gap(vec log_gap) noexcept nogil:
    return v_exp(v_min(v_max(log_gap, v_fill(MIN_LOG_GAP)), v_fill(MAX_LOG_GAP)))


cdef inline vec v_inv_expm1(vec gap) noexcept nogil:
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
    cdef Py_ssize_t level_count, gap_width  # the floats in a row of gaps

    def __init__(
        self, float first_threshold, const float[:] log_gaps, Rate first_rate, Rate gap_rate
    ):
        self.first_threshold, self.first_rate, self.gap_rate = first_threshold, first_rate, gap_rate
        self.level_count = log_gaps.shape[0] + 2
        self.gap_width = round_up(self.level_count, LANES)
        cdef float[:, ::1] table = aligned_zeros(2 * self.level_count + 1, self.gap_width)
        cdef Py_ssize_t gap, level
        for gap in range(1, self.level_count - 1):
            table[0, gap], table[1 + gap, gap] = log_gaps[gap - 1], 1
            for level in range(gap + 1, self.level_count):
                table[1 + self.level_count + level, gap] = 1
        self.log_gaps, self.own = table[0], table[1:1 + self.level_count]
        self.lower = table[1 + self.level_count:]

    @cython.final
    cdef inline vec has_gap(self, Py_ssize_t c) noexcept nogil:
        return v_load(&self.lower[self.level_count - 1, c])

    @cython.final
    cdef inline vec score_gradient(self, Minibatch* mini, vec lower, vec upper) noexcept nogil:
        """Given each rating's bounds less the user's first offset, step that offset and replace
        the scores by their gradients. Returns 1 − F_upper.
        """
        cdef vec score = v_sub(v_load_sums(mini.scores), v_fill(mini.state[0]))
        cdef vec below = v_sigmoid(v_sub(lower, score)), above = v_sigmoid(v_sub(score, upper))
        cdef vec gradient = v_mul(v_sub(below, above), v_mask(mini.count))
        v_store(mini.scores, gradient)
        update_term(mini.state, -v_sum(gradient), mini.count, self.first_rate)
        return above

    @cython.final
    cdef inline vec gap_gradient(
        self, Minibatch* mini, const float* own_gradients, Py_ssize_t k, Py_ssize_t c
    ) noexcept nogil:
        """∂logP/∂Δ of rating k, in lanes c onwards."""
        cdef vec own = v_mul(v_fill(own_gradients[k]), v_load(&self.own[mini.levels[k], c]))
        return v_fma(v_fill(-mini.scores[k]), v_load(&self.lower[mini.levels[k], c]), own)

    @cython.final
    cdef inline void update_gaps(
        self, float* offsets, vec gradient, float count, Rate rate, Py_ssize_t c
    ) noexcept nogil:
        cdef vec value = v_load(offsets + c)
        gradient = v_mul(v_fma(v_fill(-count * rate.penalty), value, gradient), self.has_gap(c))
        v_store(offsets + c, v_fma(v_fill(rate.rate), gradient, value))


cdef class UserGapsEpoch(OrdinalEpoch):
    """Per-user gaps. Their gradients are accumulated, and applied every `interval` ratings."""

    cdef Py_ssize_t interval

    def __init__(self, first_threshold, log_gaps, first_rate, gap_rate, int interval):
        super().__init__(first_threshold, log_gaps, first_rate, gap_rate)
        self.interval = interval
        self.extra_state = STATE_ROWS * self.gap_width + 2 - round_up(self.level_count - 1, LANES)

    cdef void begin_user(self, float* state) noexcept nogil:
        """Lay out the bounds from the user's β, and clear the accumulated gradients."""
        cdef Py_ssize_t c, level, gap_width = self.gap_width
        cdef float* bounds = state + BOUNDS * gap_width
        cdef float bound = self.first_threshold
        cdef vec gap
        for c in range(0, gap_width, LANES):
            gap = v_gap(v_add(v_load(&self.log_gaps[c]), v_load(state + c)))
            v_store(state + GAPS * gap_width + c, v_mul(gap, self.has_gap(c)))
            v_store(state + INV_EXPM1 * gap_width + c, v_inv_expm1(gap))
            v_store(state + GRADIENTS * gap_width + c, v_fill(0.0))
        for level in range(1, self.level_count):
            bounds[level] = bound
            bound += state[GAPS * gap_width + level]
        bounds[0], bounds[self.level_count], bounds[gap_width + 1] = -INF_BOUND, INF_BOUND, 0

    cdef void compute_gradients(self, Minibatch* mini) noexcept nogil:
        cdef Py_ssize_t c, k, gap_width = self.gap_width
        cdef float* bounds = mini.state + BOUNDS * gap_width
        cdef float* sums = mini.state + GRADIENTS * gap_width
        cdef float[LANES] own_gradients
        cdef vec total = self.score_gradient(
            mini,
            v_gather(bounds, gap_width, mini.levels),
            v_gather(bounds + 1, gap_width, mini.levels),
        )
        total = v_add(total, v_gather(mini.state + INV_EXPM1 * gap_width, gap_width, mini.levels))
        v_store(own_gradients, v_mul(total, v_mask(mini.count)))
        for c in range(0, gap_width, LANES):
            total = v_load(sums + c)
            for k in range(0, mini.count, QUAD):
                total = v_add(total, v_add(
                    v_add(self.gap_gradient(mini, own_gradients, k, c),
                          self.gap_gradient(mini, own_gradients, k + 1, c)),
                    v_add(self.gap_gradient(mini, own_gradients, k + 2, c),
                          self.gap_gradient(mini, own_gradients, k + 3, c)),
                ))
            v_store(sums + c, total)
        bounds[gap_width + 1] += mini.count
        if bounds[gap_width + 1] >= self.interval:
            self.end_user(mini.state)
            self.begin_user(mini.state)

    cdef void end_user(self, float* state) noexcept nogil:
        """∂logP/∂β = Δ·∂logP/∂Δ"""
        cdef Py_ssize_t c, gap_width = self.gap_width
        cdef vec gradient
        for c in range(0, gap_width, LANES):
            gradient = v_load(state + GRADIENTS * gap_width + c)
            gradient = v_mul(v_load(state + GAPS * gap_width + c), gradient)
            self.update_gaps(state, gradient, state[STATE_ROWS * gap_width + 1], self.gap_rate, c)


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
        self.bases = padded([[-INF_BOUND, *inner], [*inner, INF_BOUND]])
        self.extra_state = self.gap_width - round_up(self.level_count - 1, LANES)

    cdef void compute_gradients(self, Minibatch* mini) noexcept nogil:
        cdef float[LANES][2][MAX_GAP_WIDTH] slopes  # per rating: ∂Δ/∂β_u and ∂Δ/∂β_i
        cdef float[LANES] below, own
        cdef Py_ssize_t k, c, gap_width = self.gap_width
        cdef vec users, items, gap, lower, width, gradient, total
        clear_row(below, LANES)
        clear_row(own, LANES)
        for k in range(mini.count):
            lower = width = v_fill(0.0)
            for c in range(0, gap_width, LANES):
                users = v_add(v_load(&self.log_gaps[c]), v_load(mini.state + c))
                items = v_load(&self.item_terms[mini.items[k], c])
                if self.additive:
                    users = v_mul(v_fill(0.5), v_gap(users))
                    items = v_mul(v_fill(0.5), v_gap(v_add(v_load(&self.log_gaps[c]), items)))
                    gap = v_add(users, items)
                else:
                    gap = v_gap(v_add(users, items))
                    users = items = gap
                v_store(&slopes[k][0][c], users)
                v_store(&slopes[k][1][c], items)
                lower = v_fma(gap, v_load(&self.lower[mini.levels[k], c]), lower)
                width = v_fma(gap, v_load(&self.own[mini.levels[k], c]), width)
            below[k], own[k] = v_sum(lower), v_sum(width)
        lower, width = v_load(below), v_load(own)
        total = self.score_gradient(
            mini,
            v_add(v_gather(&self.bases[0, 0], gap_width, mini.levels), lower),
            v_add(v_gather(&self.bases[1, 0], gap_width, mini.levels), v_add(lower, width)),
        )
        v_store(own, v_add(total, v_inv_expm1(v_max(width, v_fill(1e-6)))))
        for c in range(0, gap_width, LANES):
            total = v_fill(0.0)
            for k in range(mini.count):
                gradient = self.gap_gradient(mini, own, k, c)
                total = v_fma(gradient, v_load(&slopes[k][0][c]), total)
                if self.item_gap_rate.rate:  # else other threads may be reading this item's
                    self.update_gaps(
                        &self.item_terms[mini.items[k], 0],
                        v_mul(gradient, v_load(&slopes[k][1][c])), 1, self.item_gap_rate, c,
                    )
            self.update_gaps(mini.state, total, mini.count, self.gap_rate, c)
