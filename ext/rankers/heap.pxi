# Keeping the highest-scoring items of many, and numbers in 16 bits.

cdef union Bits:
    float number
    uint32_t bits


cdef inline uint16_t to_bfloat(float number) noexcept nogil:
    cdef Bits both
    both.number = number
    return (both.bits + 0x8000) >> 16


cdef inline float from_bfloat(uint16_t bits) noexcept nogil:
    cdef Bits both
    both.bits = <uint32_t>bits << 16
    return both.number


cdef struct Heap:  # of keys, with the least at the root
    uint64_t* keys
    Py_ssize_t size, room


cdef inline int32_t item_of(uint64_t key) noexcept nogil:
    return <int32_t>~<uint32_t>key


cdef inline void sift_down(Heap* heap, uint64_t key) noexcept nogil:
    """Put the key in place of the root."""
    cdef Py_ssize_t node = 0, child = 1
    while child < heap.size:
        child += child + 1 < heap.size and heap.keys[child + 1] < heap.keys[child]
        if key <= heap.keys[child]:
            break
        heap.keys[node] = heap.keys[child]
        node, child = child, 2 * child + 1
    heap.keys[node] = key


cdef inline void offer(Heap* heap, float score, int32_t item) noexcept nogil:
    """A score of 0 or more orders as its bits do. Ties go to the earlier item."""
    cdef Bits both
    both.number = score
    cdef uint64_t key = <uint64_t>both.bits << 32 | ~<uint32_t>item
    cdef Py_ssize_t node = heap.size
    if heap.size == heap.room:
        if key > heap.keys[0]:
            sift_down(heap, key)
        return
    heap.size += 1
    while node and key < heap.keys[(node - 1) // 2]:
        heap.keys[node] = heap.keys[(node - 1) // 2]
        node = (node - 1) // 2
    heap.keys[node] = key


cdef inline Py_ssize_t drain(Heap* heap, int32_t* items) noexcept nogil:
    """Write the items, best first, and count them."""
    cdef Py_ssize_t count = heap.size
    while heap.size:
        heap.size -= 1
        items[heap.size] = item_of(heap.keys[0])
        sift_down(heap, heap.keys[heap.size])
    return count
