# SVD++: squared error. The user's one term is their bias.

cdef class SvdppEpoch(FactorEpoch):
    cdef const float[::1] targets  # each level's standardised value
    cdef Rate user_bias

    def __init__(self, const float[::1] targets, Rate user_bias):
        self.targets, self.user_bias = targets, user_bias

    cdef void respond(self, Step* step) noexcept nogil:
        """e = target − b_u − score"""
        cdef float[LANES] wanted
        cdef int k
        for k in range(LANES):
            wanted[k] = self.targets[step.entries[k].level]
        cdef vec error = v_sub(v_sub(v_load(wanted), v_fill(step.state[0])), v_load(step.scores))
        error = v_mul(error, v_load(step.live))
        v_store(step.scores, error)
        step_term(step.state, v_sum(error), step.count, self.user_bias)
