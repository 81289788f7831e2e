# Each item's nearest items in users' sequences. rankers/blend/neighbours.py has the equations.

DEF LINKS = 4  # ways in which two items go together; the last is being in one user's sequence


cdef class NeighbourLoop(RowLoop):
    """Its rows are items, and their entries the numbers of the events that have the item."""

    cdef Pairs log
    cdef const int32_t[::1] users
    cdef const float[:, ::1] weights, by_distance
    cdef const float[::1] scales, mix
    cdef int32_t[:, ::1] neighbours, touched
    cdef uint16_t[:, :, ::1] links
    cdef float[:, :, ::1] sums
    cdef uint64_t[:, ::1] keys

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        cdef Py_ssize_t item
        for item in range(first, last):
            self.keep_nearest(task, item, self.add_up(task, item))

    cdef Py_ssize_t add_up(self, Py_ssize_t task, Py_ssize_t item) noexcept nogil:
        """Sum the item's links to all others, and count those others."""
        cdef Py_ssize_t window = self.by_distance.shape[0] // 2, count = 0, link
        cdef int64_t entry, event, other, start, stop
        cdef int32_t user, found
        cdef float both
        cdef float* sums
        cdef const float* by_distance
        for entry in range(self.pairs.offsets[item], self.pairs.offsets[item + 1]):
            event = self.pairs.items[entry]
            user = self.users[event]
            start = max(self.log.offsets[user], event - window)
            stop = min(self.log.offsets[user + 1], event + window + 1)
            for other in range(start, stop):
                found = self.log.items[other]
                if found == item:
                    continue
                sums = &self.sums[task, found, 0]
                self.touched[task, count] = found
                count += sums[LINKS - 1] == 0
                by_distance = &self.by_distance[other - event + window, 0]
                both = self.weights[event, 0] * self.weights[other, 0]
                for link in range(LINKS - 1):
                    sums[link] += by_distance[link] * both
                sums[LINKS - 1] += self.weights[event, 1] * self.weights[other, 1]
        return count

    cdef void keep_nearest(self, Py_ssize_t task, Py_ssize_t item, Py_ssize_t count) noexcept nogil:
        cdef Best best = Best(&self.keys[task, 0], 0, self.neighbours.shape[1], 0)
        cdef Py_ssize_t n, link
        cdef int32_t other
        cdef float total
        for n in range(count):
            other, total = self.touched[task, n], 0
            for link in range(LINKS):
                self.sums[task, other, link] *= self.scales[item] * self.scales[other]
                total += self.mix[link] * self.sums[task, other, link]
            offer(&best, key_of(total, other))
        quicksort(best.keys, trim(&best))
        for n in range(best.size):
            other = self.neighbours[item, n] = item_of(best.keys[n])
            for link in range(LINKS):
                self.links[item, n, link] = to_bfloat(self.sums[task, other, link])
        for n in range(count):
            for link in range(LINKS):
                self.sums[task, self.touched[task, n], link] = 0


def find_neighbours(
    events, by_item, weights, by_distance, scales, mix, Py_ssize_t count, int threads
):
    """[item, count] of neighbours, strongest first and then −1, and their links in bfloat16.

    `weights` is [event, 2]: for the links that `by_distance` [2·window + 1, 3] gives, and for the
    last link. They must be above 0.
    """
    cdef NeighbourLoop loop = NeighbourLoop()
    items = by_item.user_count
    loop.log, loop.users, loop.weights = pairs_of(events), events.users, weights
    loop.by_distance, loop.scales, loop.mix = by_distance, scales, mix
    loop.neighbours = neighbours = np.full((items, count), -1, np.int32)
    loop.links = links = np.zeros((items, count, LINKS), np.uint16)
    loop.sums = np.zeros((threads, items, LINKS), np.float32)
    loop.touched = np.zeros((threads, items + 1), np.int32)
    loop.keys = np.zeros((threads, 2 * count), np.uint64)
    loop.run_rows(by_item, 20, 1 << 19, threads)
    return neighbours, links
