# The normal distribution: its CDF, the probability of an interval, and draws.

from libc.math cimport copysign, erfc, exp, expm1, fabs, log, log1p, sqrt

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


cdef struct Likelihood:  # exp(logarithm)·product, so that most factors need no log
    double logarithm
    double product


cdef inline void add_interval(Likelihood* total, double low, double high) noexcept nogil:
    """Multiply by Φ(high) − Φ(low), mirrored into the lower tail, where Φ keeps its digits."""
    cdef double near = min(high, -low), far = min(low, -high), tail
    if near < -6:
        tail = log_far_tail(near)
        total.logarithm += tail + log(-expm1(log_far_tail(far) - tail))
        return
    total.product *= normal_cdf(near) - normal_cdf(far)
    if total.product < 1e-200:
        total.logarithm += log(total.product)
        total.product = 1


cdef inline double open_uniform(uint64_t* stream) noexcept nogil:
    return (next_bits(stream) + 0.5) * (1.0 / 4294967296.0)


cdef inline bint accept(uint64_t* stream, double cost) noexcept nogil:
    """True with probability exp(−cost)."""
    cdef double draw = open_uniform(stream)
    return draw < 1 - cost or draw < exp(-cost)


cdef double truncated_normal(uint64_t* stream, double low, double high) noexcept nogil:
    """An exact draw from between the bounds, however far out, by rejection (Robert, 1995)."""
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
    if low > -0.3:
        rate = (low + sqrt(low * low + 4)) / 2
        while True:
            draw = low - log(open_uniform(stream)) / rate
            if draw <= high and accept(stream, (draw - rate) * (draw - rate) / 2):
                return side * draw
    while True:
        draw = standard_normal(stream)
        if low < draw < high:
            return side * draw


cdef enum:
    LAYERS = 128

cdef double TAIL_START = 3.442619855899, LAYER_AREA = 9.91256303526217e-3
cdef double[LAYERS + 1] layer_edges


cdef void stack_layers() noexcept:
    """Marsaglia and Tsang's ziggurat: layers of equal area under exp(−x²/2)."""
    cdef double height = exp(-TAIL_START * TAIL_START / 2)
    cdef int layer
    layer_edges[0], layer_edges[1], layer_edges[<int>LAYERS] = LAYER_AREA / height, TAIL_START, 0
    for layer in range(2, LAYERS):
        height += LAYER_AREA / layer_edges[layer - 1]
        layer_edges[layer] = sqrt(-2 * log(height))


stack_layers()


cdef inline double standard_normal(uint64_t* stream) noexcept nogil:
    cdef uint32_t bits, layer
    cdef double draw, outer, inner
    while True:
        bits = next_bits(stream)
        layer = bits % LAYERS
        outer, inner = layer_edges[layer], layer_edges[layer + 1]
        draw = outer * <int32_t>(bits - layer) * (1.0 / 2147483648.0)
        if fabs(draw) < inner:
            return draw
        if layer == 0:
            return copysign(truncated_normal(stream, TAIL_START, 1e30), draw)
        outer, inner = exp(-outer * outer / 2), exp(-inner * inner / 2)
        if outer + open_uniform(stream) * (inner - outer) < exp(-draw * draw / 2):
            return draw


cdef class _Normals(Loop):
    cdef float[:, ::1] out
    cdef uint64_t key

    cdef void run_range(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        cdef Py_ssize_t row, k
        cdef uint64_t stream
        cdef float* out
        for row in range(first, last):
            stream, out = start_stream(self.key, row), &self.out[row, 0]
            for k in range(self.out.shape[1]):
                out[k] = standard_normal(&stream)


def normals(uint64_t key, Py_ssize_t count, int threads):
    """Standard normal draws. NumPy's would take a third of a sweep, on one thread."""
    cdef _Normals loop = _Normals()
    loop.key = key
    loop.out = out = np.empty((count // 256 + 1, 256), np.float32)
    loop.run_loop(len(out), 1 << 11, threads)
    return out.ravel()[:count]
