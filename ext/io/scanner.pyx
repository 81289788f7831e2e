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
    SKIP
    NUMBER
    TEXT

cdef enum:
    MAX_DIGITS = 9  # always fits 32 bits
    MAX_WIDE_DIGITS = 18  # and 64
    RECENT = 251

cdef struct Recent:  # a short text of a field, and its code
    uint64_t key
    int64_t code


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


cdef inline int64_t code_of(
    const uint8_t* text, Py_ssize_t length, Py_ssize_t field, list codes, Recent* recent
) except -1:
    """A few short texts, such as 3.5, can fill a column. `recent` spares them the dict."""
    cdef uint64_t key = 0
    cdef Py_ssize_t n
    if length <= 5:
        key = (<uint64_t>field + 1) << 40
        for n in range(length):
            key |= <uint64_t>text[n] << 8 * n
        if recent[key % RECENT].key == key:
            return recent[key % RECENT].code
    cdef dict known = codes[field]
    cdef int64_t code = known.setdefault(text[:length], len(known))
    if key:
        recent[key % RECENT] = Recent(key, code)
    return code


def split_fields(
    bytes text not None, bytes delimiter not None, uint8_t[::1] kinds, list codes not None, room
):
    """The fields of lines that end in a newline, as [field, row] in `room`. Empty lines give none.

    A NUMBER is a whole number as Python spells it. A TEXT is its code in that field's dict of
    `codes`, which grows. Gives None for a quote, a control character or a row of another width,
    and the field's position if a NUMBER is not one.
    """
    cdef int64_t[:, ::1] values = room
    cdef Py_ssize_t row = 0, field, width = len(kinds), step = len(delimiter), n
    cdef const uint8_t* stop = delimiter
    cdef const uint8_t* at = text
    cdef const uint8_t* end = at + len(text)
    cdef const uint8_t* start
    cdef int64_t number
    cdef Recent[RECENT] recent
    for n in range(RECENT):
        recent[n].key = 0
    if not text.endswith(b"\n") or b"\n" in delimiter:  # the loops rely on a newline to stop
        return None
    while at < end:
        if at[0] == c"\n":
            at += 1
            continue
        if row == values.shape[1]:
            return None
        for field in range(width):
            start, number = at, 0
            if kinds[field] == NUMBER:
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
                    return None
                if kinds[field] == TEXT:
                    number = code_of(start, at - start, field, codes, recent)
            values[field, row] = number
            if field + 1 < width:
                for n in range(step):
                    if at[n] != stop[n]:
                        return None
                at += step
        if at[0] != c"\n":
            return None
        at += 1
        row += 1
    return room[:, :row]
