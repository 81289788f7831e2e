# The items that may be nearest to one item, from 8-bit rows. serving/similar.py has the bounds.

from libc.stdint cimport int8_t, int16_t

DEF BINS_PER_UNIT = 1024


cdef inline int32_t whole_product(
    const int8_t* row, const int16_t* query, Py_ssize_t width
) noexcept nogil:
    """Integers add up alike in any order, so compilers find the vectors themselves."""
    cdef int32_t total = 0
    cdef Py_ssize_t k
    for k in range(width):
        total += <int16_t>row[k] * query[k]
    return total


def near_items(
    const int8_t[:, ::1] codes,
    const float[:, ::1] bounds,
    const int32_t[::1] items,
    const int16_t[::1] query,
    const uint8_t[::1] allowed,
    Py_ssize_t own,
    Py_ssize_t top,
):
    """Allowed items but `own`, among which are the `top` with the highest scores.

    With (scale, error, ceiling) = bounds[n], the score of items[n] is within the error of
    scale · codes[n]·query, and from −1 to the ceiling. Ceilings must not rise, nor `top` be 0.
    """
    found = np.empty(len(items), np.intp)
    cdef Py_ssize_t[::1] near = found
    cdef float[::1] highs = np.empty(len(items), np.float32)
    # A histogram of the scores' lower bounds. The cut is the highest edge that `top` of them reach.
    cdef int32_t[::1] bins = np.zeros(4 * BINS_PER_UNIT, np.int32)
    cdef Py_ssize_t n, count = 0, kept = 0, cut_bin = 0, reaching = 0
    cdef double estimate, low, cut = -2
    with nogil:
        for n in range(items.shape[0]):
            if bounds[n, 2] < cut:
                break
            if not allowed[items[n]] or items[n] == own:
                continue
            estimate = bounds[n, 0] * whole_product(&codes[n, 0], &query[0], codes.shape[1])
            if estimate + bounds[n, 1] < cut:
                continue
            near[count], highs[count] = items[n], estimate + bounds[n, 1]
            count += 1
            low = estimate - bounds[n, 1]
            if cut <= low <= 1:
                bins[<Py_ssize_t>((low + 2) * BINS_PER_UNIT)] += 1
                reaching += 1
                while reaching - bins[cut_bin] >= top:
                    reaching -= bins[cut_bin]
                    cut_bin += 1
                cut = <double>cut_bin / BINS_PER_UNIT - 2
        for n in range(count):
            near[kept] = near[n]
            kept += highs[n] >= cut
    return found[:kept]
