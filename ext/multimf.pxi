# MultiMF: a softmax over one score per level. The user's terms are one bias per level.

cdef class MultimfEpoch(FactorEpoch):
    cdef const float[::1] level_bias
    cdef const float[:, ::1] identity
    cdef Rate user_bias

    def __init__(self, const float[::1] level_bias, Rate user_bias):
        self.level_bias, self.user_bias = level_bias, user_bias
        self.identity = padded(np.eye(len(level_bias)))

    cdef void respond(self, Step* step) noexcept nogil:
        """∂logP(k)/∂s_r = [r = k] − P(r)"""
        cdef vec live = v_first(step.count), observed, bias, gradient
        cdef Py_ssize_t level
        cdef float* scores
        for level in range(self.rows):
            scores = step.scores + level * LANES
            bias = v_fill(self.level_bias[level] + step.state[level])
            v_store(scores, v_add(v_load(scores), bias))
        v_softmax(step.scores, self.rows)
        for level in range(self.rows):
            scores = step.scores + level * LANES
            observed = v_pick(&self.identity[level, 0], self.rows, step.levels)
            gradient = v_mul(live, v_sub(observed, v_load(scores)))
            v_store(scores, gradient)
            step_term(step.state + level, v_sum(gradient), step.count, self.user_bias)
