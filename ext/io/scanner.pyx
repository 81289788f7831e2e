"""Turns lines of text into numbers: a dump's by a pattern, and a plain table's field by field."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memchr

import numpy as np

cpdef enum:
    BLANK
    HEADER
    ROW
    BAD

cpdef enum:  # what to make of a field
    NUMBER
    TEXT

cdef enum:
    PLAIN = -1
    NOT_PLAIN = -2

cdef enum:
    MAX_DIGITS = 9  # always fits 32 bits
    MAX_WIDE_DIGITS = 18  # and 64
    RECENT = 251

cdef struct Recent:  # a short text of a field, and its code
    uint64_t key
    int32_t code


cdef inline bint is_space(char byte) noexcept nogil:
    return byte == c" " or byte == c"\t" or byte == c"\r"


cdef bint matches(
    const char* text, const char* end, const char* pattern, int32_t* numbers, Py_ssize_t stride
) noexcept nogil:
    """Whether the text fits the pattern. Its numbers are written `stride` apart."""
    cdef const char* start
    cdef int32_t number
    while pattern[0]:
        if pattern[0] == c"#" or c"1" <= pattern[0] <= c"9":
            start, number = text, 0
            while text < end and text - start < MAX_DIGITS and c"0" <= text[0] <= c"9":
                number = number * 10 + (text[0] - c"0")
                text += 1
            if pattern[0] != c"#":
                if text - start != pattern[0] - c"0":
                    return False
            elif text == start or (start[0] == c"0" and text - start > 1):
                return False
            numbers[0] = number
            numbers += stride
        elif text < end and text[0] == pattern[0]:
            text += 1
        else:
            return False
        pattern += 1
    return text == end


def scan(bytes text not None, bytes header not None, bytes row not None, Py_ssize_t max_line):
    """The kind of each line that ends in a newline, and its numbers as [field, line].

    A pattern describes a line: `#` is a number of 1 to 9 digits with no leading zero, a digit from
    1 to 9 is a number of exactly that many digits, and any other byte stands for itself.
    """
    cdef Py_ssize_t line, line_count = text.count(b"\n")
    field_count = max([sum([byte in b"#123456789" for byte in one]) for one in (header, row)])
    kind_array = np.empty(line_count, np.uint8)
    number_array = np.zeros((max(field_count, 1), line_count), np.int32)
    cdef uint8_t[::1] kinds = kind_array
    cdef int32_t[:, ::1] numbers = number_array
    cdef const char* header_pattern = header
    cdef const char* row_pattern = row
    cdef const char* start = text
    cdef const char* text_end = start + len(text)
    cdef const char* newline
    cdef const char* end
    with nogil:
        for line in range(line_count):
            newline = <const char*>memchr(start, c"\n", text_end - start)
            end = newline
            while end > start and is_space((end - 1)[0]):
                end -= 1
            if newline - start > max_line:
                kinds[line] = BAD
            elif end == start:
                kinds[line] = BLANK
            elif matches(start, end, row_pattern, &numbers[0, line], line_count):
                kinds[line] = ROW
            elif matches(start, end, header_pattern, &numbers[0, line], line_count):
                kinds[line] = HEADER
            else:
                kinds[line] = BAD
            start = newline + 1
    return kind_array, number_array


cdef inline Py_ssize_t leading_digits(const uint8_t* text, int64_t* number) noexcept nogil:
    """How many of eight bytes start as digits, and their number, with no branch for each byte."""
    cdef uint64_t ones = 0x0101010101010101ULL, word = 0, others
    cdef Py_ssize_t n, count
    for n in range(8):
        word |= <uint64_t>text[n] << 8 * n
    word ^= c"0" * ones
    others = ((word + (128 - 10) * ones) | word) >> 7 & ones  # 1 in each byte that is 10 or more
    count = ((others - 1) & ~others & ones) * ones >> 56
    if count:
        word <<= 8 * (8 - count)
        # Neighbours are joined into numbers of two digits, then four, then eight.
        word = (10 * word + (word >> 8)) & 0x00FF00FF00FF00FFULL
        word = (100 * word + (word >> 16)) & 0x0000FFFF0000FFFFULL
        number[0] = (10000 * word + (word >> 32)) & 0xFFFFFFFFULL
    return count


cdef Py_ssize_t split_lines(
    const uint8_t* text,
    const uint8_t* end,
    const uint8_t* stop,
    Py_ssize_t step,
    const uint8_t* kinds,
    int64_t[:, ::1] values,
    Py_ssize_t* rows,
) noexcept nogil:
    """Gives PLAIN, NOT_PLAIN, or the position of a NUMBER that is not one."""
    cdef Py_ssize_t row = 0, field, width = values.shape[0], n
    cdef const uint8_t* at = text
    cdef const uint8_t* start
    cdef int64_t number
    while at < end:
        if at[0] == c"\n":
            at += 1
            continue
        if row == values.shape[1]:
            return NOT_PLAIN
        for field in range(width):
            start, number = at, 0
            if kinds[field] == NUMBER:
                if end - at > 8:
                    at += leading_digits(at, &number)
                while <uint8_t>(at[0] - c"0") < 10 and at - start < MAX_WIDE_DIGITS:
                    number = number * 10 + (at[0] - c"0")
                    at += 1
                if at == start or (start[0] == c"0" and at - start > 1):
                    return field
                if at[0] != stop[0] and at[0] != c"\n":
                    return field
            else:
                while at[0] != stop[0] and at[0] >= c" " and at[0] != c'"':
                    at += 1
                if at == start and stop[0] == c" ":  # a run of spaces is one delimiter
                    return NOT_PLAIN
                number = <int64_t>(start - text) << 32 | (at - start)
            values[field, row] = number
            if field + 1 < width:
                for n in range(step):
                    if at[n] != stop[n]:
                        return NOT_PLAIN
                at += step
        if at[0] != c"\n":
            return NOT_PLAIN
        at += 1
        row += 1
    rows[0] = row
    return PLAIN


def split_fields(bytes text not None, bytes delimiter not None, const uint8_t[::1] kinds):
    """The fields of lines that end in a newline, as [field, row]. Empty lines give none.

    A NUMBER is a whole number as Python spells it. A TEXT is its span, start·2³² + length. Gives
    None for a quote, a control character or a row of another width, and the field's position if a
    NUMBER is not one. Threads may run this at once.
    """
    if not text.endswith(b"\n") or b"\n" in delimiter:  # the loops rely on a newline to stop
        return None
    cdef Py_ssize_t rows = 0, size = len(text), step = len(delimiter), outcome
    array = np.empty((len(kinds), size // len(kinds) + 1), np.int64)
    cdef int64_t[:, ::1] values = array
    cdef const uint8_t* start = text
    cdef const uint8_t* stop = delimiter
    with nogil:
        outcome = split_lines(start, start + size, stop, step, &kinds[0], values, &rows)
    if outcome == PLAIN:
        return array[:, :rows]
    return None if outcome == NOT_PLAIN else outcome


def code_texts(bytes text not None, const int64_t[::1] spans, dict codes not None):
    """The code of each of the text's spans in `codes`, which grows.

    A few short texts, such as 3.5, can fill a column. `recent` spares them the dict.
    """
    array = np.empty(len(spans), np.int32)
    cdef int32_t[::1] found = array
    cdef const uint8_t* start
    cdef Py_ssize_t row, length, n
    cdef uint64_t key
    cdef Recent[RECENT] recent
    for n in range(RECENT):
        recent[n].key = 0
    for row in range(len(spans)):
        start, length, key = <const uint8_t*>text + (spans[row] >> 32), <int32_t>spans[row], 0
        if length < 8:
            key = 1
            for n in range(length):
                key = key << 8 | start[n]
            if recent[key % RECENT].key == key:
                found[row] = recent[key % RECENT].code
                continue
        found[row] = codes.setdefault(start[:length], len(codes))
        if key:
            recent[key % RECENT] = Recent(key, found[row])
    return array
