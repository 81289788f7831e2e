# An epoch in batches of users, as planned by ordrec_cli.models.schedule. Knows no model.

cdef struct Pairs:  # user u's items are items[offsets[u]:offsets[u + 1]], in rising order
    const int64_t* offsets
    const int32_t* items
    const uint8_t* levels


cdef Pairs pairs_of(ratings) except *:
    """Pointers into a Ratings, which the caller must keep alive."""
    cdef const int64_t[::1] offsets = ratings.offsets
    cdef const int32_t[::1] items = ratings.items
    cdef const uint8_t[::1] levels = ratings.levels
    if items.shape[0] == 0:
        return Pairs(&offsets[0], NULL, NULL)
    return Pairs(&offsets[0], &items[0], &levels[0])


cdef inline int64_t first_from(const Pairs* pairs, Py_ssize_t user, int32_t item) noexcept nogil:
    """The position of the user's first pair whose item is at least `item`."""
    cdef int64_t low = pairs.offsets[user], count = pairs.offsets[user + 1] - low, half
    if count == 0:
        return low
    while count > 1:  # a bisection with no branch to mispredict
        half = count >> 1
        low += half * (pairs.items[low + half - 1] < item)
        count -= half
    return low + (pairs.items[low] < item)


cdef class Batches(Work):
    """Runs phases of one task per stripe on each batch of a Plan."""

    cdef object plan
    cdef Pairs rated
    cdef Pairs unrated  # pairs that count in R(u) and have no rating to learn from
    cdef const int32_t[::1] order  # users, in this epoch's order
    cdef const int64_t[::1] reach  # how many pairs come before each place in that order
    cdef const int32_t[:, ::1] stripe_items  # each stripe's first item, and one past its last
    cdef Py_ssize_t stripes
    cdef uint64_t key
    # Group g of the current batch is order[groups[g]:groups[g + 1]].
    cdef const int64_t* groups

    cdef int follow(self, plan) except -1:
        self.plan = plan
        self.rated, self.unrated = pairs_of(plan.rated), pairs_of(plan.unrated)
        self.order, self.reach, self.key = plan.order, plan.reach, plan.key
        self.stripe_items = plan.stripe_items
        self.stripes = self.stripe_items.shape[0]
        return 0

    cdef int run_batches(self, Py_ssize_t phases, int threads) except -1:
        cdef const int64_t[::1] edges = self.plan.group_edges
        cdef Py_ssize_t batch
        for batch in range((edges.shape[0] - 1) // self.stripes):
            self.groups = &edges[batch * self.stripes]
            self.run_phases(phases, self.stripes, threads)
        return 0
