# OrdRec's predicted distributions, in double precision so that the tails keep their digits.

from libc.math cimport exp


cdef inline double gap_of(double log_gap) noexcept nogil:
    return exp(min(max(log_gap, MIN_LOG_GAP), MAX_LOG_GAP))


cdef class _OrdinalProbabilities(Loop):
    cdef const double[::1] scores, log_gaps
    cdef const int32_t[::1] users, items
    cdef const float[:, ::1] user_terms, item_terms
    cdef double first_threshold
    cdef bint by_item, additive
    cdef double[:, ::1] out

    @cython.final
    cdef inline double gap(self, Py_ssize_t n, Py_ssize_t level) noexcept nogil:
        cdef double shared = self.log_gaps[level - 1], user = self.user_terms[self.users[n], level]
        cdef double item = self.item_terms[self.items[n], level] if self.by_item else 0
        if self.additive:
            return (gap_of(shared + user) + gap_of(shared + item)) / 2
        return gap_of(shared + user + item)

    cdef void run_range(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        """P(r) = σ(t_r − y)·σ(y − t_{r-1})·(1 − exp(−Δ)): no difference of near-equal numbers."""
        cdef Py_ssize_t n, level, levels = self.out.shape[1]
        cdef double[MAX_LEVELS] thresholds, ratios
        cdef double gap, odds = 0, above, below
        ratios[0] = 0
        for n in range(first, last):
            if self.by_item or n == first or self.users[n] != self.users[n - 1]:
                thresholds[0] = self.first_threshold + self.user_terms[self.users[n], 0]
                for level in range(1, levels - 1):
                    gap = self.gap(n, level)
                    thresholds[level], ratios[level] = thresholds[level - 1] + gap, exp(-gap)
            above = 1
            for level in range(levels - 1):
                if level and 1e-100 < odds < 1e100:  # saves an exp
                    odds *= ratios[level]
                else:
                    odds = exp(min(max(self.scores[n] - thresholds[level], -300.0), 300.0))
                below = 1 / (1 + odds)
                self.out[n, level] = below * above * (1 - ratios[level])
                above = odds * below
            self.out[n, levels - 1] = above


def ordinal_probabilities(
    scores, users, double first_threshold, log_gaps, user_terms, int threads,
    items=None, item_terms=None, bint additive=False,
):
    """Each level's probability, for scores y and the given rows of the users' and items' terms."""
    cdef _OrdinalProbabilities loop = _OrdinalProbabilities()
    out = np.empty((len(scores), len(log_gaps) + 2))
    loop.scores, loop.users, loop.user_terms, loop.out = scores, users, user_terms, out
    loop.first_threshold, loop.log_gaps = first_threshold, log_gaps.astype(np.float64)
    if item_terms is not None and item_terms.size:
        loop.items, loop.item_terms, loop.by_item, loop.additive = items, item_terms, True, additive
    loop.run_loop(len(scores), 1 << 17, threads)
    return out
