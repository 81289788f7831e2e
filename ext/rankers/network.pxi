# The blend's scores of its candidates. rankers/blend/network.py has the equation.

from libc.math cimport INFINITY

DEF MOST_SIGNALS = 96


@cython.final
cdef class ScoreLoop(Loop):
    cdef const int32_t[:, ::1] candidates
    cdef const float[:, :, ::1] signals
    cdef const float[:, ::1] start, hidden
    cdef const float[::1] means, scales, linear, hidden_bias, output
    cdef const uint8_t[::1] weighed
    cdef float most_deviations
    cdef uint64_t[:, ::1] keys
    cdef int64_t[::1] counts

    cdef void run_range(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        cdef Py_ssize_t user, column, lane
        cdef float[LANES] scores
        cdef vec total
        cdef Best best
        for user in range(first, last):
            best = Best(&self.keys[user, 0], 0, self.keys.shape[1] // 2, key_of(-INFINITY, 0))
            for column in range(0, self.candidates.shape[1], LANES):
                if self.candidates[user, column] < 0:
                    break
                total = v_load(&self.start[user, column])
                if self.weighed[user]:
                    total = v_add(total, self.learned(&self.signals[user, 0, column]))
                v_store(scores, total)
                for lane in range(LANES):
                    if self.candidates[user, column + lane] >= 0:
                        offer(&best, key_of(scores[lane], self.candidates[user, column + lane]))
            self.counts[user] = trim(&best)

    cdef inline vec learned(self, const float* signals) noexcept nogil:
        cdef Py_ssize_t count = self.signals.shape[1], n, unit, k
        cdef vec[MOST_SIGNALS] inputs
        cdef vec[QUAD] sums
        cdef vec total = v_fill(0), x
        cdef const float* weights
        for n in range(count):
            x = v_sub(v_load(signals + n * self.signals.shape[2]), v_fill(self.means[n]))
            x = v_max(v_mul(x, v_fill(self.scales[n])), v_fill(-self.most_deviations))
            inputs[n] = v_min(x, v_fill(self.most_deviations))
            total = v_fma(inputs[n], v_fill(self.linear[n]), total)
        for unit in range(0, self.hidden.shape[0], QUAD):
            weights = &self.hidden[unit, 0]
            for k in range(QUAD):
                sums[k] = v_fill(self.hidden_bias[unit + k])
            for n in range(count):
                for k in range(QUAD):
                    sums[k] = v_fma(inputs[n], v_fill(weights[k * count + n]), sums[k])
            for k in range(QUAD):
                total = v_fma(v_max(sums[k], v_fill(0)), v_fill(self.output[unit + k]), total)
        return total


def best_candidates(found, weights, weighed, float most_deviations, Py_ssize_t top, int threads):
    """The rows, items and scores of each user's `top` best, in no order within a user.

    A user who is not `weighed` has the starting scores. If none is, `weights` may be empty.
    """
    cdef ScoreLoop loop = ScoreLoop()
    cdef Py_ssize_t users = len(found.items), user, n, total = 0
    loop.candidates, loop.signals, loop.start = found.items, found.signals, found.start
    loop.weighed, loop.most_deviations = weighed.view(np.uint8), most_deviations
    if "linear" in weights:
        loop.means, loop.scales = weights["means"], weights["scales"]
        loop.hidden, loop.hidden_bias = weights["hidden"], weights["hidden_bias"]
        loop.linear, loop.output = weights["linear"], weights["output"]
        assert loop.hidden.shape[0] % QUAD == 0 and loop.hidden.shape[1] == loop.signals.shape[1]
    assert loop.signals.shape[1] <= MOST_SIGNALS and loop.candidates.shape[1] % LANES == 0 and top
    loop.keys, loop.counts = np.empty((users, 2 * top), np.uint64), np.empty(users, np.int64)
    loop.run_loop(users, 256, threads)
    for user in range(users):
        total += loop.counts[user]
    best = np.empty(total, np.int64), np.empty(total, np.int32), np.empty(total)
    cdef int64_t[::1] rows = best[0]
    cdef int32_t[::1] items = best[1]
    cdef double[::1] scores = best[2]
    total = 0
    for user in range(users):
        for n in range(loop.counts[user]):
            rows[total], items[total] = user, item_of(loop.keys[user, n])
            scores[total] = score_of(loop.keys[user, n])
            total += 1
    return best
