# Products of a vector with the matrix that has a 1 for each rating.


def sums_by_user(ratings, const double[::1] of_items):
    """Σ of_items[i] over each user's items."""
    cdef Pairs pairs = pairs_of(ratings)
    found = np.empty(ratings.user_count)
    cdef double[::1] out = found
    cdef Py_ssize_t user, n
    cdef double total
    with nogil:
        for user in range(out.shape[0]):
            total = 0
            for n in range(pairs.offsets[user], pairs.offsets[user + 1]):
                total += of_items[pairs.items[n]]
            out[user] = total
    return found


def sums_by_item(ratings, users, const double[::1] of_users, Py_ssize_t item_count):
    """Σ of_users[u] over each item's raters in the slice `users`."""
    cdef Pairs pairs = pairs_of(ratings)
    found = np.zeros(item_count)
    cdef double[::1] out = found
    cdef Py_ssize_t user, n, first = users.start, last = users.stop
    cdef double value
    with nogil:
        for user in range(first, last):
            value = of_users[user]
            for n in range(pairs.offsets[user], pairs.offsets[user + 1]):
                out[pairs.items[n]] += value
    return found
