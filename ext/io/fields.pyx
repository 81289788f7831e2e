"""Cuts delimited text that has no quotes into columns."""

from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

import numpy as np

cdef enum:
    MAX_DIGITS = 18  # always fits 63 bits


cdef bint cut(
    const uint8_t* text,
    Py_ssize_t size,
    uint8_t delimiter,
    Py_ssize_t lines,
    Py_ssize_t width,
    uint32_t* starts,  # [line, field], and then where the next line starts
    uint64_t* numbers,  # [field, line]
    uint8_t* spoiled,  # [field]: whether some cell is not a whole number
) noexcept nogil:
    """Whether each line has its fields. The text's last byte, a newline, ends every search."""
    cdef Py_ssize_t line, column, start, digits, at = 0
    cdef uint64_t number, negative
    for line in range(lines):
        if at == size:
            return False
        for column in range(width):
            start, number, negative = at, 0, text[at] == c"-" != delimiter
            at = digits = at + negative
            while <uint8_t>(text[at] - c"0") < 10:
                number = number * 10 + (text[at] - c"0")
                at += 1
            if not 0 < at - digits <= MAX_DIGITS or (text[digits] == c"0" and at - start > 1):
                spoiled[column] = True
            number = (number ^ -negative) + negative  # with no branch, since signs vary
            while text[at] != delimiter and text[at] != c"\n":
                spoiled[column] = True
                at += 1
            if (text[at] == c"\n") != (column == width - 1):
                return False
            if at == start and delimiter == c" ":
                return False
            starts[column], numbers[column * lines + line] = <uint32_t>start, number
            at += 1
        starts[width] = <uint32_t>at
        starts += width + 1
    return at == size


cdef texts(const uint8_t* text, const uint32_t[:, ::1] starts, Py_ssize_t column):
    cdef Py_ssize_t line, lines = starts.shape[0]
    offset_array = np.zeros(lines + 1, np.int64)
    cdef int64_t[::1] offsets = offset_array
    for line in range(lines):
        offsets[line + 1] = offsets[line] + starts[line, column + 1] - starts[line, column] - 1
    byte_array = np.empty(offsets[lines] + 1, np.uint8)
    cdef uint8_t[::1] joined = byte_array
    with nogil:
        for line in range(lines):
            memcpy(
                &joined[offsets[line]],
                text + starts[line, column],
                offsets[line + 1] - offsets[line],
            )
    return offset_array, byte_array


def line_count(str text not None):
    """As `text.count("\\n")`, but with vector instructions."""
    cdef Py_ssize_t size, n, start = 0, total = 0
    cdef const char* content = PyUnicode_AsUTF8AndSize(text, &size)
    cdef uint8_t count
    while start < size:
        count = 0
        for n in range(start, min(start + 240, size)):
            count += content[n] == c"\n"
        start, total = start + 240, total + count
    return total


def columns(str text not None, uint8_t delimiter, Py_ssize_t lines, Py_ssize_t width, positions):
    """The columns at these positions, or None unless there are so many lines of so many fields.

    A column is an array of numbers if each cell spells a whole number as Python would.
    Otherwise it is Arrow's offsets and bytes. Between spaces, no field may be empty.
    """
    cdef Py_ssize_t size
    cdef const uint8_t* first = <const uint8_t*>PyUnicode_AsUTF8AndSize(text, &size)
    if not (text.endswith("\n") and width > 0 and 0 < lines * width <= size <= 0xFFFFFFFF):
        return None
    if c"0" <= delimiter <= c"9" or not all([0 <= one < width for one in positions]):
        return None
    number_array = np.empty((width, lines), np.uint64)
    cdef uint64_t[:, ::1] numbers = number_array
    cdef uint32_t[:, ::1] starts = np.empty((lines, width + 1), np.uint32)
    cdef uint8_t[::1] spoiled = np.zeros(width, np.uint8)
    cdef bint regular
    cdef Py_ssize_t column
    with nogil:
        regular = cut(
            first, size, delimiter, lines, width, &starts[0, 0], &numbers[0, 0], &spoiled[0]
        )
    if not regular:
        return None
    return [
        texts(first, starts, column) if spoiled[column] else number_array[column].view(np.int64)
        for column in positions
    ]
