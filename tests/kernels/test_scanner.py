"""The compiled block reader against a plain Python one, on valid, cut and garbled files."""

import re
from itertools import repeat

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ordrec_cli.errors import OrdrecError
from ordrec_cli.io.dumps.blocks import MAX_LINE, BlockLayout, Field, read_blocks

BOM, NUMBER = b"\xef\xbb\xbf", rb"(0|[1-9]\d{0,8})"
FIELDS = (Field("item"), Field("hour", 0, 23))
LAYOUTS = {
    True: BlockLayout(b"#|#", b"#,2", FIELDS, "rows", counted=True),
    False: BlockLayout(b"#:", b"#,2", FIELDS, "rows"),
}


def plain_read(text, counted):
    """The rows, or else the line of the first mistake (0 for an empty file)."""
    rows, owner, due = [], None, 0
    lines = text.removeprefix(BOM).removesuffix(b"\n").split(b"\n")
    for number, line in enumerate(lines, 1):
        bare = line.rstrip(b" \t\r")
        header = re.fullmatch(NUMBER + (rb"\|" + NUMBER if counted else b":"), bare)
        row = re.fullmatch(NUMBER + rb",(\d\d)", bare)
        if len(line) > MAX_LINE:
            return number
        if header and not (counted and due):
            owner, due = int(header[1]), int(header[2]) if counted else 0
        elif row and owner is not None and int(row[2]) < 24 and (due or not counted):
            rows.append((owner, int(row[1]), int(row[2]), number))
            due -= counted
        elif bare:
            return number
    return 0 if owner is None else len(lines) if due else rows


def compiled_read(text, counted, size):
    chunks = (text[start : start + size] for start in range(0, len(text), size))
    try:
        columns = read_blocks(chunks, "file", LAYOUTS[counted], dict)
    except OrdrecError as error:
        line = re.match(r"file, line (\d+)", str(error))
        return int(line[1]) if line else 0
    return list(zip(*(columns[key] for key in ("block_id", "item", "hour", "line")), strict=True))


@st.composite
def files(draw):
    counted, ids = draw(st.booleans()), st.integers(0, 999_999_999)
    rows = st.lists(st.tuples(ids, st.integers(0, 23)), max_size=3)
    end = draw(st.sampled_from([b"\n", b"\r\n", b" \t\n", b"\n\n"]))
    text = draw(st.sampled_from([b"", BOM]))
    for owner, block in draw(st.lists(st.tuples(ids, rows), min_size=1, max_size=4)):
        text += (b"%d|%d" % (owner, len(block)) if counted else b"%d:" % owner) + end
        text += b"".join(b"%d,%02d" % row + end for row in block)
    start, harm = draw(st.integers(0, len(text))), draw(st.sampled_from(["none", "cut", "garble"]))
    if harm == "cut":
        text = text[:start]
    if harm == "garble":
        likely = st.sampled_from([b"0", b"9", b"\n", b"\0", b"\n1,01\n", b"\n1|1\n", b" " * 250])
        text = text[:start] + draw(likely | st.binary()) + text[start + draw(st.integers(0, 9)) :]
    return text, counted


@pytest.mark.slow
@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(files(), st.sampled_from([1, 2, 7, 30, 1000]))
def test_agrees_with_a_plain_reader(file, size):
    assert compiled_read(*file, size) == plain_read(*file)


def test_an_endless_line_is_refused():
    with pytest.raises(OrdrecError, match=r"file, line 1: '7777.*at most 200 bytes"):
        read_blocks(repeat(b"7" * 64), "file", LAYOUTS[True], dict)
