# MultiMF: a softmax over one score per level. The user's terms are one bias per level.

cdef class MultimfEpoch(FactorEpoch):
    cdef const float[::1] level_bias
    cdef const float[:, ::1] identity
    cdef Rate user_bias

    def __init__(self, const float[::1] level_bias, Rate user_bias):
        self.level_bias, self.user_bias = level_bias, user_bias
        self.identity = padded(np.eye(len(level_bias)))

    cdef void compute_gradients(self, Minibatch* mini) noexcept nogil:
        """∂logP(k)/∂s_r = [r = k] − P(r)"""
        cdef vec mask = v_mask(mini.count), observed, bias, gradient
        cdef Py_ssize_t level
        cdef float* scores
        for level in range(self.rows):
            scores = mini.scores + level * LANES
            bias = v_fill(self.level_bias[level] + mini.state[level])
            v_store(scores, v_add(v_load(scores), bias))
        v_softmax(mini.scores, self.rows)
        for level in range(self.rows):
            scores = mini.scores + level * LANES
            observed = v_gather(&self.identity[level, 0], self.rows, mini.levels)
            gradient = v_mul(mask, v_sub(observed, v_load(scores)))
            v_store(scores, gradient)
            update_term(mini.state + level, v_sum(gradient), mini.count, self.user_bias)
