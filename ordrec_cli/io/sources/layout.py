"""Finding a text table's delimiter, header and first row from its opening lines.

Libraries' sniffers take a padded title for the header, and one short row for a single column.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from ordrec_cli.errors import OrdrecError, logger, option
from ordrec_cli.io.sources.records import SPACES, Dialect, Record, is_blank, is_number

log = logger(__name__)

UNRATED = ("", "na", "n/a", "#n/a", "nan", "null")  # cells of a wide table, in lower case
_DELIMITERS = ("::", "\t", ";", ",", "|", SPACES)  # the earlier wins a tie
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": SPACES}
MAX_TITLE_ROWS = 30


class Expected(Protocol):
    """What a kind of table looks like."""

    @property
    def least_width(self) -> int: ...

    def is_header(self, cells: Sequence[str]) -> bool:
        """Whether a row holds the names that such a table usually has."""

    def accepts_header(self, cells: Sequence[str], above_numbers: bool) -> bool:
        """Whether a first row of other words is a header."""


@dataclass(frozen=True)
class TableLayout:
    delimiter: str
    width: int
    names: list[str] | None
    title_lines: int  # lines above the header, or above the first row
    lines_before_data: int
    looks_wide: bool = False  # whether the cells look like users by items


def find_layout(
    name: str, lines: Sequence[str], expected: Expected, delimiter: str | None, wide: bool = False
) -> TableLayout:
    candidates = _DELIMITERS if delimiter is None else (_checked(delimiter),)
    readings = {one: _filled_rows(lines, one, expected) for one in candidates}
    best = max(candidates, key=lambda one: _merit(readings[one], expected))
    return layout_of(name, readings[best], best, expected, wide)


def layout_of(
    name: str, rows: list[Record], delimiter: str, expected: Expected, wide: bool
) -> TableLayout:
    """From a table's first rows that are not empty, with their cells trimmed."""
    if not rows:
        return TableLayout(delimiter, 0, None, 0, 0)
    named, width = _named_header(rows, expected), _usual_width(rows)
    looks_wide = not named and _looks_wide(rows, expected)
    if header := named or (_fullest(rows) if wide else _other_header(rows, expected)):
        names = header.cells
        while not names[-1] and len(names) > width:
            names = names[:-1]  # only the header ends with a delimiter
        return TableLayout(
            delimiter, len(names), names, header.first_line - 1, header.last_line, looks_wide
        )
    body = [row for row in rows if expected.least_width == 1 or not _is_title(row)]
    above = body[0].first_line - 1 if body else 0
    if width > 1 and not any(any(row.cells[width - 1 :]) for row in rows):
        width -= 1  # every row ends with a delimiter
    if width > 1 and body[0].cells[:width] == [*map(str, range(width))]:
        if _unlike_positions(body[1:]):
            above += 1
        else:
            log.warning(
                f"{name}, line {above + 1} is read as a row, but it may be the header that pandas "
                f"writes ({', '.join(body[0].cells[:4])}). If so, delete it or name the columns."
            )
    return TableLayout(delimiter, width, None, above, above, looks_wide)


def first_numbered(names: Sequence[str]) -> int | None:
    """Where names that say nothing begin, as in V1, V2, V3. Row names may come before them."""
    start = int(bool(names) and names[0] in ("", "Unnamed: 0"))
    stem = names[start].rstrip("01") if names[start:] else ""
    if len(names) - start < 2 or not re.fullmatch(
        r"(?i)((v|x|_c|col|column|field|var)[ _.]?)?", stem
    ):
        return None
    counted = (
        [f"{stem}{first + n}" for n in range(len(names) - start)] for first in (0, 1 if stem else 0)
    )
    return start if list(names[start:]) in counted else None


def _filled_rows(lines: Sequence[str], delimiter: str, expected: Expected) -> list[Record]:
    """Trimmed. A header that R left one field short gets an empty name for the row names."""
    found = Dialect.of(delimiter, lines).records(lines)
    trimmed = (replace(row, cells=[cell.strip() for cell in row.cells]) for row in found)
    rows = [row for row in trimmed if not is_blank(row.cells)]
    header = _named_header(rows, expected) or next((r for r in rows if not _is_title(r)), None)
    if header is None:
        return rows
    at = rows.index(header)
    longer = [row for row in rows[at + 1 :] if len(row.cells) == len(header.cells) + 1]
    if len(longer) <= 0.9 * len(rows[at + 1 :]):
        return rows
    # Decimal commas also give a field too many, so row names must be quoted or be row numbers.
    names = [row.cells[0] for row in longer]
    quoted = all(lines[row.first_line - 1].startswith('"') for row in (header, *longer))
    numbered = len(names) > 2 and not any(map(is_number, header.cells))
    numbered &= any(row.cells[-1] for row in longer)
    numbered &= delimiter != "," or names == [str(n + 1) for n in range(len(names))]
    quoted &= not all(lines[row.last_line - 1].rstrip("\n").endswith(delimiter) for row in longer)
    if len(set(names)) == len(names) and (quoted or numbered):
        rows[at] = replace(header, cells=["", *header.cells])
    return rows


def _unlike_positions(rows: list[Record]) -> bool:
    """Whether some column never holds a small whole number, as 0, 1, 2 above it would be."""
    columns = zip(*(row.cells for row in rows), strict=False)
    small = re.compile(r"-?\d{0,8}").fullmatch
    return len(rows) >= 3 and any(not any(map(small, column)) for column in columns)


def _fullest(rows: list[Record]) -> Record | None:
    """The first row that names most columns, since a title fills only a few."""
    counts = [sum(map(bool, row.cells[1:])) for row in rows[:MAX_TITLE_ROWS]]
    most = max(counts, default=0)
    return next((row for row, n in zip(rows, counts, strict=False) if 2 * n > most), None)


def _looks_wide(rows: list[Record], expected: Expected) -> bool:
    """Whether each row has an id of its own, and then numbers from one short scale, or gaps."""
    if (header := _fullest(rows)) is None or len(header.cells) < 3:
        return False
    corner, *items = header.cells
    body = [row.cells for row in rows[rows.index(header) + 1 :]]
    cells = [cell for row in body for cell in row[1:]]
    values = [cell for cell in cells if cell.lower() not in UNRATED]
    if is_number(corner) or not len({row[0] for row in body}) == len(body) > 1:
        return False
    if not all(map(is_number, values)) or (len(set(values)) > 11 and len(items) < 10):
        return False
    # A few columns could also be users with one rating each, unless the first row is a header.
    headed = corner.lower() in ("", "id") or expected.is_header([corner, "rating"])
    headed &= first_numbered(header.cells) is None
    return headed or len(items) > 4 or len(cells) - len(values) > max(2, len(cells) / 10)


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
    if 2 * counts.total() < len(rows) - MAX_TITLE_ROWS:
        return 1
    return max(counts, key=lambda width: (counts[width], width), default=1)


def _named_header(rows: list[Record], expected: Expected) -> Record | None:
    return next((row for row in rows[:MAX_TITLE_ROWS] if expected.is_header(row.cells)), None)


def _other_header(rows: list[Record], expected: Expected) -> Record | None:
    """The first full row, if it is all words and such a table would take it for names."""
    width = _usual_width(rows)
    full = [row for row in rows if len(row.cells) == width and not _is_title(row)]
    if full and (start := first_numbered(full[0].cells)) is not None:
        stem = full[0].cells[start][:-1]
        like_it = re.compile(rf"{re.escape(stem)}\d+").fullmatch  # ids can be v1, v2 as well
        if start or (stem and not any(like_it(row.cells[0]) for row in full[1:])):
            return full[0]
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
