# The items that may be nearest to one item, from 8-bit rows. serving/similar.py has the bounds.

from libc.stdint cimport int8_t, int16_t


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

    With (scale, error, ceiling) = bounds[n], the score of items[n] is at least −1, within the error
    of scale · codes[n]·query, and at most the ceiling. The ceilings must not rise.
    """
    cdef Py_ssize_t n, count = 0, kept = 0
    cdef uint64_t[::1] keys = np.empty(top, np.uint64)
    cdef Heap heap = Heap(&keys[0], 0, top)
    cdef float[::1] highs = np.empty(len(items), np.float32)
    found = np.empty(len(items), np.int32)
    cdef int32_t[::1] near = found
    cdef float estimate, cut = -2  # `top` items are known to reach the cut
    cdef Bits least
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
            offer(&heap, max(estimate - bounds[n, 1] + 2, 0), items[n])
            if heap.size == top:
                least.bits = heap.keys[0] >> 32
                cut = least.number - 2
        for n in range(count):
            near[kept] = near[n]
            kept += highs[n] >= cut
    return found[:kept].astype(np.intp)
