# Copying a batch's pairs into cells, so that each later pass reads them in a straight line.

from libc.string cimport memcpy

cdef enum:
    PADDING = 64  # spare entries after each stripe, since loops run over by whole vectors

cdef struct Cell:  # one user's entries in one stripe: rated ones, then unrated ones
    int32_t start
    int32_t rated_end
    int32_t end

cdef struct Partition:  # a batch's cells and their entries, ordered by stripe, then user
    Py_ssize_t users
    Cell* cells
    int32_t* items
    uint8_t* levels


cdef class PartitionedBatches(Batches):
    cdef list buffers
    cdef Partition partition, last_partition
    cdef Py_ssize_t batch_users, rated_count, per_step

    cdef int set_plan(self, plan) except -1:
        Batches.set_plan(self, plan)
        self.batch_users, self.rated_count = plan.schedule.batch_users, len(plan.schedule.rated)
        self.buffers = []
        self.partition, self.last_partition = self.new_partition(), self.new_partition()
        return 0

    cdef Partition new_partition(self) except *:
        size = self.plan.batch_pairs + PADDING * self.stripes
        cdef int32_t[:, ::1] cells = np.zeros((self.batch_users * self.stripes, 3), np.int32)
        cdef int32_t[::1] items = np.zeros(size, np.int32)
        cdef uint8_t[::1] levels = np.zeros(size, np.uint8)
        self.buffers += [cells, items, levels]
        return Partition(0, <Cell*>&cells[0, 0], &items[0], &levels[0])

    cdef void end_batch(self) noexcept:
        self.partition.users = self.groups[self.stripes] - self.groups[0]
        self.partition, self.last_partition = self.last_partition, self.partition

    @cython.final
    cdef void fill_partition(self, Py_ssize_t first_stripe, Py_ssize_t stripes) noexcept nogil:
        """Fill the stripes' cells. Ratings that need several steps start from a random one."""
        cdef const int32_t* users = &self.order[self.groups[0]]
        cdef const int32_t* ranges = &self.stripe_ranges[first_stripe]
        cdef const int32_t* cuts
        cdef Py_ssize_t batch = self.groups[self.stripes] - self.groups[0]
        cdef Py_ssize_t slot, user, later, k, n, at, count, cut
        cdef Py_ssize_t[MAX_STRIPES] ends
        cdef int64_t first
        cdef uint64_t stream
        cdef Cell* cell
        for k in range(stripes):
            ends[k] = PADDING * ranges[k]
        for slot in range(batch):
            for k in range(stripes):
                ends[k] += self.rated_cuts[users[slot], ranges[k]]
                if self.unrated.items != NULL:
                    ends[k] += self.unrated_cuts[users[slot], ranges[k]]
        for slot in range(batch):
            user, later = users[slot], users[min(slot + 3, batch - 1)]
            prefetch(self.rated.offsets + users[min(slot + 8, batch - 1)])
            cuts = &self.rated_cuts[user, 0]
            for k in range(stripes):
                first = self.rated.offsets[later] + self.rated_cuts[later, ranges[k]]
                prefetch(self.rated.items + first)
                prefetch(self.rated.items + first + LANES)
                prefetch(self.rated.levels + first)
                first = self.rated.offsets[user] + cuts[ranges[k]]
                at, count, cut = ends[k], cuts[ranges[k] + 1] - cuts[ranges[k]], 0
                if count > self.per_step:
                    stream = start_stream(self.key, user * self.stripes + first_stripe + k)
                    cut = next_below(&stream, count)
                    self.copy(at, first + cut, count - cut)
                    self.copy(at + count - cut, first, cut)
                else:
                    self.copy(at, first, count)
                cell = self.partition.cells + (first_stripe + k) * self.batch_users + slot
                cell.start, cell.rated_end = at, at + count
                at += count
                if self.unrated.items != NULL:
                    first = self.unrated.offsets[user]
                    for n in range(
                        self.unrated_cuts[user, ranges[k]], self.unrated_cuts[user, ranges[k] + 1]
                    ):
                        self.partition.items[at] = self.unrated.items[first + n]
                        at += 1
                cell.end = ends[k] = at

    @cython.final
    cdef inline void copy(self, Py_ssize_t at, int64_t first, Py_ssize_t count) noexcept nogil:
        """Whole vectors are much faster than exact lengths. Later cells overwrite the excess."""
        cdef Py_ssize_t n = 0
        if first + count + LANES > self.rated_count:
            memcpy(self.partition.items + at, self.rated.items + first, 4 * count)
            memcpy(self.partition.levels + at, self.rated.levels + first, count)
            return
        while True:
            memcpy(self.partition.items + at + n, self.rated.items + first + n, 4 * LANES)
            memcpy(self.partition.levels + at + n, self.rated.levels + first + n, LANES)
            n += LANES
            if n >= count:
                return
