# The Gibbs step for one grouping's random effects. ordrec_cli.models.bayes.effects has the model.
#
# groups[n] is rating n's group, or −1 if it has none. Residuals are summed as integers, whose sum
# does not depend on how the ratings are shared among threads.

DEF UNITS = 1048576.0  # of those integers in a residual of 1
DEF GROUP_BLOCK = 1024  # groups whose statistics are added up together


cdef class _GroupSums(RowLoop):
    cdef const int32_t[::1] groups
    cdef const float[::1] residuals
    cdef int64_t[:, ::1] sums

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        cdef const int32_t* groups = &self.groups[0]
        cdef const float* residuals = &self.residuals[0]
        cdef int64_t* sums = &self.sums[task % self.sums.shape[0], 0]
        cdef Py_ssize_t n
        for n in range(self.pairs.offsets[first], self.pairs.offsets[last]):
            if groups[n] >= 0:
                sums[groups[n]] += <int64_t>(residuals[n] * <float>UNITS)


def sum_groups(ratings, groups, residuals, sums, int threads):
    """Add each rating's residual to sums[some row, its group].

    Every thread needs a row of its own, unless no group spans two users.
    """
    cdef _GroupSums loop = _GroupSums()
    loop.groups, loop.residuals, loop.sums = groups, residuals, sums
    loop.run_rows(ratings, 0, 1 << 25, threads)


cdef class _Effects(Loop):
    cdef int64_t[:, ::1] sums
    cdef const float[::1] counts, effects
    cdef float[::1] draws, means
    cdef double[:, ::1] statistics
    cdef float precision, weight

    cdef void run_range(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        cdef Py_ssize_t block, start
        for block in range(first, last):
            start = block * GROUP_BLOCK
            self.draw(block, start, min(<Py_ssize_t>GROUP_BLOCK, self.counts.shape[0] - start))

    @cython.final
    cdef void draw(self, Py_ssize_t block, Py_ssize_t start, Py_ssize_t size) noexcept nogil:
        cdef int64_t[GROUP_BLOCK] whole
        cdef float[GROUP_BLOCK] totals
        cdef const float* counts = &self.counts[start]
        cdef const float* effects = &self.effects[start]
        cdef float* draws = &self.draws[start]
        cdef float* means = &self.means[start]
        cdef int64_t* sums
        cdef float variance, precision = self.precision, weight = self.weight, one = 1
        cdef double draw, squares = 0, fitted = 0, fitted_squares = 0, products = 0
        cdef Py_ssize_t row, k
        for k in range(size):
            whole[k] = 0
        for row in range(self.sums.shape[0]):
            sums = &self.sums[row, start]
            for k in range(size):
                whole[k] += sums[k]
                sums[k] = 0
        for k in range(size):
            totals[k] = <float>whole[k] * <float>(1 / UNITS) + counts[k] * effects[k]
        for k in range(size):
            variance = one / (counts[k] + precision)
            draws[k] = variance * totals[k] + <float>sqrt(variance) * draws[k]
            means[k] += weight * variance * totals[k]
        for k in range(size):
            draw = draws[k]
            squares += draw * draw
            fitted += counts[k] * draw
            fitted_squares += counts[k] * draw * draw
            products += totals[k] * draw
        self.statistics[block, 0], self.statistics[block, 1] = squares, fitted
        self.statistics[block, 2], self.statistics[block, 3] = fitted_squares, products


def draw_effects(sums, counts, effects, float precision, draws, means, float weight, int threads):
    """Turn the standard normal `draws` into e ~ N(s/(n + precision), 1/(n + precision)).

    A group has n ratings, whose residuals sum to s without its present effect. `sums` is cleared,
    and `means` gains `weight` times the mean of e. Returns Σe², Σn·e, Σn·e² and Σs·e.
    """
    cdef _Effects loop = _Effects()
    loop.sums, loop.counts, loop.effects = sums, counts, effects
    loop.draws, loop.means, loop.precision, loop.weight = draws, means, precision, weight
    loop.statistics = statistics = np.empty(((len(counts) + GROUP_BLOCK - 1) // GROUP_BLOCK, 4))
    loop.run_loop(len(statistics), 1 << 9, threads)
    return statistics.sum(axis=0)


cdef class _AddEffects(Loop):
    cdef const int32_t[::1] groups
    cdef const float[::1] effects
    cdef float[::1] out

    cdef void run_range(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        cdef const int32_t* groups = &self.groups[0]
        cdef const float* effects = &self.effects[0]
        cdef float* out = &self.out[0]
        cdef Py_ssize_t n
        for n in range(first, last):
            if groups[n] >= 0:
                out[n] += effects[groups[n]]


def add_effects(out, groups, effects, int threads):
    """out[n] += effects[groups[n]]"""
    cdef _AddEffects loop = _AddEffects()
    loop.out, loop.groups, loop.effects = out, groups, effects
    loop.run_loop(len(groups), 1 << 21, threads)
