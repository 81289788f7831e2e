# Maths on sixteen floats at a time.

DEF HUGE_PAGE = 1 << 19  # floats

cdef extern from "common/simd.h" nogil:
    ctypedef struct vec:
        pass
    vec v_load(const float* source)
    vec v_load_once(const float* source)  # v_load, but with AVX2 not repeated for each use
    vec v_load_halves(const uint16_t* source)  # from float16 that is finite
    vec v_repeat_bfloats(const uint16_t* four)  # from bfloat16, four times over
    void v_store(float* target, vec a)
    vec v_fill(float a)
    vec v_add(vec a, vec b)
    vec v_sub(vec a, vec b)
    vec v_mul(vec a, vec b)
    vec v_div(vec a, vec b)
    vec v_sqrt(vec a)
    vec v_min(vec a, vec b)
    vec v_max(vec a, vec b)
    vec v_fma(vec a, vec b, vec c)  # a·b + c
    vec v_less(vec a, vec b)  # 1 where a < b, else 0
    vec v_into_exponent(vec a)  # the bits of each lane, shifted left by 23
    vec v_bits(vec a)  # the bits of each lane, read as an integer
    float v_sum(vec a)
    void v_store_sums(float* four, vec a, vec b, vec c, vec d)
    vec v_load_sums(const float* source)  # v_load, but need not wait for v_store_sums to land
    vec v_mask(int count)  # 1 in the first `count` lanes, else 0
    # Lane k is table[indices[k]]. The table must have room for LANES floats, whatever its size.
    vec v_gather(const float* table, int size, const uint8_t* indices)
    void prefetch(const void* address)
    unsigned flush_denormals()
    void restore_denormals(unsigned before)
    enum: UPDATE_BLOCK


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t step) noexcept nogil:
    return (count + step - 1) // step * step


def aligned_zeros(*shape):
    """A float32 array whose rows each start a cache line: the last axis is padded to one."""
    *outer, width = shape
    padded = (*outer, round_up(width, LANES))
    size = math.prod(padded)
    block, room = 4 * LANES, size
    if size >= 2 * HUGE_PAGE:  # Linux gives an array huge pages only where it covers whole ones
        block, room = HUGE_PAGE, round_up(size, HUGE_PAGE)
    store = np.zeros(room + block, dtype=np.float32)
    cdef const float[::1] view = store  # a quicker way to its address than `ctypes`
    skip = -<object><size_t>&view[0] % (4 * block) // 4
    return store[skip:skip + size].reshape(padded)


cdef inline vec v_exp(vec x) noexcept nogil:
    """exp(x) = 2^n · exp(r) with |r| ≤ ln(2)/2, to about 3e-7. x is clamped to ±40."""
    # Adding 1.5·2^23 rounds to a whole number n, and leaves n + 127 in the low bits.
    cdef vec rounder = v_fill(12582912.0 + 127.0)
    x = v_min(v_max(x, v_fill(-40.0)), v_fill(40.0))
    cdef vec biased = v_fma(x, v_fill(1.44269504), rounder)
    cdef vec n = v_sub(biased, rounder)
    cdef vec r = v_fma(n, v_fill(2.12194440e-4), v_fma(n, v_fill(-0.693359375), x))
    cdef vec square = v_mul(r, r)
    # Taylor's series in pairs of terms, which do not wait for each other.
    cdef vec series = v_fma(r, v_fill(1.0 / 120), v_fill(1.0 / 24))
    series = v_fma(square, v_fill(1.0 / 720), series)
    series = v_fma(square, series, v_fma(r, v_fill(1.0 / 6), v_fill(0.5)))
    series = v_fma(square, series, v_add(r, v_fill(1.0)))
    return v_mul(series, v_into_exponent(biased))


cdef inline vec v_log(vec x) noexcept nogil:
    """log(x) = n·ln(2) + 2·atanh((m − 1)/(m + 1)), for x = 2^n·m > 0 with m within √2 of 1."""
    # The bits of x are about 2^23·(127 + log₂ x). The rounding is as in v_exp, but to −n.
    cdef vec rounder = v_fill(12582912.0 + 127.0), one = v_fill(1.0)
    cdef vec biased = v_add(v_fma(v_bits(x), v_fill(-1.0 / 8388608), v_fill(126.914)), rounder)
    cdef vec m = v_mul(x, v_into_exponent(biased))
    cdef vec s = v_div(v_sub(m, one), v_add(m, one)), square = v_mul(s, s)
    cdef vec series = v_fma(square, v_fill(2.0 / 7), v_fill(2.0 / 5))
    series = v_fma(square, v_fma(square, series, v_fill(2.0 / 3)), v_fill(2.0))
    return v_fma(s, series, v_mul(v_sub(rounder, biased), v_fill(0.69314718)))


cdef inline vec v_polynomial(vec x, const float* coefficients, int degree) noexcept nogil:
    """Σ coefficients[k]·x^k, for an even degree. The even and odd terms are summed side by side."""
    cdef vec square = v_mul(x, x), even = v_fill(coefficients[degree])
    cdef vec odd = v_fill(coefficients[degree - 1])
    cdef int k
    for k in range(degree - 2, 0, -2):
        even = v_fma(square, even, v_fill(coefficients[k]))
        odd = v_fma(square, odd, v_fill(coefficients[k - 1]))
    return v_fma(x, odd, v_fma(square, even, v_fill(coefficients[0])))


cdef inline vec v_sigmoid(vec x) noexcept nogil:
    return v_div(v_fill(1.0), v_add(v_fill(1.0), v_exp(v_sub(v_fill(0.0), x))))


cdef inline void v_softmax(float* scores, Py_ssize_t levels) noexcept nogil:
    """Turn scores[level, lane] into probabilities over the levels, in place."""
    cdef vec top = v_load(scores), total = v_fill(0.0), weight
    cdef Py_ssize_t level
    for level in range(1, levels):
        top = v_max(top, v_load(scores + level * LANES))
    for level in range(levels):
        weight = v_exp(v_sub(v_load(scores + level * LANES), top))
        v_store(scores + level * LANES, weight)
        total = v_add(total, weight)
    total = v_div(v_fill(1.0), total)
    for level in range(levels):
        v_store(scores + level * LANES, v_mul(v_load(scores + level * LANES), total))
