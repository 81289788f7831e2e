"""The per-rating loops of the simulator: drawing ratings, and printing them as dump lines."""

from libc.math cimport log
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

import numpy as np

cdef enum:
    DRAWS_PER_ITEM = 8  # misses before a heavy user takes the most popular item left
    LONGEST_LINE = 48
    DATE_LENGTH = 10
    DAY = 86400
    ODD_SCORE_PERCENT = 5


cdef inline double uniform(uint64_t* state) noexcept nogil:
    """A draw strictly between 0 and 1, by SplitMix64."""
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t z = state[0]
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return (<int64_t>((z ^ (z >> 31)) >> 12) + 0.5) / 4503599627370496.0


def alias_table(const double[::1] weights):
    """Walker's table: draw a slot evenly, keep it with its probability, else take its alias."""
    scaled = np.asarray(weights) / np.mean(weights)
    aliases = np.arange(len(scaled), dtype=np.int32)
    cdef double[::1] probability = scaled
    cdef int32_t[::1] alias = aliases
    cdef list light = np.flatnonzero(scaled < 1).tolist()
    cdef list heavy = np.flatnonzero(scaled >= 1).tolist()
    cdef int32_t slot, donor
    while light and heavy:
        slot, donor = light.pop(), heavy.pop()
        alias[slot] = donor
        probability[donor] -= 1 - probability[slot]
        (light if probability[donor] < 1 else heavy).append(donor)
    return scaled.astype(np.float32), aliases


def draw_items(
    const int64_t[::1] offsets,
    const int64_t[::1] reserved,
    const float[::1] probability,
    const int32_t[::1] alias,
    const int32_t[::1] by_popularity,
    uint64_t state,
):
    """Distinct items for each user u, starting with those in reserved[u]:reserved[u + 1]."""
    cdef Py_ssize_t user, row, cursor, _attempt, item = 0, user_count = offsets.shape[0] - 1
    result = np.empty(offsets[user_count], np.int32)
    cdef int32_t[::1] items = result
    cdef uint8_t[::1] taken = np.zeros(probability.shape[0], np.uint8)
    cdef double point
    with nogil:
        for user in range(user_count):
            cursor = 0
            for row in range(offsets[user], offsets[user + 1]):
                item = reserved[user] + row - offsets[user]
                if item >= reserved[user + 1]:
                    for _attempt in range(DRAWS_PER_ITEM):
                        point = uniform(&state) * probability.shape[0]
                        item = min(<Py_ssize_t>point, probability.shape[0] - 1)
                        if point - item >= probability[item]:
                            item = alias[item]
                        if not taken[item]:
                            break
                    while taken[item]:
                        item = by_popularity[cursor]
                        cursor += 1
                taken[item] = 1
                items[row] = <int32_t>item
            for row in range(offsets[user], offsets[user + 1]):
                taken[items[row]] = 0
    return result


def score_items(
    const int64_t[::1] offsets,
    const int32_t[::1] items,
    const float[:, ::1] user_vectors,
    const float[:, ::1] item_vectors,
):
    """The dot product of each rating's user and item."""
    result = np.empty(items.shape[0], np.float32)
    cdef float[::1] scores = result
    cdef Py_ssize_t user, row, factor
    cdef float total
    with nogil:
        for user in range(offsets.shape[0] - 1):
            for row in range(offsets[user], offsets[user + 1]):
                total = 0
                for factor in range(user_vectors.shape[1]):
                    total += user_vectors[user, factor] * item_vectors[items[row], factor]
                scores[row] = total
    return result


def draw_levels(
    const int64_t[::1] offsets,
    const float[::1] scores,
    const double[:, ::1] thresholds,
    uint64_t state,
):
    """How many of its user's thresholds each score passes, after logistic noise."""
    result = np.empty(scores.shape[0], np.uint8)
    cdef uint8_t[::1] levels = result
    cdef Py_ssize_t user, row, cut
    cdef double probability, noisy
    cdef uint8_t level
    with nogil:
        for user in range(offsets.shape[0] - 1):
            for row in range(offsets[user], offsets[user + 1]):
                probability = uniform(&state)
                noisy = scores[row] + log(probability / (1 - probability))
                level = 0
                for cut in range(thresholds.shape[1]):
                    level += noisy > thresholds[user, cut]
                levels[row] = level
    return result


def draw_times(const int64_t[::1] offsets, int32_t days, uint64_t state):
    """Rising times in seconds, from a day when each user joins up to the last day."""
    result = np.empty(offsets[offsets.shape[0] - 1], np.int32)
    cdef int32_t[::1] times = result
    cdef Py_ssize_t user, row
    cdef double joined, step
    with nogil:
        for user in range(offsets.shape[0] - 1):
            joined = uniform(&state) * 0.9 * days * DAY
            step = (<double>days * DAY - joined) / (offsets[user + 1] - offsets[user])
            for row in range(offsets[user], offsets[user + 1]):
                times[row] = <int32_t>(joined + step * (row - offsets[user] + uniform(&state) / 2))
    return result


cdef inline char* put_number(char* out, unsigned int number, char after) noexcept nogil:
    cdef int digits = 1, place
    cdef uint64_t limit = 10
    while number >= limit:
        digits += 1
        limit *= 10
    for place in range(digits - 1, -1, -1):
        out[place] = c"0" + number % 10
        number //= 10
    out[digits] = after
    return out + digits + 1


cdef inline char* put_two_digits(char* out, unsigned int number, char after) noexcept nogil:
    out[0] = c"0" + number // 10
    out[1] = c"0" + number % 10
    out[2] = after
    return out + 3


def netflix_lines(
    const int32_t[::1] users,
    const int32_t[::1] stars,
    const int32_t[::1] days,
    const uint8_t[::1] calendar,
):
    """Lines `user,stars,date`. The calendar holds ten characters for each day."""
    text = np.empty(LONGEST_LINE * (users.shape[0] + 1), np.uint8)
    cdef uint8_t[::1] buffer = text
    cdef char* start = <char*>&buffer[0]
    cdef char* out = start
    cdef Py_ssize_t row
    with nogil:
        for row in range(users.shape[0]):
            out = put_number(out, users[row], c",")
            out = put_number(out, stars[row], c",")
            memcpy(out, &calendar[DATE_LENGTH * days[row]], DATE_LENGTH)
            out[DATE_LENGTH] = c"\n"
            out += DATE_LENGTH + 1
    return text[:out - start].data


def ymusic_lines(
    Py_ssize_t first_user,
    const int64_t[::1] offsets,
    const int32_t[::1] items,
    const uint8_t[::1] levels,
    const int32_t[::1] times,
    uint64_t state,
):
    """Each user's `user|count` line and ratings. A score rounds, halves up, to its level."""
    text = np.empty(LONGEST_LINE * (items.shape[0] + offsets.shape[0]), np.uint8)
    cdef uint8_t[::1] buffer = text
    cdef char* start = <char*>&buffer[0]
    cdef char* out = start
    cdef Py_ssize_t user, row
    cdef int score
    with nogil:
        for user in range(offsets.shape[0] - 1):
            out = put_number(out, first_user + user, c"|")
            out = put_number(out, offsets[user + 1] - offsets[user], c"\n")
            for row in range(offsets[user], offsets[user + 1]):
                score = 10 * levels[row]
                if 100 * uniform(&state) < ODD_SCORE_PERCENT:
                    score += <int>(10 * uniform(&state)) - 5
                out = put_number(out, items[row], c"\t")
                out = put_number(out, min(max(score, 0), 100), c"\t")
                out = put_number(out, times[row] // DAY, c"\t")
                out = put_two_digits(out, times[row] % DAY // 3600, c":")
                out = put_two_digits(out, times[row] % 3600 // 60, c":")
                out = put_two_digits(out, times[row] % 60, c"\n")
    return text[:out - start].data
