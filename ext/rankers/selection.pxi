# Keeping the highest-scoring items of many, and numbers in 16 bits.

cdef union Bits:
    float number
    uint32_t bits


cdef inline uint16_t to_bfloat(float number) noexcept nogil:
    cdef Bits both
    both.number = number
    return (both.bits + 0x8000) >> 16


cdef inline float from_bits(uint32_t bits) noexcept nogil:
    cdef Bits both
    both.bits = bits
    return both.number


cdef inline uint64_t key_of(float score, int32_t item) noexcept nogil:
    """Keys order as their scores do. Ties go to the earlier item."""
    cdef Bits both
    both.number = score
    both.bits ^= <uint32_t>(<int32_t>both.bits >> 31) | 0x80000000u
    return <uint64_t>both.bits << 32 | ~<uint32_t>item


cdef inline int32_t item_of(uint64_t key) noexcept nogil:
    return <int32_t>~<uint32_t>key


cdef inline float score_of(uint64_t key) noexcept nogil:
    cdef uint32_t bits = key >> 32
    return from_bits(bits ^ (<uint32_t>(<int32_t>~bits >> 31) | 0x80000000u))


# The `wanted` highest keys so far, in no order, among others. A heap would take several times as
# long, since the processor cannot foresee its comparisons.
cdef struct Best:
    uint64_t* keys  # with room for twice `wanted`
    Py_ssize_t size, wanted
    uint64_t cut  # a key that is no higher cannot be among the best


cdef inline void offer(Best* best, uint64_t key) noexcept nogil:
    best.keys[best.size] = key
    best.size += key > best.cut
    if best.size == 2 * best.wanted:
        trim(best)


cdef inline Py_ssize_t trim(Best* best) noexcept nogil:
    """Drop all but the best, and count those."""
    if best.size > best.wanted:
        best.size, best.cut = best.wanted, quickselect(best.keys, best.size, best.wanted - 1)
    return best.size


cdef uint64_t quickselect(uint64_t* keys, Py_ssize_t count, Py_ssize_t place) noexcept nogil:
    """The key that falling order would put at `place`. It is put there, after the higher ones."""
    cdef Py_ssize_t above
    while count > 1:
        above = partition(keys, count)
        if above == place:
            break
        if above < place:
            keys, count, place = keys + above + 1, count - above - 1, place - above - 1
        else:
            count = above
    return keys[place]


cdef void quicksort(uint64_t* keys, Py_ssize_t count) noexcept nogil:
    """Into falling order."""
    cdef Py_ssize_t above
    while count > 1:
        above = partition(keys, count)
        quicksort(keys, above)
        keys, count = keys + above + 1, count - above - 1


cdef inline Py_ssize_t partition(uint64_t* keys, Py_ssize_t count) noexcept nogil:
    """Put the keys that are above one drawn at random before it, and count them."""
    cdef Py_ssize_t n = ((keys[0] + count) * 0x9E3779B97F4A7C15ull >> 32) * count >> 32, above = 0
    cdef uint64_t pivot = keys[n], key
    keys[n] = keys[count - 1]
    for n in range(count - 1):
        key = keys[n]
        keys[n] = keys[above]
        keys[above] = key
        above += key > pivot
    keys[count - 1] = keys[above]
    keys[above] = pivot
    return above
