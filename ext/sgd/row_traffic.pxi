# The limit that memory sets on an epoch, for benchmarks/speed.py to compare the models with.

cdef class RowTraffic(FactorEpoch):
    """Reads and writes the same rows as a model's epoch, in the same order, and learns nothing."""

    cdef void update_block(self, Py_ssize_t group, Py_ssize_t stripe) noexcept nogil:
        cdef Py_ssize_t place, n, c, width = self.width
        cdef Py_ssize_t ahead = AHEAD if width <= BLOCK_LANES else AHEAD // 2
        cdef float* table = &self.item_rows[0, 0, 0]
        cdef const int32_t* items = self.partition.items
        cdef const Cell* cell
        cdef const float* later
        cdef float* slot
        cdef float* row
        for place in range(self.groups[group], self.groups[group + 1]):
            slot = &self.slots[place - self.groups[0], 0]
            cell = self.partition.cells + stripe * self.batch_users + place - self.groups[0]
            prefetch_row(slot + self.slots.shape[1], self.slots.shape[1])
            scale_add_row(slot, 0, slot + IMPLICIT * width, width)
            for n in range(cell.start, cell.rated_end):
                row, later = table + items[n] * width, table + items[n + ahead] * width
                for c in range(0, width, LANES):
                    prefetch(later + c)
                    v_store(row + c, v_max(v_load(row + c), v_fill(0.0)))
