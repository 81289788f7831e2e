# Operations on parameter rows. `width` is a multiple of LANES, and padding lanes hold zero.

cdef inline void prefetch_row(const float* row, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t c
    for c in range(0, width, LINE):
        prefetch(row + c)


cdef inline void clear_row(float* row, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t c
    for c in range(0, width, LANES):
        v_store(row + c, v_fill(0.0))


cdef inline void add_row(float* total, const float* row, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t c
    for c in range(0, width, LANES):
        v_store(total + c, v_add(v_load(total + c), v_load(row + c)))


cdef inline void blend_row(
    float* row, float keep, const float* addend, Py_ssize_t width
) noexcept nogil:
    """row = keep·row + addend"""
    cdef vec factor = v_fill(keep)
    cdef Py_ssize_t c
    for c in range(0, width, LANES):
        v_store(row + c, v_fma(factor, v_load(row + c), v_load(addend + c)))


cdef inline float dot_row(const float* a, const float* b, Py_ssize_t width) noexcept nogil:
    cdef vec total = v_fill(0.0)
    cdef Py_ssize_t c
    for c in range(0, width, LANES):
        total = v_fma(v_load(a + c), v_load(b + c), total)
    return v_sum(total)


cdef inline vec dot_eight(
    float** rows, Py_ssize_t shift, const float* vector, Py_ssize_t width
) noexcept nogil:
    """Lane k is the dot product of `vector` with the row at rows[k] + shift."""
    cdef vec[LANES] totals
    cdef vec part
    cdef Py_ssize_t c, k
    for k in range(LANES):
        totals[k] = v_fill(0.0)
    for c in range(0, width, LANES):
        part = v_load(vector + c)
        for k in range(LANES):
            totals[k] = v_fma(v_load(rows[k] + shift + c), part, totals[k])
    return v_sums(totals)


cdef inline void step_eight(
    float** rows,
    Py_ssize_t shift,
    const float* gradients,
    const float* vector,
    const float* rate,
    const float* keep,
    float* pull,
    Py_ssize_t width,
) noexcept nogil:
    """For the same eight rows: pull += Σ g_k·row_k, then row_k = keep·row_k + rate·g_k·vector."""
    cdef vec[LANES] gradient
    cdef vec row, total, step, kept
    cdef Py_ssize_t c, k
    for k in range(LANES):
        gradient[k] = v_fill(gradients[k])
    for c in range(0, width, LANES):
        step = v_mul(v_load(rate + c), v_load(vector + c))
        kept = v_load(keep + c)
        total = v_load(pull + c)
        for k in range(LANES):
            row = v_load(rows[k] + shift + c)
            total = v_fma(gradient[k], row, total)
            v_store(rows[k] + shift + c, v_fma(gradient[k], step, v_mul(kept, row)))
        v_store(pull + c, total)
