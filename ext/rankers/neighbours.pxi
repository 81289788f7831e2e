# Each item's nearest items in users' sequences. rankers/blend/neighbours.py has the equations.

DEF LINKS = 4  # ways in which two items go together; the last is being in one user's sequence


cdef inline void prefetch_bytes(const void* start, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t offset
    for offset in range(0, size, 64):
        prefetch(<const char*>start + offset)


# One item's links to the others, by open addressing. Most items meet few others, so their table
# stays in the cache. Where it has a slot for every item, no two share one.
cdef struct LinkTable:
    int32_t* items  # by slot, from 1; 0 where it is free
    float* sums  # [slot, link]
    int32_t* used  # the slots that are not free
    Py_ssize_t count
    uint32_t mask


cdef inline uint32_t slot_of(const LinkTable* table, int32_t item) noexcept nogil:
    cdef uint32_t slot = <uint32_t>item * 2654435761u & table.mask
    # Taken by another item. As two tests, it would be two branches that cannot be foreseen.
    while <int64_t>table.items[slot] * (table.items[slot] - item - 1):
        slot = (slot + 1) & table.mask
    return slot


@cython.final
cdef class NeighbourLoop(RowLoop):
    """Its rows are items, and their entries the numbers of the events that have the item."""

    cdef Pairs log
    cdef const int32_t[::1] users
    cdef const float[:, ::1] weights, by_distance
    cdef float[LINKS] mix
    cdef int32_t[:, ::1] neighbours, items, used
    cdef uint16_t[:, :, ::1] links
    cdef float[:, :, ::1] sums
    cdef uint64_t[:, ::1] keys

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        cdef Py_ssize_t item, size, most
        cdef LinkTable table
        table.items, table.used = &self.items[task, 0], &self.used[task, 0]
        table.sums = &self.sums[task, 0, 0]
        for item in range(first, last):
            most = self.pairs.offsets[item + 1] - self.pairs.offsets[item]
            most, size = most * self.by_distance.shape[0], 1
            while size < min(4 * most, self.items.shape[1]):
                size *= 2
            table.mask = size - 1
            table.count = self.add_up(table, item)
            self.keep_nearest(table, item, &self.keys[task, 0])

    cdef Py_ssize_t add_up(self, LinkTable table, Py_ssize_t item) noexcept nogil:
        """Sum the item's links to all items, and count those."""
        cdef Py_ssize_t window = self.by_distance.shape[0] // 2, events = self.users.shape[0]
        cdef Py_ssize_t count = 0, link
        cdef int64_t entry, event, other, start, stop
        cdef uint32_t slot
        cdef float[LINKS] own, terms
        cdef const int32_t* items = self.log.items
        cdef const float* weights = &self.weights[0, 0]
        cdef const float* by_distance
        cdef float* sums
        for entry in range(self.pairs.offsets[item], self.pairs.offsets[item + 1]):
            event = self.pairs.items[min(entry + 1, events - 1)]
            start = max(event - window, 0)
            stop = min(start + min(2 * window, 128), events)
            prefetch(&self.users[event])
            prefetch_bytes(items + start, 4 * (stop - start))
            prefetch_bytes(weights + 2 * start, 8 * (stop - start))
            event = self.pairs.items[entry]
            start = max(self.log.offsets[self.users[event]], event - window)
            stop = min(self.log.offsets[self.users[event] + 1], event + window + 1)
            by_distance = &self.by_distance[start - event + window, 0]
            for link in range(LINKS):
                own[link] = weights[2 * event + (link == LINKS - 1)]
            for other in range(start, stop):
                slot = slot_of(&table, items[other])
                table.used[count], count = slot, count + (table.items[slot] == 0)
                table.items[slot], sums = items[other] + 1, table.sums + LINKS * <Py_ssize_t>slot
                for link in range(LINKS):
                    terms[link] = weights[2 * other + (link == LINKS - 1)] * own[link]
                for link in range(LINKS):
                    terms[link] = sums[link] + terms[link] * by_distance[link]
                for link in range(LINKS):
                    sums[link] = terms[link]
                by_distance += LINKS
        return count

    cdef void keep_nearest(self, LinkTable table, Py_ssize_t item, uint64_t* keys) noexcept nogil:
        """It leaves the table empty."""
        cdef Best best = Best(keys, 0, self.neighbours.shape[1], 0)
        cdef Py_ssize_t n, link, slot
        cdef int32_t other
        cdef float total
        for n in range(table.count):
            slot, total = table.used[n], 0
            for link in range(LINKS):
                total += self.mix[link] * table.sums[LINKS * slot + link]
            other = table.items[slot] - 1
            offer(&best, key_of(total, other) * (other != item))
        quicksort(best.keys, trim(&best))
        for n in range(best.size):
            other = self.neighbours[item, n] = item_of(best.keys[n])
            slot = slot_of(&table, other)
            for link in range(LINKS):
                self.links[item, n, link] = to_bfloat(table.sums[LINKS * slot + link])
        for n in range(table.count):
            slot = table.used[n]
            table.items[slot] = 0
            for link in range(LINKS):
                table.sums[LINKS * slot + link] = 0


def find_neighbours(events, by_item, weights, by_distance, mix, Py_ssize_t count, int threads):
    """[item, count] of neighbours, strongest first and then −1, and their links in bfloat16.

    Two events add the product of their `weights` [event, 2] and of `by_distance` [2·window + 1,
    link]. The second weight is for the last link, and the first for the others.
    """
    cdef NeighbourLoop loop = NeighbourLoop()
    items = by_item.user_count
    slots = 1 << (items - 1).bit_length()
    loop.log, loop.users, loop.weights = pairs_of(events), events.users, weights
    loop.by_distance, loop.mix = by_distance, mix
    loop.neighbours = neighbours = np.full((items, count), -1, np.int32)
    loop.links = links = np.zeros((items, count, LINKS), np.uint16)
    loop.items = np.zeros((threads, slots), np.int32)
    loop.sums = np.zeros((threads, slots, LINKS), np.float32)
    loop.used = np.zeros((threads, items + 1), np.int32)
    loop.keys = np.zeros((threads, 2 * count), np.uint64)
    loop.run_rows(by_item, 20, 1 << 19, threads)
    return neighbours, links
