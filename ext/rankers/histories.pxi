# Users' histories: their order in time, and their events' weights in the blend.

from libc.math cimport ceil, isnan, sqrt
from libc.string cimport memcpy

cdef struct Dated:
    uint64_t key  # by time, and then by a hash of the item
    double time
    int32_t item
    uint8_t level

DEF MOST_PARTS = 3  # of a history, or of what a list leaves out


cdef inline uint64_t time_key(double time, int32_t item) noexcept nogil:
    cdef uint64_t bits
    time += 0.0  # turns −0 into 0
    memcpy(&bits, &time, 8)
    bits ^= <uint64_t>(<int64_t>bits >> 63) | <uint64_t>1 << 63
    return (bits | 0xFF) - (<uint32_t>item * 2654435761u >> 24)


cdef Dated* merge_sort(Dated* rows, Dated* spare, Py_ssize_t count) noexcept nogil:
    """Gives whichever of the two arrays ends up with the sorted rows."""
    cdef Py_ssize_t run = 1, first, n
    cdef Dated *left
    cdef Dated *right
    cdef Dated *middle
    cdef Dated *end
    cdef bint earlier
    while run < count:
        first = 0
        while first < count:
            left, n = rows + first, first
            right = middle = rows + min(first + run, count)
            end = rows + min(first + 2 * run, count)
            while left < middle and right < end:  # with no branch on the comparison
                earlier = (right.key == left.key) & (right.item > left.item)
                earlier |= right.key < left.key
                spare[n] = left[(right - left) * earlier]
                left, right, n = left + 1 - earlier, right + earlier, n + 1
            while left < middle:
                spare[n], left, n = left[0], left + 1, n + 1
            while right < end:
                spare[n], right, n = right[0], right + 1, n + 1
            first += 2 * run
        rows, spare, run = spare, rows, 2 * run
    return rows


cdef struct Part:  # of users' histories
    Pairs pairs
    const double* times
    const uint32_t* seconds  # in their place, from the large dumps


cdef int find_part(Part* part, ratings, times) except -1:
    cdef const double[::1] doubles
    cdef const uint32_t[::1] seconds
    part[0] = Part(pairs_of(ratings), NULL, NULL)
    if times is None or part.pairs.items == NULL:
        return 0
    if times.dtype.kind == "u":
        seconds = times
        part.seconds = &seconds[0]
    else:
        doubles = times
        part.times = &doubles[0]
    return 0


def histories_of(splits, users, bint in_order):
    """The offsets, items, levels and times of some users' ratings in several Ratings.

    A missing time counts as 0. Unless they are wanted `in_order`, oldest first, no time is read.
    """
    cdef Part[MOST_PARTS] parts
    cdef const int32_t[::1] numbers = within(users, splits[0].user_count, -1)
    cdef Py_ssize_t count = len(splits), total = 0, longest = 0, part, user, n, size
    cdef int64_t row
    cdef Part* own
    cdef double time
    assert count <= MOST_PARTS
    for part in range(count):
        find_part(&parts[part], splits[part], splits[part].columns.times if in_order else None)
    offsets = np.zeros(numbers.shape[0] + 1, np.int64)
    cdef int64_t[::1] starts = offsets
    for n in range(numbers.shape[0]):
        user = numbers[n]
        for part in range(count if user >= 0 else 0):
            total += parts[part].pairs.offsets[user + 1] - parts[part].pairs.offsets[user]
        starts[n + 1], longest = total, max(longest, total - starts[n])
    found = offsets, np.empty(total, np.int32), np.empty(total, np.uint8), np.empty(total)
    cdef int32_t[::1] items = found[1]
    cdef uint8_t[::1] levels = found[2]
    cdef double[::1] times = found[3]
    room = bytearray(2 * longest * sizeof(Dated))
    cdef Dated* rows = <Dated*><char*>room
    cdef Dated* ordered
    with nogil:
        for n in range(numbers.shape[0]):
            user, size = numbers[n], 0
            for part in range(count if user >= 0 else 0):
                own = &parts[part]
                for row in range(own.pairs.offsets[user], own.pairs.offsets[user + 1]):
                    time = own.times[row] if own.times else own.seconds[row] if own.seconds else 0
                    rows[size].time = 0 if isnan(time) else time
                    rows[size].item = own.pairs.items[row]
                    rows[size].key = time_key(rows[size].time, rows[size].item)
                    rows[size].level = own.pairs.levels[row]
                    size += 1
            ordered = merge_sort(rows, rows + longest, size) if in_order else rows
            for row in range(starts[n], starts[n + 1]):
                items[row], levels[row], times[row] = ordered.item, ordered.level, ordered.time
                ordered += 1
    return found


# The columns of an event's weights. rankers/blend/signals.py says what they are for.
cdef enum:
    LINKED  # for its item's neighbours, in the plain score
    REACH  # how many of those count
    OWN  # for its item itself, in the plain score
    SHARE  # 1 over the number of events of its pair
    EASE  # the first of EASE's views; the other views and the own signals' terms follow

cdef struct Layout:
    bint ordered, repeats
    Py_ssize_t kinds, ease_views, views, own, first_view, first_own

DEF OWN_DECAYS = 4
DEF LINKED_HISTORY = 500  # a user's newest events whose links count
DEF MOST_VIEWS = 8


cdef Layout layout_of(settings) except *:
    cdef Layout at
    at.ordered, at.repeats, at.kinds = settings.ordered, settings.repeats, settings.kind_count
    at.ease_views, at.views = 1 + at.ordered, 1 + 2 * at.ordered + at.kinds
    at.own, at.first_view = at.repeats * (OWN_DECAYS + at.kinds), EASE + at.ease_views
    at.first_own = at.first_view + at.views
    assert at.views <= MOST_VIEWS
    return at


# Clean arrays of one word for each item, guarded by the GIL. Clearing a new one for each request
# would take longer than the list, where items are many.
cdef list idle_marks = []


cdef borrow_marks(Py_ssize_t size):
    marks = idle_marks.pop() if idle_marks else ()
    return marks if len(marks) >= size else np.zeros(size, np.uint32)


def weigh_events(
    events, weights, settings, Py_ssize_t item_count, double link_budget, float least_reach
):
    """[event, column], given each event's own weight."""
    cdef Layout at = layout_of(settings)
    cdef Pairs pairs = pairs_of(events)
    cdef const float[::1] own = weights
    cdef const double[::1] times = events.times
    cdef bint timed = events.times is not None
    cdef bytes kind_bytes = bytes(settings.kinds)
    cdef const uint8_t* kinds = kind_bytes
    found, marks = np.zeros((len(events), at.first_own + at.own), "f4"), borrow_marks(item_count)
    cdef float[:, ::1] rows = found
    cdef uint32_t[::1] counts = marks
    cdef Py_ssize_t users = events.user_count, user, n, age, kind
    cdef int64_t first, last, event
    cdef double[MOST_VIEWS] totals
    cdef double[OWN_DECAYS] by_basket, decays = [1, 0.97, 0.8, 0.3]
    cdef double slow, fast, fresh
    cdef bint in_last_basket
    cdef float* row
    cdef float* views
    with nogil:
        for user in range(users):
            first, last = pairs.offsets[user], pairs.offsets[user + 1]
            for event in range(first, last):
                counts[pairs.items[event]] += 1
            slow, fast, fresh, in_last_basket = 1, 1, 1, True
            for n in range(OWN_DECAYS):
                by_basket[n] = 1
            for n in range(at.views):
                totals[n] = 0
            for age in range(last - first):
                event = last - 1 - age
                row, kind = &rows[event, 0], kinds[pairs.levels[event]]
                views = row + at.first_view
                if age and not (timed and times[event] == times[event + 1]):
                    in_last_basket = False
                    for n in range(OWN_DECAYS):
                        by_basket[n] = decayed(by_basket[n], decays[n])
                row[SHARE] = 1.0 / counts[pairs.items[event]]
                row[EASE] = own[event] * row[SHARE]
                if at.ordered:
                    row[EASE + 1], slow = row[EASE] * (0.1 + fresh), 1 / sqrt(age + 1)
                    views[1], views[2] = own[event] * fast, own[event] * in_last_basket
                    fast, fresh = decayed(fast, 0.7), decayed(fresh, 0.5 ** (1.0 / 3))
                views[0] = own[event] * slow
                if at.kinds:
                    views[at.views - at.kinds + kind] = slow
                for n in range(at.views):
                    totals[n] += views[n]
                if at.repeats:
                    for n in range(OWN_DECAYS):
                        row[at.first_own + n] = own[event] * by_basket[n]
                    if at.kinds:
                        row[at.first_own + OWN_DECAYS + kind] = 1
            for n in range(at.views):
                totals[n] = 1 / max(totals[n], 1e-9)
            for event in range(first, last):
                row, counts[pairs.items[event]] = &rows[event, 0], 0
                views = row + at.first_view
                for n in range(at.views):
                    views[n] *= totals[n]
                if last - event <= LINKED_HISTORY:
                    row[LINKED] = views[0] + (views[1] if at.ordered else 0)
                    row[REACH] = ceil(link_budget * row[LINKED] / (1 + at.ordered))
                    row[REACH] = max(row[REACH], least_reach)
                row[OWN] = (30 * views[0] + 0.05) * at.repeats
    idle_marks.append(marks)
    return found


cdef inline double decayed(double weight, double decay) noexcept nogil:
    """It ends at 0, since arithmetic on the tiniest numbers is slow."""
    return weight * decay if weight > 1e-30 else 0
