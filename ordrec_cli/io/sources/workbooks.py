"""One sheet of a workbook, whose title and header are found as in any other table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import IO

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from ordrec_cli.errors import OrdrecError
from ordrec_cli.io.sources.arrow import cell_text
from ordrec_cli.io.sources.blocks import gathered
from ordrec_cli.io.sources.delimited import block_of
from ordrec_cli.io.sources.layout import MAX_TITLE_ROWS, Expected, layout_of
from ordrec_cli.io.sources.records import Record
from ordrec_cli.io.sources.source import Rows, Source
from ordrec_cli.io.sources.text import OPENING_LINES


def open_sheet(file: IO[bytes], name: str, purpose: str, expected: Expected, wide: bool) -> Source:
    try:
        with CalamineWorkbook.from_filelike(file) as book:
            shown = (one for one in book.sheets_metadata if one.visible == SheetVisibleEnum.Visible)
            sheets = [book.get_sheet_by_name(one.name, load_merged_cells=False) for one in shown]
    except CalamineError as error:
        raise OrdrecError(
            f"{name} is a damaged or locked workbook, or none at all ({error}). Save it as CSV, "
            "or end its name with .zip if it is a zip archive."
        ) from error
    sheet = _chosen([one for one in sheets if one.start], name, purpose, expected)
    name += f" (sheet {sheet.name!r})"
    opening = (replace(r, cells=[*map(str.strip, r.cells)]) for r in _rows(sheet, OPENING_LINES))
    layout = layout_of(name, [row for row in opening if any(row.cells)], ",", expected, wide)

    def read(positions: Sequence[int]) -> Rows:
        body = (row for row in _rows(sheet) if row.first_line > layout.lines_before_data)
        return gathered([block_of(body, layout, positions)], positions, "row")

    return Source(name, layout.names, layout.width, read, layout.title_lines, layout.looks_wide)


def _chosen(
    sheets: list[CalamineSheet], name: str, purpose: str, expected: Expected
) -> CalamineSheet:
    """The only sheet, or the one named for the purpose, or the only one with the usual header."""
    if not sheets:
        raise OrdrecError(f"{name} is empty.")
    named = [one for one in sheets if one.name.strip().casefold() == purpose]
    headed = [
        one
        for one in sheets
        if any(expected.is_header(row.cells) for row in _rows(one, MAX_TITLE_ROWS))
    ]
    tables = [one for one in sheets if one.width > 1]
    for found in (sheets, named, headed, tables):
        if len(found) == 1:
            return found[0]
    raise OrdrecError(
        f"Cannot tell which sheet of {name} to read: {', '.join(repr(one.name) for one in sheets)}"
        f". Name that sheet {purpose!r}, or save it as a file of its own."
    )


def _rows(sheet: CalamineSheet, count: int | None = None) -> Iterator[Record]:
    empty_rows, _ = sheet.start or (0, 0)
    for number, row in enumerate(sheet.to_python(nrows=count), empty_rows + 1):
        cells = [cell_text(cell).replace("\r\n", "\n").replace("\r", "\n") for cell in row]
        yield Record(number, number, cells)
