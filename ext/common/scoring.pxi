# What prediction needs from a trained model's rows.

from libc.math cimport exp, sqrt


cdef class _UserVectors(RowLoop):
    cdef Pairs unrated
    cdef const float[:, ::1] explicit, implicit
    cdef float[:, ::1] out
    cdef Py_ssize_t width

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        cdef Py_ssize_t user, count
        cdef float[MAX_WIDTH] unrated_total
        cdef float* total
        for user in range(first, last):
            total = &self.out[user, 0]
            count = self.sum_items(total, &self.pairs, user, last)
            if self.unrated.items != NULL:
                count += self.sum_items(unrated_total, &self.unrated, user, last)
                add_row(total, unrated_total, self.width)
            scale_add_row(total, 1 / sqrt(max(count, 1)), &self.explicit[user, 0], self.width)

    @cython.final
    cdef Py_ssize_t sum_items(
        self, float* total, const Pairs* pairs, Py_ssize_t user, Py_ssize_t last
    ) noexcept nogil:
        cdef Py_ssize_t first = pairs.offsets[user], end = pairs.offsets[user + 1]
        cdef Py_ssize_t ahead = min(<Py_ssize_t>AHEAD, pairs.offsets[last] - end)
        sum_rows(total, &self.implicit[0, 0], pairs.items + first, end - first, ahead, self.width)
        return end - first


def user_vectors(rated, unrated, factors, int threads):
    """factors.vectors[u] = p_u + |R(u)|^(-1/2)·Σ x_j, where R(u) joins the two sets of pairs."""
    cdef _UserVectors loop = _UserVectors()
    loop.unrated = pairs_of(unrated)
    loop.explicit, loop.implicit, loop.out = factors.users, factors.implicit, factors.vectors
    loop.width = round_up(factors.count + 1, LANES)
    loop.run_rows(rated, 8, (1 << 28) // loop.width, threads)


cdef class _PairScores(Loop):
    cdef const float[:, ::1] vectors
    cdef const float[:, :, ::1] item_rows
    cdef const int32_t[::1] users, items
    cdef double[:, ::1] out

    cdef void run_range(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        cdef Py_ssize_t n, row, later, rows = self.item_rows.shape[1], width = self.vectors.shape[1]
        for n in range(first, last):
            later = min(n + AHEAD, last - 1)
            prefetch_row(&self.item_rows[self.items[later], 0, 0], rows * width)
            prefetch_row(&self.vectors[self.users[later], 0], width)
            for row in range(rows):
                self.out[n, row] = dot_row(
                    &self.item_rows[self.items[n], row, 0], &self.vectors[self.users[n], 0], width
                )


def pair_scores(vectors, item_rows, users, items, int threads):
    """out[n, row] = item_rows[items[n], row]·vectors[users[n]]"""
    cdef _PairScores loop = _PairScores()
    out = np.empty((len(users), item_rows.shape[1]))
    loop.vectors, loop.item_rows, loop.out = vectors, item_rows, out
    loop.users, loop.items = users, items
    loop.run_loop(len(users), 1 + (1 << 18) // item_rows.shape[1], threads)
    return out


cdef class _Softmax(Loop):
    cdef double[:, ::1] scores

    cdef void run_range(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        cdef Py_ssize_t n, level, levels = self.scores.shape[1]
        cdef double top, total
        for n in range(first, last):
            top, total = self.scores[n, 0], 0
            for level in range(levels):
                top = max(top, self.scores[n, level])
            for level in range(levels):
                self.scores[n, level] = exp(max(self.scores[n, level] - top, -600.0))
                total += self.scores[n, level]
            for level in range(levels):
                self.scores[n, level] /= total


def softmax(scores, int threads):
    """Turn each row of scores into probabilities above zero, in place."""
    cdef _Softmax loop = _Softmax()
    loop.scores = scores
    loop.run_loop(len(scores), 1 << 17, threads)
    return scores
