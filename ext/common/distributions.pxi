# Small steps of every prediction. NumPy would take longer to start on each than a list can spare.

from libc.math cimport exp, log, sqrt


def within(numbers, Py_ssize_t count, int32_t otherwise):
    """The numbers in int32, with `otherwise` for each that is not from 0 to `count` − 1."""
    found = np.array(numbers, np.int32)
    cdef int32_t[::1] own = found
    cdef Py_ssize_t n
    for n in range(own.shape[0]):
        own[n] = own[n] if 0 <= own[n] < count else otherwise
    return found


def weighted(const double[:, :] probabilities, const double[:] weights):
    """Σ P(r)·weights[r] of each row."""
    assert probabilities.shape[1] == weights.shape[0]
    found = np.empty(probabilities.shape[0])
    cdef double[::1] out = found
    cdef Py_ssize_t n, level
    cdef double total
    with nogil:
        for n in range(out.shape[0]):
            total = 0
            for level in range(weights.shape[0]):
                total += probabilities[n, level] * weights[level]
            out[n] = total
    return found


def spread(const double[:, :] probabilities, const double[:] points):
    """The standard deviation of each distribution over `points`."""
    found = weighted(probabilities, points)
    cdef double[::1] out = found
    cdef Py_ssize_t n, level
    cdef double total, miss
    with nogil:
        for n in range(out.shape[0]):
            total = 0
            for level in range(points.shape[0]):
                miss = points[level] - out[n]
                total += probabilities[n, level] * miss * miss
            out[n] = sqrt(total)
    return found


# NumPy's exp and log round differently on different processors, and SciPy is slow to import.
def entropy_terms(const double[:, :] probabilities):
    """−P·log P of each, which is 0 for a P of 0."""
    found = np.empty_like(probabilities)
    cdef double[:, :] out = found
    cdef Py_ssize_t n, level
    cdef double chance
    with nogil:
        for n in range(out.shape[0]):
            for level in range(out.shape[1]):
                chance = probabilities[n, level]
                out[n, level] = 0 if chance == 0 else -chance * log(chance)
    return found


def logistic(const double[:] values):
    """1/(1 + exp(−x)) of each."""
    found = np.empty(values.shape[0])
    cdef double[::1] out = found
    cdef Py_ssize_t n
    for n in range(out.shape[0]):
        out[n] = 1 / (1 + exp(-values[n]))
    return found
