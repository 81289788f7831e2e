# Random streams keyed by an epoch's key and a user, so that no draw depends on a thread.

cdef inline uint64_t start_stream(uint64_t key, uint64_t index) noexcept nogil:
    """The state of stream number `index`: SplitMix64's output function."""
    cdef uint64_t z = key + (index + 1) * 0x9E3779B97F4A7C15ULL
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


cdef inline uint32_t next_bits(uint64_t* state) noexcept nogil:
    """The high half of Knuth's 64-bit linear congruential generator."""
    state[0] = state[0] * 6364136223846793005ULL + 1442695040888963407ULL
    return <uint32_t>(state[0] >> 32)


cdef inline Py_ssize_t next_below(uint64_t* state, Py_ssize_t limit) noexcept nogil:
    return <Py_ssize_t>((<uint64_t>next_bits(state) * <uint64_t>limit) >> 32)


cdef inline vec v_uniform(uint64_t* state) noexcept nogil:
    """Draws from [0, 1)."""
    cdef float[LANES] draws
    cdef int lane
    for lane in range(LANES):
        draws[lane] = <int32_t>(next_bits(state) >> 8)
    return v_mul(v_load(draws), v_fill(1.0 / 16777216))
