# SVD++: squared error. The user's one term is their bias.

cdef class SvdppEpoch(FactorEpoch):
    cdef const float[::1] targets  # each level's standardised value
    cdef Rate user_bias

    def __init__(self, targets, Rate user_bias):
        self.targets, self.user_bias = padded(targets), user_bias

    cdef void compute_gradients(self, Minibatch* mini) noexcept nogil:
        """e = target − b_u − score"""
        cdef vec target = v_gather(&self.targets[0], self.targets.shape[0], mini.levels)
        cdef vec error = v_sub(v_sub(target, v_fill(mini.state[0])), v_load_sums(mini.scores))
        error = v_mul(error, v_mask(mini.count))
        v_store(mini.scores, error)
        update_term(mini.state, v_sum(error), mini.count, self.user_bias)
