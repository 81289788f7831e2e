# Operations on parameter rows. `width` is a multiple of LANES, and padding lanes hold zero.

# The hot loops take a row in blocks of BLOCK vectors, which stay in registers. The last block may
# be short; the tests for that are loop-invariant, and compilers hoist them.
DEF BLOCK = 4
DEF BLOCK_LANES = BLOCK * LANES
DEF QUAD = 4  # dot products that are summed together
DEF MAX_WIDTH = (MAX_FACTORS // LANES + 1) * LANES  # the factors and the bias

cdef enum:
    AHEAD = 28  # how many ratings before its use a row is prefetched


cdef inline void prefetch_row(const float* row, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t c
    for c in range(0, width, LANES):
        prefetch(row + c)


cdef inline void clear_row(float* row, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t c
    for c in range(0, width, LANES):
        v_store(row + c, v_fill(0.0))


cdef inline void copy_row(float* target, const float* row, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t c
    for c in range(0, width, LANES):
        v_store(target + c, v_load(row + c))


cdef inline void add_row(float* total, const float* row, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t c
    for c in range(0, width, LANES):
        v_store(total + c, v_add(v_load(total + c), v_load(row + c)))


cdef inline void scale_add_row(
    float* row, float scale, const float* addend, Py_ssize_t width
) noexcept nogil:
    """row = scale·row + addend"""
    cdef vec factor = v_fill(scale)
    cdef Py_ssize_t c
    for c in range(0, width, LANES):
        v_store(row + c, v_fma(factor, v_load(row + c), v_load(addend + c)))


cdef inline float dot_row(const float* a, const float* b, Py_ssize_t width) noexcept nogil:
    cdef vec total = v_fill(0.0)
    cdef Py_ssize_t c
    for c in range(0, width, LANES):
        total = v_fma(v_load(a + c), v_load(b + c), total)
    return v_sum(total)


cdef inline void sum_rows(
    float* total, const float* table, const int32_t* indices, Py_ssize_t count, Py_ssize_t ahead,
    Py_ssize_t width,
) noexcept nogil:
    """total = Σ table[indices[n]]. `ahead` more indices must be readable, for prefetching."""
    cdef vec[BLOCK] sums
    cdef const float* row
    cdef const float* later
    cdef Py_ssize_t c, n, k
    if width > BLOCK_LANES:  # memory delivers a long row fastest in one piece
        clear_row(total, width)
        for n in range(count):
            row, later = table + indices[n] * width, table + indices[n + ahead // 2] * width
            for c in range(0, width, LANES):
                prefetch(later + c)
                v_store(total + c, v_add(v_load(total + c), v_load(row + c)))
        return
    for k in range(BLOCK):
        sums[k] = v_fill(0.0)
    for n in range(count):
        row, later = table + indices[n] * width, table + indices[n + ahead] * width
        for k in range(BLOCK):
            if k == 0 or k * LANES < width:
                prefetch(later + k * LANES)
                sums[k] = v_add(sums[k], v_load(row + k * LANES))
    for k in range(BLOCK):
        if k == 0 or k * LANES < width:
            v_store(total + k * LANES, sums[k])


cdef inline void dot_rows(
    float* out, const float* table, const int32_t* indices, Py_ssize_t count, Py_ssize_t size,
    const float* vector, Py_ssize_t width,
) noexcept nogil:
    """out[n] = vector·(the row at table + indices[n]·size), for `count` rounded up to a QUAD."""
    cdef vec[QUAD] totals
    cdef const float* rows[QUAD]
    cdef vec part
    cdef Py_ssize_t first, c, k
    for first in range(0, count, QUAD):
        for k in range(QUAD):
            rows[k], totals[k] = table + indices[min(first + k, count - 1)] * size, v_fill(0.0)
        for c in range(0, width, LANES):
            part = v_load(vector + c)
            for k in range(QUAD):
                totals[k] = v_fma(v_load(rows[k] + c), part, totals[k])
        v_store_sums(out + first, totals[0], totals[1], totals[2], totals[3])
