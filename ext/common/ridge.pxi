# Ridge regressions on who rated what, one for each lane, without forming their matrix.

cdef class _ScaledSums(RowLoop):
    cdef const float[:, ::1] table
    cdef const float[::1] scales
    cdef float[:, ::1] out

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        cdef const int64_t* offsets = self.pairs.offsets
        cdef const float* table = &self.table[0, 0]
        cdef Py_ssize_t row, c, width = self.out.shape[1]
        cdef float* total
        for row in range(first, last):
            total = &self.out[row, 0]
            sum_rows(
                total, table, self.pairs.items + offsets[row], offsets[row + 1] - offsets[row],
                min(<int64_t>AHEAD, offsets[last] - offsets[row + 1]), width,
            )
            for c in range(0, width, LANES):
                v_store(total + c, v_mul(v_load(total + c), v_fill(self.scales[row])))


def scaled_sums(pairs, scales, table, out, int threads):
    """out[r] = scales[r]·Σ table[j], over the j that row r of `pairs` lists"""
    cdef _ScaledSums loop = _ScaledSums()
    loop.table, loop.scales, loop.out = table, scales, out
    loop.run_rows(pairs, 8, (1 << 27) // table.shape[1], threads)
    return out


def solve_ridge(
    pairs, transposed, weights, const float[::1] diagonal, const float[::1] penalties,
    residuals, solution, double tolerance, int max_steps, int threads,
):
    """Add to `solution` the d for which (BᵀWB + penalty)·d = residual, in each lane.

    B holds the ones of `pairs`, W the `weights`, and `diagonal` is that of BᵀWB. Conjugate
    gradients, preconditioned by the diagonal, stop when every lane's residual has shrunk by
    `tolerance`. Returns the number of steps.
    """
    direction, product = aligned_zeros(*solution.shape), aligned_zeros(*solution.shape)
    row_sums = aligned_zeros(pairs.user_count, solution.shape[1])
    ones = np.ones(len(solution), np.float32)
    cdef float[:, ::1] x = solution, r = residuals, d = direction, q = product
    cdef float[MAX_WIDTH] norms, targets
    cdef Py_ssize_t c, n, step, rows = x.shape[0], width = x.shape[1]
    cdef vec penalty, total, factor, tiny = v_fill(1e-30), value
    cdef float unfinished
    for step in range(max_steps + 1):
        unfinished = 0
        for c in range(0, width, LANES):
            penalty, total = v_load(&penalties[c]), v_fill(0.0)
            for n in range(rows):  # q = the preconditioned residual
                value = v_div(v_load(&r[n, c]), v_add(v_fill(diagonal[n]), penalty))
                total = v_fma(value, v_load(&r[n, c]), total)
                v_store(&q[n, c], value)
            if not step:
                v_store(norms + c, total)
                v_store(targets + c, v_mul(total, v_fill(tolerance * tolerance)))
            factor = v_div(total, v_add(v_load(norms + c), tiny))
            v_store(norms + c, total)
            unfinished += v_sum(v_less(v_load(targets + c), total))
            for n in range(rows):
                v_store(&d[n, c], v_fma(factor, v_load(&d[n, c]), v_load(&q[n, c])))
        if not unfinished or step == max_steps:
            return step
        scaled_sums(pairs, weights, direction, row_sums, threads)
        scaled_sums(transposed, ones, row_sums, product, threads)
        for c in range(0, width, LANES):
            penalty, total = v_load(&penalties[c]), v_fill(0.0)
            for n in range(rows):
                value = v_fma(penalty, v_load(&d[n, c]), v_load(&q[n, c]))
                total = v_fma(value, v_load(&d[n, c]), total)
                v_store(&q[n, c], value)
            factor = v_div(v_load(norms + c), v_add(total, tiny))
            for n in range(rows):
                v_store(&x[n, c], v_fma(factor, v_load(&d[n, c]), v_load(&x[n, c])))
                v_store(&r[n, c], v_sub(v_load(&r[n, c]), v_mul(factor, v_load(&q[n, c]))))
