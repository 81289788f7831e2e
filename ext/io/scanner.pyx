"""Turns the lines of a dump into numbers, by a pattern."""

from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memchr

import numpy as np

cpdef enum:
    BLANK
    HEADER
    ROW
    BAD

cdef enum:
    MAX_DIGITS = 9  # always fits 32 bits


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
