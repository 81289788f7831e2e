"""One sheet of a workbook as CSV, so that titles and headers are found as in any other table."""

import csv
from collections.abc import Iterator
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from ordrec_cli.errors import OrdrecError
from ordrec_cli.io.layout import MAX_TITLE_ROWS, Expected


def copy_sheet(path: Path, name: str, purpose: str, expected: Expected, copy: Path) -> str:
    """Write the sheet that holds the table, row for row, and return its title."""
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            shown = (one for one in book.sheets_metadata if one.visible == SheetVisibleEnum.Visible)
            sheets = [book.get_sheet_by_name(one.name) for one in shown]
    except CalamineError as error:
        raise OrdrecError(
            f"{name} is a damaged or locked workbook, or none at all ({error}). Save it as CSV, "
            "or end its name with .zip if it is a zip archive."
        ) from error
    sheet = _chosen([one for one in sheets if one.start], name, purpose, expected)
    with copy.open("w", encoding="utf-8", newline="") as target:
        # Before Python 3.13, a cell with a CR would otherwise go unquoted.
        csv.writer(target, lineterminator="\n", quoting=csv.QUOTE_ALL).writerows(_rows(sheet))
    return sheet.name


def _chosen(
    sheets: list[CalamineSheet], name: str, purpose: str, expected: Expected
) -> CalamineSheet:
    """The only sheet, or the one named for the purpose, or the only one with the usual header."""
    if not sheets:
        raise OrdrecError(f"{name} is empty.")
    named = [one for one in sheets if one.name.strip().casefold() == purpose]
    headed = [one for one in sheets if any(map(expected.is_header, _rows(one, MAX_TITLE_ROWS)))]
    tables = [one for one in sheets if one.width > 1]
    for found in (sheets, named, headed, tables):
        if len(found) == 1:
            return found[0]
    raise OrdrecError(
        f"Cannot tell which sheet of {name} to read: {', '.join(repr(one.name) for one in sheets)}"
        f". Name that sheet {purpose!r}, or save it as a file of its own."
    )


def _rows(sheet: CalamineSheet, count: int | None = None) -> Iterator[list[str]]:
    empty_rows, _ = sheet.start or (0, 0)
    yield from [[""]] * empty_rows
    for row in sheet.to_python(nrows=count):
        yield [
            # A workbook stores every number as a float, ids too.
            str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
            for cell in row
        ]
