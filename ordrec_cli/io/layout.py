"""Finding a text table's delimiter, header and first row from its opening lines.

DuckDB's sniffer is not used: one short row makes it read a whole file as one column.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from ordrec_cli.errors import OrdrecError, option

SPACES = " "  # stands for any run of spaces and tabs
_DELIMITERS = ("::", "\t", ";", ",", "|", SPACES)  # the earlier wins a tie
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": SPACES}
_MAX_TITLE_ROWS = 30


class Expected(Protocol):
    """What a kind of table looks like."""

    @property
    def least_width(self) -> int: ...

    def is_header(self, cells: Sequence[str]) -> bool:
        """Whether a row holds the names that such a table usually has."""

    def accepts_header(self, cells: Sequence[str], above_numbers: bool) -> bool:
        """Whether a first row of other words is a header."""


@dataclass(frozen=True)
class Layout:
    delimiter: str
    width: int
    names: list[str] | None
    title_lines: int  # lines above the header, or above the first row
    lines_before_data: int


@dataclass(frozen=True)
class Record:
    first_line: int  # from 1
    last_line: int  # later than the first when a quoted field has line breaks
    cells: list[str]


def has_quoting(delimiter: str) -> bool:
    return len(delimiter) == 1 and delimiter != SPACES


def records(lines: Iterable[str], delimiter: str) -> Iterator[Record]:
    """Every record that is not an empty line."""
    if not has_quoting(delimiter):
        for number, line in enumerate(lines, 1):
            if line != "\n":
                cells = line.split(None if delimiter == SPACES else delimiter)
                yield Record(number, number, [cell.strip() for cell in cells])
        return
    csv.field_size_limit(2**31 - 1)
    reader, previous = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0
    for cells in reader:
        if cells:
            yield Record(previous + 1, reader.line_num, [cell.strip() for cell in cells])
        previous = reader.line_num


def find_layout(lines: Sequence[str], expected: Expected, delimiter: str | None) -> Layout:
    candidates = _DELIMITERS if delimiter is None else (_checked(delimiter),)
    readings = {
        one: [record for record in records(lines, one) if any(record.cells)] for one in candidates
    }
    best = max(candidates, key=lambda one: _merit(readings[one], expected))
    rows = readings[best]
    if header := _named_header(rows, expected) or _other_header(rows, expected):
        width = len(header.cells)
        while not header.cells[width - 1] and width > _usual_width(rows):
            width -= 1  # only the header ends with a delimiter
        return Layout(best, width, header.cells[:width], header.first_line - 1, header.last_line)
    above = next((row.first_line - 1 for row in rows if not _is_title(row)), 0)
    width = _usual_width(rows)
    if width > 1 and not any(any(row.cells[width - 1 :]) for row in rows):
        width -= 1  # every row ends with a delimiter
    return Layout(best, width, None, above, above)


def _checked(delimiter: str) -> str:
    delimiter = _DELIMITER_NAMES.get(delimiter, delimiter)
    if not 1 <= len(delimiter.encode()) <= 4 or set(delimiter) & set('"\r\n\0'):
        raise OrdrecError(
            f"Cannot use {delimiter!r} as {option('delimiter')}. Give 'tab', 'space', or one to "
            "four characters other than quotes and line breaks."
        )
    return delimiter


def _merit(rows: list[Record], expected: Expected) -> tuple[bool, int]:
    """A delimiter is good if it reveals a header, or else enough columns in most rows."""
    width = _usual_width(rows)
    header = _named_header(rows, expected)
    # Spaces split a title such as "User and item ratings" into a would-be header, but not the rows.
    fits = header is not None and (width > 1 or len(rows) == 1)
    return fits, min(width, expected.least_width)


def _usual_width(rows: list[Record]) -> int:
    counts = Counter(len(row.cells) for row in rows if not _is_title(row))
    if 2 * counts.total() < len(rows) - _MAX_TITLE_ROWS:
        return 1
    return max(counts, key=lambda width: (counts[width], width), default=1)


def _named_header(rows: list[Record], expected: Expected) -> Record | None:
    return next((row for row in rows[:_MAX_TITLE_ROWS] if expected.is_header(row.cells)), None)


def _other_header(rows: list[Record], expected: Expected) -> Record | None:
    """The first full row, if it is all words and such a table would take it for names."""
    width = _usual_width(rows)
    full = [row for row in rows if len(row.cells) == width and not _is_title(row)]
    if not full or not all(full[0].cells[1:]) or any(map(is_number, full[0].cells)):
        return None
    if any(any(map(is_number, row.cells)) for row in rows[: rows.index(full[0])] if row.cells[1:]):
        return None  # the data has already begun
    columns = zip(*(row.cells for row in full[1:]), strict=True)
    numeric = any(sum(map(is_number, column)) > 0.9 * len(column) for column in columns)
    return full[0] if expected.accepts_header(full[0].cells, numeric) else None


def _is_title(row: Record) -> bool:
    """One phrase by itself. A lone id is a short row instead."""
    filled = [cell for cell in row.cells if cell]
    return len(filled) == 1 and (filled[0].startswith("#") or not filled[0][0].isdigit())


def is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?", cell) is not None
