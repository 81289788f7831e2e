# SVD++: squared error. The user's one term is their bias.

cdef class SvdppEpoch(FactorEpoch):
    cdef const float[::1] targets  # each level's standardised value
    cdef Rate user_bias

    def __init__(self, targets, Rate user_bias):
        self.targets, self.user_bias = padded(targets), user_bias

    cdef void respond(self, Step* step) noexcept nogil:
        """e = target − b_u − score"""
        cdef vec wanted = v_pick(&self.targets[0], self.targets.shape[0], step.levels)
        cdef vec error = v_sub(v_sub(wanted, v_fill(step.state[0])), v_load(step.scores))
        error = v_mul(error, v_first(step.count))
        v_store(step.scores, error)
        step_term(step.state, v_sum(error), step.count, self.user_bias)
