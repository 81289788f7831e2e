# A sparse matrix, or its transpose, times a tall dense one.

@cython.final
cdef class SparseProduct(Tasks):
    """Each task has its own columns, so no sum depends on the number of threads."""

    cdef const int64_t[::1] offsets
    cdef const int32_t[::1] indices
    cdef const float[::1] weights
    cdef const float[:, ::1] dense
    cdef float[:, ::1] out
    cdef Py_ssize_t tasks, first_row, last_row
    cdef bint transposed

    cdef void run_task(self, Py_ssize_t phase, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t size = self.out.shape[1], row, c
        cdef Py_ssize_t first = size // LANES * task // self.tasks * LANES
        cdef Py_ssize_t width = size // LANES * (task + 1) // self.tasks * LANES - first
        cdef int64_t entry, last = self.indices.shape[0] - 1
        cdef const float* dense = &self.dense[0, first]
        cdef float* out = &self.out[0, first]
        cdef const float* scattered = <const float*>out if self.transposed else dense
        cdef const float* source
        cdef float* target
        cdef vec weight
        for row in range(self.first_row, self.last_row):
            source, target = dense + row * size, out + row * size
            for entry in range(self.offsets[row], self.offsets[row + 1]):
                prefetch_row(scattered + self.indices[min(entry + 8, last)] * size, width)
                if self.transposed:
                    target = out + self.indices[entry] * size
                else:
                    source = dense + self.indices[entry] * size
                weight = v_fill(self.weights[entry])
                for c in range(0, width, LANES):
                    v_store(target + c, v_fma(weight, v_load(source + c), v_load(target + c)))


def add_sparse_product(out, offsets, indices, weights, dense, bint transposed, int threads):
    """out += A·dense, or Aᵀ·dense, for A in compressed rows. Both are `aligned_zeros`."""
    cdef SparseProduct loop = SparseProduct()
    cdef Py_ssize_t rows = len(offsets) - 1, width = out.shape[1]
    assert width == dense.shape[1] and width % LANES == 0 and len(indices) == len(weights)
    assert rows == len(dense if transposed else out)
    loop.offsets, loop.indices, loop.weights = offsets, indices, weights
    loop.dense, loop.out, loop.transposed = dense, out, transposed
    loop.tasks = max(1, min(threads, width // (2 * LANES), len(indices) * width >> 18))
    while width and len(indices) and loop.last_row < rows:  # in parts, so that Ctrl-C is seen
        loop.first_row, loop.last_row = loop.last_row, min(loop.last_row + (1 << 14), rows)
        loop.run_phases(1, loop.tasks, threads)
