# An epoch in batches of users, as planned by ordrec_cli.models.sgd.schedule. Knows no model.

def split_points(ratings, const int32_t[::1] edges):
    """[user, k]: how many of the user's items come before the item edges[k]."""
    cdef Pairs pairs = pairs_of(ratings)
    cuts = np.zeros((ratings.user_count, edges.shape[0]), np.int32)
    cdef int32_t[:, ::1] out = cuts
    cdef Py_ssize_t user, k, n, end
    for user in range(out.shape[0] if len(ratings) else 0):
        n, end = pairs.offsets[user], pairs.offsets[user + 1]
        for k in range(edges.shape[0]):
            while n < end and pairs.items[n] < edges[k]:
                n += 1
            out[user, k] = n - pairs.offsets[user]
    return cuts


cdef class Batches(Tasks):
    """Runs the same phases on each batch of a Plan."""

    cdef object plan
    cdef Pairs rated
    cdef Pairs unrated  # pairs that count in R(u) and have no rating to learn from
    cdef const int32_t[::1] order  # users, in this epoch's order
    cdef const int64_t[::1] pair_offsets  # how many pairs come before each place in that order
    cdef const int32_t[::1] stripe_ranges  # which range of items each stripe is
    cdef const int32_t[:, ::1] rated_cuts, unrated_cuts  # [user, range]: where that range starts
    cdef Py_ssize_t stripes
    cdef uint64_t key
    # Group g of the current batch is order[groups[g]:groups[g + 1]].
    cdef const int64_t* groups

    cdef int set_plan(self, plan) except -1:
        self.plan, schedule = plan, plan.schedule
        self.order, self.pair_offsets, self.key = plan.order, plan.pair_offsets, plan.key
        self.rated, self.unrated = pairs_of(schedule.rated), pairs_of(schedule.unrated)
        self.rated_cuts, self.unrated_cuts = schedule.rated_cuts, schedule.unrated_cuts
        self.stripe_ranges, self.stripes = schedule.stripe_ranges, schedule.stripes
        return 0

    cdef int run_batches(self, Py_ssize_t phases, Py_ssize_t tasks, int threads) except -1:
        """Phase 0 also finishes the batch before, so a last one has a batch of no users."""
        cdef const int64_t[::1] edges = self.plan.group_edges
        cdef int64_t[MAX_STRIPES + 1] no_users
        cdef Py_ssize_t batch
        for batch in range((edges.shape[0] - 1) // self.stripes):
            self.groups = &edges[batch * self.stripes]
            self.run_phases(phases, tasks, threads)
            self.end_batch()
        for batch in range(self.stripes + 1):
            no_users[batch] = 0
        self.groups = no_users
        return self.run_phases(1, tasks, threads)

    cdef void end_batch(self) noexcept:
        pass
