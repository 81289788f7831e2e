"""The compiled cutting of plain rows, against `str.split`."""

import re
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ordrec_cli._kernels import fields

UNSIGNED = ["0", "7", "42", "07", "", "1.5", "é", "1x", "9" * 18, "9" * 19]
CELLS = st.sampled_from([*UNSIGNED, *(f"-{one}" for one in UNSIGNED), "--1", "1-"])


def plain_columns(text, delimiter, lines, width):
    rows = [line.split(delimiter) for line in text.split("\n")[:-1]]
    if len(rows) != lines or any(len(r) != width or (delimiter == " " and "" in r) for r in rows):
        return None
    is_number = re.compile(r"0|-?[1-9]\d{0,17}").fullmatch
    return [
        [*map(int if all(map(is_number, one)) else str, one)] for one in zip(*rows, strict=True)
    ]


def cells(column):
    if not isinstance(column, tuple):
        return column.tolist()
    return [column[1][start:end].tobytes().decode() for start, end in pairwise(column[0])]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.lists(CELLS, min_size=2, max_size=3), min_size=1, max_size=3),
    st.sampled_from(", "),
    st.sampled_from([0, 0, 0, 1, -1]),
)
def test_columns_are_those_of_split(rows, delimiter, miscount):
    text = "".join(delimiter.join(row) + "\n" for row in rows)
    lines, width = len(rows) + miscount, len(rows[0])
    found = fields.columns(text, ord(delimiter), lines, width, range(width))
    assert (found and [*map(cells, found)]) == plain_columns(text, delimiter, lines, width)


def test_a_hyphen_that_separates_is_no_sign():
    found = fields.columns("-1-2\n", ord("-"), 1, 3, range(3))
    assert [*map(cells, found)] == [[""], [1], [2]]


@pytest.mark.parametrize("text", ["", "\n" * 1000, "é\nab" * 333, "no end"])
def test_lines_are_counted(text):
    assert fields.line_count(text) == text.count("\n")
