# Bayesian OrdRec's rows and predictions. ordrec_cli.models.bayes.model has the model.
#
# A user's or an item's row holds f factors, then its bias, then at least one lane of zeros.

DEF GRAM_ROWS = 32  # ratings that are added to a precision matrix at a time
DEF FLOAT_TERMS = 64  # that are summed in floats, before doubles take over


cdef inline void add_gram(
    float* matrix, const float* rows, Py_ssize_t count, Py_ssize_t size, Py_ssize_t width, bint add
) noexcept nogil:
    """Set the matrix to rowsᵀ·rows, or add that, on and above the diagonal of `size` lines."""
    cdef Py_ssize_t n, j, k, c
    cdef const float* row
    cdef float* line
    cdef vec[QUAD] totals
    for j in range(0, size, QUAD):
        for c in range(j - j % LANES, width, LANES):
            for k in range(QUAD):
                totals[k] = v_fill(0.0)
            for n in range(count):
                row = rows + n * width
                for k in range(QUAD):
                    totals[k] = v_fma(v_fill(row[j + k]), v_load(row + c), totals[k])
            for k in range(QUAD):
                line = matrix + (j + k) * width + c
                v_store(line, v_add(v_load(line), totals[k]) if add else totals[k])


cdef inline void interleave(
    float* lane, const float* matrix, Py_ssize_t size, Py_ssize_t width
) noexcept nogil:
    """Transpose the upper triangle into one lane of a matrix of (size + 1) × size vectors."""
    cdef Py_ssize_t i, j
    for j in range(size):
        for i in range(j, size + 1):
            lane[(i * size + j) * LANES] = matrix[j * width + i]


cdef class _Rows(RowLoop):
    cdef const float[:, ::1] others, means, noise
    cdef const float[::1] precisions, latents
    cdef const uint32_t[::1] indices
    cdef float[:, ::1] out
    cdef float[:, :, ::1] scratch  # per task: the matrix, then GRAM_ROWS regressors
    cdef float[:, :, ::1] triangles  # per task: the lower triangles of LANES matrices, interleaved
    cdef Py_ssize_t size  # the factors and the bias

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        cdef Py_ssize_t start, lane, count, size = self.size, width = self.out.shape[1]
        cdef Py_ssize_t final = self.pairs.offsets[last] - 1
        cdef float* matrix = &self.scratch[task, 0, 0]
        cdef float* triangles = &self.triangles[task, 0, 0]
        for start in range(first, last, LANES):
            count = min(LANES, last - start)
            for lane in range(count):
                if width == LANES:  # the usual widths, whose loops the compiler can then unroll
                    self.add_up(matrix, start + lane, final, size, LANES)
                elif width == 2 * LANES:
                    self.add_up(matrix, start + lane, final, size, 2 * LANES)
                else:
                    self.add_up(matrix, start + lane, final, size, width)
                if size == LANES - 1:
                    interleave(triangles + lane, matrix, LANES - 1, LANES)
                else:
                    interleave(triangles + lane, matrix, size, width)
            self.draw(triangles, start, count)

    @cython.final
    cdef inline void add_up(
        self, float* matrix, Py_ssize_t row, Py_ssize_t final, Py_ssize_t size, Py_ssize_t width
    ) noexcept nogil:
        """matrix = Σ w·(w, z − the other's bias)ᵀ, with w = (the other's factors, 1)"""
        cdef Py_ssize_t first, n, count, later
        cdef Py_ssize_t start = self.pairs.offsets[row], end = self.pairs.offsets[row + 1]
        cdef const float* others = &self.others[0, 0]
        cdef const float* latents = &self.latents[0]
        cdef const int32_t* items = self.pairs.items
        cdef const uint32_t* indices = &self.indices[0] if end else NULL
        cdef float* regressors = matrix + round_up(size, QUAD) * width
        cdef const float* other
        cdef float* regressor
        for first in range(start, max(end, start + 1), GRAM_ROWS):
            count = min(GRAM_ROWS, end - first)
            for n in range(first, first + count):
                later = min(n + GRAM_ROWS, final)
                prefetch_row(others + items[later] * width, width)
                prefetch(latents + indices[later])
                other, regressor = others + items[n] * width, regressors + (n - first) * width
                copy_row(regressor, other, width)
                regressor[size - 1], regressor[size] = 1, latents[indices[n]] - other[size - 1]
            add_gram(matrix, regressors, count, size, width, first > start)

    @cython.final
    cdef void draw(self, float* triangles, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        """With precision P = LLᵀ and weighted sum b, the draw is L⁻ᵀ(L⁻¹b + ε), a row to a lane.

        b is the triangle's last line, so Cholesky's steps turn it into L⁻¹b. The diagonal is kept
        inverted.
        """
        cdef Py_ssize_t i, j, k, n, lane, size = self.size, stride = size * LANES
        cdef Py_ssize_t width = self.out.shape[1]
        cdef const float* means = &self.means[first, 0]
        cdef const float* noise = &self.noise[first, 0]
        cdef float* out = &self.out[first, 0]
        cdef float* solution = triangles + size * stride
        cdef float* pivots
        cdef float* line
        cdef float precision
        cdef vec total, scale = v_fill(0.0)
        cdef vec[QUAD] totals
        for j in range(size):
            precision = self.precisions[j]
            for lane in range(count):
                solution[j * LANES + lane] += precision * means[lane * width + j]
        for j in range(size):
            pivots = triangles + j * stride
            for i in range(j, size + 1, QUAD):  # several lines at once, whose sums need not wait
                line = triangles + i * stride
                for n in range(QUAD):
                    totals[n] = v_fill(0.0)
                for k in range(0, j * LANES, LANES):
                    total = v_load(pivots + k)
                    for n in range(QUAD):
                        totals[n] = v_fma(total, v_load(line + n * stride + k), totals[n])
                for n in range(QUAD):
                    totals[n] = v_sub(v_load(line + n * stride + j * LANES), totals[n])
                if i == j:  # a pivot is never below the prior's precision, except by rounding
                    total = v_add(v_max(totals[0], v_fill(0.0)), v_fill(self.precisions[j]))
                    totals[0], scale = v_fill(1.0), v_div(v_fill(1.0), v_sqrt(total))
                for n in range(QUAD):
                    v_store(line + n * stride + j * LANES, v_mul(totals[n], scale))
        for lane in range(count):
            for j in range(size):
                solution[j * LANES + lane] += noise[lane * size + j]
        for j in range(size - 1, -1, -1):
            line = triangles + j * stride
            total = v_mul(v_load(solution + j * LANES), v_load(line + j * LANES))
            v_store(solution + j * LANES, total)
            for k in range(0, j * LANES, LANES):
                v_store(solution + k, v_sub(v_load(solution + k), v_mul(total, v_load(line + k))))
        for lane in range(count):
            for j in range(size):
                out[lane * width + j] = solution[j * LANES + lane]


def draw_rows(pairs, indices, latents, others, means, precisions, noise, out, int threads):
    """Draw each row of `out` from its Gaussian conditional, given standard normal `noise`.

    Pair n of `pairs` joins a row of `out` to one of `others`, and has latents[indices[n]].
    """
    cdef _Rows loop = _Rows()
    loop.indices, loop.latents, loop.others, loop.out = indices, latents, others, out
    loop.means, loop.precisions, loop.noise, loop.size = means, precisions, noise, noise.shape[1]
    loop.scratch = aligned_zeros(threads, loop.size + GRAM_ROWS + 2 * QUAD, out.shape[1])
    loop.triangles = aligned_zeros(threads, loop.size + QUAD, loop.size * LANES)
    loop.run_rows(pairs, 15, (1 << 28) // out.shape[1] ** 2, threads)


def perturb(
    float[:, ::1] out, const float[:, ::1] values, const float[::1] weights,
    const float[:, ::1] noise, const float[::1] stdevs,
):
    """out += weights·values + stdevs·noise, with a weight and a stdev for each lane"""
    cdef Py_ssize_t n, k, size = noise.shape[1]
    cdef const float* value
    cdef const float* draws
    cdef float* row
    for n in range(out.shape[0]):
        row, value, draws = &out[n, 0], &values[n, 0], &noise[n, 0]
        for k in range(size):
            row[k] += weights[k] * value[k] + stdevs[k] * draws[k]


def moments(const float[:, ::1] values, const float[::1] norms, const float[:, ::1] less=None):
    """Each lane's sum and sum of squares of values − less, over the rows whose norm is not 0."""
    result = np.zeros((2, values.shape[1]))
    cdef double[:, ::1] totals = result
    cdef float[2 * LANES] partial
    cdef Py_ssize_t first, n, c, k, rows = values.shape[0]
    cdef vec value, sums, squares
    cdef bint subtract = less is not None
    for first in range(0, rows, FLOAT_TERMS):
        for c in range(0, values.shape[1], LANES):
            sums, squares = v_fill(0.0), v_fill(0.0)
            for n in range(first, min(first + FLOAT_TERMS, rows)):
                if norms[n]:
                    value = v_load(&values[n, c])
                    if subtract:
                        value = v_sub(value, v_load(&less[n, c]))
                    sums, squares = v_add(sums, value), v_fma(value, value, squares)
            v_store(partial, sums)
            v_store(partial + LANES, squares)
            for k in range(LANES):
                totals[0, c + k] += partial[k]
                totals[1, c + k] += partial[LANES + k]
    return result


def cross_moments(const float[:, ::1] values, const uint8_t[::1] counted, Py_ssize_t size):
    """Over the counted rows, the sum of the first `size` lanes, and of their outer product."""
    result = np.zeros((size + 1, size))
    cdef double[:, ::1] totals = result
    cdef float[(FLOAT_TERMS + 1) * MAX_GAP_WIDTH] rows
    cdef Py_ssize_t first, n, j, c, k, count, width = round_up(size + 1, LANES)
    cdef float* partial = rows + FLOAT_TERMS * width
    cdef vec total
    for first in range(0, values.shape[0], FLOAT_TERMS):
        count = 0
        for n in range(first, min(first + FLOAT_TERMS, values.shape[0])):
            copy_row(rows + count * width, &values[n, 0], width)
            rows[count * width + size] = 1
            count += counted[n]
        for j in range(size + 1):
            for c in range(0, size, LANES):
                total = v_fill(0.0)
                for n in range(count):
                    total = v_fma(v_fill(rows[n * width + j]), v_load(rows + n * width + c), total)
                v_store(partial + c, total)
            for k in range(size):
                totals[j, k] += partial[k]
    return result[size], result[:size]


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
