# Ridge regressions on who rated what, one for each lane, without forming their matrix.

DEF CACHED_ROWS = 32768  # a table of so many vectors stays in the cache, and needs no prefetching
DEF SHORT_ROW = 16  # below this, one loop is quicker than two, whose ends are hard to foresee


cdef inline vec sum_vectors(
    const float* table, const int32_t* indices, Py_ssize_t count
) noexcept nogil:
    """Σ table[indices[n]], for rows of one vector"""
    cdef vec[QUAD] totals
    cdef Py_ssize_t n, k, whole = count - count % QUAD
    for k in range(QUAD):
        totals[k] = v_fill(0.0)
    if count < SHORT_ROW:
        for n in range(count):
            totals[0] = v_add(totals[0], v_load(table + <Py_ssize_t>indices[n] * LANES))
        return totals[0]
    for n in range(0, whole, QUAD):
        for k in range(QUAD):
            totals[k] = v_add(totals[k], v_load(table + <Py_ssize_t>indices[n + k] * LANES))
    for n in range(whole, count):
        totals[0] = v_add(totals[0], v_load(table + <Py_ssize_t>indices[n] * LANES))
    return v_add(v_add(totals[0], totals[1]), v_add(totals[2], totals[3]))


cdef class _ScaledSums(RowLoop):
    cdef const float[:, ::1] table
    cdef const float[::1] scales
    cdef float[:, ::1] out

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        cdef const int64_t* offsets = self.pairs.offsets
        cdef const float* table = &self.table[0, 0]
        cdef Py_ssize_t row, c, count, ahead, width = self.out.shape[1]
        cdef const int32_t* items
        cdef float* total
        cdef const float* scales = &self.scales[0]
        cdef vec sums
        if width == LANES and self.table.shape[0] <= CACHED_ROWS:
            total, items = &self.out[0, 0], self.pairs.items
            for row in range(first, last):
                sums = sum_vectors(table, items + offsets[row], offsets[row + 1] - offsets[row])
                v_store(total + row * LANES, v_mul(sums, v_fill(scales[row])))
            return
        for row in range(first, last):
            total, items = &self.out[row, 0], self.pairs.items + offsets[row]
            count = offsets[row + 1] - offsets[row]
            ahead = min(<int64_t>AHEAD, offsets[last] - offsets[row + 1])
            sum_rows(total, table, items, count, ahead, width)
            for c in range(0, width, LANES):
                v_store(total + c, v_mul(v_load(total + c), v_fill(scales[row])))


def scaled_sums(pairs, scales, table, out, int threads):
    """out[r] = scales[r]·Σ table[j], over the j that row r of `pairs` lists"""
    cdef _ScaledSums loop = _ScaledSums()
    loop.table, loop.scales, loop.out = table, scales, out
    loop.run_rows(pairs, 8, (1 << 27) // table.shape[1], threads)
    return out


cdef vec precondition(
    float* out, const float* residuals, const float* diagonal, const float* u, vec penalty,
    Py_ssize_t rows, Py_ssize_t width,
) noexcept nogil:
    """out = (diagonal + penalty + uuᵀ)⁻¹·residuals, lane by lane. Returns out·residuals."""
    cdef vec value, share, along = v_fill(0.0), weight = v_fill(1.0), total = v_fill(0.0)
    cdef Py_ssize_t n
    for n in range(rows):
        value = v_div(v_fill(1.0), v_add(v_fill(diagonal[n]), penalty))
        v_store(out + n * width, value)
        share = v_mul(value, v_fill(u[n]))
        along = v_fma(share, v_load(residuals + n * width), along)
        weight = v_fma(share, v_fill(u[n]), weight)
    along = v_sub(v_fill(0.0), v_div(along, weight))
    for n in range(rows):
        value = v_fma(along, v_fill(u[n]), v_load(residuals + n * width))
        value = v_mul(value, v_load(out + n * width))
        v_store(out + n * width, value)
        total = v_fma(value, v_load(residuals + n * width), total)
    return total


def solve_ridge(
    pairs, transposed, weights, const float[::1] diagonal, const float[::1] penalties,
    residuals, solution, sums, double tolerance, int max_steps, int threads,
):
    """In each lane, solve (AᵀA + penalty)·d = residual. Add d to `solution`, and A·d to `sums`.

    A holds n^(-1/2) for each of a row's n `pairs`. `weights` are 1/n, and `diagonal` is that of
    AᵀA, which is nearly uuᵀ + diagonal, with u = (pairs in each column)/√(all pairs). That sum,
    inverted by Sherman and Morrison's formula, preconditions conjugate gradients.

    They stop once a step changes A·d by less than `tolerance` of it, in every lane. A test on d
    would stop too soon where most of d has no effect on A·d. Returns the number of steps.
    """
    direction, product = aligned_zeros(*solution.shape), aligned_zeros(*solution.shape)
    row_means = aligned_zeros(*sums.shape)
    ones = np.ones(len(solution), np.float32)
    cdef const float[::1] u = (transposed.counts / sqrt(max(len(pairs), 1))).astype(np.float32)
    cdef const float[::1] roots = np.sqrt(pairs.counts, dtype=np.float32)
    cdef float[:, ::1] x = solution, r = residuals, d = direction, q = product
    cdef float[:, ::1] means = row_means, s = sums
    cdef float[MAX_WIDTH] norms, sizes, changes
    cdef Py_ssize_t c, n, step, rows = x.shape[0], width = x.shape[1]
    cdef vec total, factor, value, change, tiny = v_fill(1e-30)
    cdef float unfinished
    clear_row(changes, width)  # Σ |A·step|² so far
    for step in range(max_steps):
        for c in range(0, width, LANES):
            total = precondition(
                &q[0, c], &r[0, c], &diagonal[0], &u[0], v_load(&penalties[c]), rows, width
            )
            factor = v_div(total, v_add(v_load(norms + c), tiny)) if step else v_fill(0.0)
            v_store(norms + c, total)
            for n in range(rows):
                v_store(&d[n, c], v_fma(factor, v_load(&d[n, c]), v_load(&q[n, c])))
        scaled_sums(pairs, weights, direction, row_means, threads)
        unfinished = 0
        for c in range(0, width, LANES):  # the step's size needs only this half of the product
            total, change = v_fill(0.0), v_fill(0.0)
            for n in range(rows):
                total = v_fma(v_load(&d[n, c]), v_load(&d[n, c]), total)
            for n in range(s.shape[0]):
                value = v_mul(v_fill(roots[n]), v_load(&means[n, c]))
                change = v_fma(value, value, change)
            total = v_fma(total, v_load(&penalties[c]), change)
            factor = v_div(v_load(norms + c), v_add(total, tiny))
            v_store(sizes + c, factor)
            for n in range(rows):
                v_store(&x[n, c], v_fma(factor, v_load(&d[n, c]), v_load(&x[n, c])))
            for n in range(s.shape[0]):
                value = v_mul(v_fill(roots[n]), v_load(&means[n, c]))
                v_store(&s[n, c], v_fma(factor, value, v_load(&s[n, c])))
            change = v_mul(v_mul(factor, factor), change)
            total = v_add(v_load(changes + c), change)
            v_store(changes + c, total)
            unfinished += v_sum(v_less(v_mul(total, v_fill(tolerance * tolerance)), change))
        if not unfinished:
            return step + 1
        scaled_sums(transposed, ones, row_means, product, threads)
        for c in range(0, width, LANES):
            for n in range(rows):
                value = v_fma(v_load(&penalties[c]), v_load(&d[n, c]), v_load(&q[n, c]))
                v_store(&r[n, c], v_sub(v_load(&r[n, c]), v_mul(v_load(sizes + c), value)))
    return max_steps
