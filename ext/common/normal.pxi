# The normal distribution: its CDF, the probability of an interval, and draws.
#
# Vectors of floats serve most intervals. Scalar doubles serve those far out or very narrow.

from libc.math cimport erfc, exp, expm1, log, log1p, sqrt

cdef enum:
    CDF_LIMIT = 8  # Φ is tabulated over ±CDF_LIMIT
    CDF_STEPS = 32  # pieces per unit
    CDF_PIECES = 2 * CDF_LIMIT * CDF_STEPS

cdef double ROOT_TWO_PI = 2.5066282746310002
cdef double[CDF_PIECES + 1][4] cdf_cubics


cdef void tabulate_cdf() noexcept:
    """Cubic Hermite pieces, right to 2e-9 and several times quicker than erfc."""
    cdef double[2] value, slope
    cdef double x, rise
    cdef int piece, end
    for piece in range(CDF_PIECES + 1):
        for end in range(2):
            x = <double>(piece + end) / CDF_STEPS - CDF_LIMIT
            value[end] = erfc(-x / sqrt(2.0)) / 2
            slope[end] = exp(-x * x / 2) / ROOT_TWO_PI / CDF_STEPS
        rise = value[1] - value[0]
        cdf_cubics[piece][0], cdf_cubics[piece][1] = value[0], slope[0]
        cdf_cubics[piece][2] = 3 * rise - 2 * slope[0] - slope[1]
        cdf_cubics[piece][3] = slope[0] + slope[1] - 2 * rise


tabulate_cdf()


cdef inline double normal_cdf(double x) noexcept nogil:
    cdef double place = (x + CDF_LIMIT) * CDF_STEPS
    place = place if place > 0 else 0  # also for NaN
    place = place if place < CDF_PIECES else <double>CDF_PIECES
    cdef const double* cubic = cdf_cubics[<int>place]
    place -= <int>place
    return cubic[0] + place * (cubic[1] + place * (cubic[2] + place * cubic[3]))


cdef inline double log_far_tail(double x) noexcept nogil:
    """log Φ(x) for x below −6, by the asymptotic series."""
    cdef double small = 1 / (x * x)
    return -x * x / 2 - log(-x * ROOT_TWO_PI) + log1p(small * (small * (3 - 15 * small) - 1))


cdef double log_interval(double low, double high) noexcept nogil:
    """log(Φ(high) − Φ(low)), mirrored into the lower tail, where Φ keeps its digits."""
    cdef double near = min(high, -low), far = min(low, -high), tail
    if near < -6:
        tail = log_far_tail(near)
        return tail + log(-expm1(log_far_tail(far) - tail))
    return log(normal_cdf(near) - normal_cdf(far))


cdef inline double open_uniform(uint64_t* stream) noexcept nogil:
    return (next_bits(stream) + 0.5) * (1.0 / 4294967296.0)


cdef inline bint accept(uint64_t* stream, double cost) noexcept nogil:
    """True with probability exp(−cost)."""
    cdef double draw = open_uniform(stream)
    return draw < 1 - cost or draw < exp(-cost)


cdef double truncated_normal(uint64_t* stream, double low, double high) noexcept nogil:
    """An exact draw from between the bounds, however far out, by rejection (Robert, 1995).

    It is slow for a wide interval that reaches far to both sides of 0.
    """
    cdef double side = 1.0 if low + high > 0 else -1.0, draw, rate
    if not low < high:  # never loop on NaN
        return low
    low, high = max(low, -high), max(high, -low)
    cdef double nearest = max(low, 0.0)
    if (high - low) * (nearest + 1) < 2.5:
        while True:
            draw = low + (high - low) * open_uniform(stream)
            if accept(stream, (draw - nearest) * (draw + nearest) / 2):
                return side * draw
    rate = (low + sqrt(low * low + 4)) / 2
    while True:
        draw = low - log(open_uniform(stream)) / rate
        if draw <= high and accept(stream, (draw - rate) * (draw - rate) / 2):
            return side * draw


# A least-squares fit to log Φ(−x) on [0, 7], at Chebyshev points weighted by 1/(1 + x²)
cdef float[11] LOG_TAIL = [
    -0.69314706, -0.7978916, -0.3182529, -0.036509503, 0.0050430726, -0.00017948869,
    -0.000110535446, 2.9703424e-05, -3.7533878e-06, 2.4961636e-07, -6.986714e-09,
]
# Odeh and Evans (1974): Φ⁻¹(1 − p) = r − numerator(r)/denominator(r), with r = √(−2·log p)
cdef float[5] QUANTILE_NUMERATOR = [
    0.322232431088, 1, 0.342242088547, 0.0204231210245, 0.453642210148e-4,
]
cdef float[5] QUANTILE_DENOMINATOR = [
    0.099348462606, 0.588581570495, 0.531103462366, 0.10353775285, 0.0038560700634,
]


# Φ and Φ⁻¹ are long chains of dependent operations. Several short loops over a few vectors let the
# processor overlap them, where one long loop would wait.
DEF INTERVALS = 4 * LANES

cdef struct Intervals:
    Py_ssize_t count
    float[INTERVALS] low, high
    # Φ(low), Φ(high) − Φ(low) and 1 − Φ(high), once mirrored so that the centre is at most 0
    float[INTERVALS] below, mass, above
    float[INTERVALS] precise  # 1, or 0 if too far out or too narrow for floats, or past `count`


cdef inline vec v_log_tail(vec x) noexcept nogil:
    """log Φ(−|x|), to 1e-6 near the centre and 1e-5 far out. |x| is clamped to 7."""
    return v_polynomial(v_min(v_max(x, v_sub(v_fill(0.0), x)), v_fill(7.0)), LOG_TAIL, 10)


cdef inline vec v_sign(vec negative) noexcept nogil:
    """−1 where `negative` is 1, and 1 where it is 0"""
    return v_fma(negative, v_fill(-2.0), v_fill(1.0))


cdef inline bint measure_intervals(Intervals* these) noexcept nogil:
    """Fill in the rest from the count and the bounds. Returns whether all are precise."""
    cdef float[INTERVALS] nears
    cdef vec zero = v_fill(0.0), one = v_fill(1.0), all_precise = zero
    cdef vec low, high, near, positive, tail, at_most, mass, precise
    cdef Py_ssize_t n, count = these.count
    for n in range(0, count, LANES):
        low, high = v_load(these.low + n), v_load(these.high + n)
        near = v_min(high, v_sub(zero, low))
        v_store(nears + n, near)
        v_store(these.above + n, v_log_tail(near))
        v_store(these.below + n, v_log_tail(v_min(low, v_sub(zero, high))))
    for n in range(0, count, LANES):
        v_store(these.above + n, v_exp(v_load(these.above + n)))
        v_store(these.below + n, v_exp(v_load(these.below + n)))
    for n in range(0, count, LANES):
        near = v_load(nears + n)
        positive = v_less(zero, near)
        tail = v_mul(v_sign(positive), v_load(these.above + n))
        at_most = v_add(positive, tail)
        mass = v_sub(at_most, v_load(these.below + n))
        precise = v_mul(v_less(v_fill(-4.5), near), v_less(at_most, v_mul(v_fill(128.0), mass)))
        precise = v_mul(precise, v_mask(min(LANES, count - n)))
        v_store(these.mass + n, mass)
        v_store(these.above + n, v_sub(v_sub(one, positive), tail))
        v_store(these.precise + n, precise)
        all_precise = v_add(all_precise, precise)
    return v_sum(all_precise) == count


cdef inline void log_masses(float* out, Intervals* these) noexcept nogil:
    """log(Φ(high) − Φ(low)), which is kept finite. `out` has room for whole vectors."""
    cdef bint all_precise = measure_intervals(these)
    cdef double value
    cdef Py_ssize_t n
    for n in range(0, these.count, LANES):
        v_store(out + n, v_log(v_max(v_load(these.mass + n), v_fill(1e-30))))
    if not all_precise:
        for n in range(these.count):
            if not these.precise[n]:
                value = log_interval(these.low[n], these.high[n])
                out[n] = value if value > -1e30 else -1e30


cdef inline void draw_24_bits(float* out, Py_ssize_t count, uint64_t* stream) noexcept nogil:
    """Whole numbers below 2^24, in pairs from SplitMix64, whose outputs need not wait in turn."""
    cdef uint64_t[INTERVALS] pairs
    cdef Py_ssize_t n, half = (count + 1) // 2
    next_bits(stream)
    for n in range(half):
        pairs[n] = start_stream(stream[0], n)
    for n in range(half):
        out[2 * n], out[2 * n + 1] = <int32_t>(pairs[n] >> 40), <int32_t>(pairs[n] & 0xFFFFFF)


cdef inline void invert(float* out, const Intervals* these) noexcept nogil:
    """Turn `draw_24_bits` into Φ⁻¹(below + uniform·mass), worked out from the nearer tail.

    A uniform has 24 bits, so 3e-8 of the mass is out of reach at each end.
    """
    cdef float[INTERVALS] signs
    cdef vec uniform, mass, below, above, r, excess, half_step = v_fill(0.5 / 16777216)
    cdef Py_ssize_t n, count = these.count
    for n in range(0, count, LANES):
        uniform, mass = v_mul(v_load(out + n), v_fill(1.0 / 16777216)), v_load(these.mass + n)
        below = v_fma(v_add(uniform, half_step), mass, v_load(these.below + n))
        above = v_fma(v_sub(v_sub(v_fill(1.0), uniform), half_step), mass, v_load(these.above + n))
        v_store(signs + n, v_sign(v_less(below, above)))
        v_store(out + n, v_min(below, above))
    for n in range(0, count, LANES):
        v_store(out + n, v_log(v_load(out + n)))
    for n in range(0, count, LANES):
        r = v_sqrt(v_mul(v_fill(-2.0), v_load(out + n)))
        excess = v_div(
            v_polynomial(r, QUANTILE_NUMERATOR, 4), v_polynomial(r, QUANTILE_DENOMINATOR, 4)
        )
        v_store(out + n, v_mul(v_sub(r, excess), v_load(signs + n)))


cdef inline void draw_within(
    float* out, Intervals* these, uint64_t key, Py_ssize_t first
) noexcept nogil:
    """Turn `draw_24_bits` into a truncated standard normal for each interval.

    `out` has room for whole vectors. An interval that needs more bits gets stream `first` + n.
    """
    cdef uint64_t stream
    cdef bint all_precise = measure_intervals(these)
    cdef vec low, high, draws
    cdef Py_ssize_t n
    invert(out, these)
    for n in range(0, these.count, LANES):
        low, high = v_load(these.low + n), v_load(these.high + n)
        draws = v_mul(v_load(out + n), v_sign(v_less(v_fill(0.0), v_add(low, high))))
        v_store(out + n, v_min(v_max(draws, low), high))
    if not all_precise:
        for n in range(these.count):
            if not these.precise[n]:
                stream = start_stream(key, first + n)
                out[n] = truncated_normal(&stream, these.low[n], these.high[n])


cdef class _Normals(Loop):
    cdef float[:, ::1] out
    cdef uint64_t key

    cdef void run_range(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        cdef Py_ssize_t row, k
        cdef uint64_t stream
        cdef Intervals whole_line
        whole_line.count = INTERVALS
        for k in range(INTERVALS):
            whole_line.below[k], whole_line.mass[k], whole_line.above[k] = 0, 1, 0
        for row in range(first, last):
            stream = start_stream(self.key, row)
            for k in range(0, self.out.shape[1], INTERVALS):
                draw_24_bits(&self.out[row, k], INTERVALS, &stream)
                invert(&self.out[row, k], &whole_line)


def normals(uint64_t key, Py_ssize_t count, int threads):
    """Standard normal draws. NumPy's would take a third of a sweep, on one thread."""
    cdef _Normals loop = _Normals()
    loop.key = key
    loop.out = out = np.empty((count // 256 + 1, 256), np.float32)
    loop.run_loop(len(out), 1 << 11, threads)
    return out.ravel()[:count]
