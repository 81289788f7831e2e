"""Writing blocks of columns as CSV, Parquet or a workbook, without holding them all."""

import csv
import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.errors import OrdrecError
from ordrec_cli.io.database import literal, open_database, path_literal
from ordrec_cli.system.files import replacing

Block = dict[str, Array]
SQL_TYPES = {"O": "VARCHAR", "b": "BOOLEAN", "i": "BIGINT", "f": "DOUBLE"}


def write_blocks(blocks: Iterable[Block], path: Path | None) -> None:
    """The path's suffix chooses the format. With no path, CSV goes to standard output."""
    rest = iter(blocks)
    first = next(rest)  # bad input fails here, before anything is written
    blocks = chain([first], rest)
    if path is None:
        _write_csv(blocks, sys.stdout)
        return
    with replacing(path) as temporary:
        if path.suffix.lower() == ".parquet":
            _write_parquet(first, blocks, temporary)
        elif path.suffix.lower() == ".xlsx":
            _write_workbook(blocks, temporary)
        else:
            with temporary.open("w", encoding="utf-8", newline="") as file:
                _write_csv(blocks, file)


def _rows(blocks: Iterable[Block]) -> Iterator[Iterable[Any]]:
    for number, block in enumerate(blocks):
        if not number:
            yield list(block)
        yield from zip(*(column.tolist() for column in block.values()), strict=True)


def _write_csv(blocks: Iterable[Block], file: TextIO) -> None:
    spelled = (
        {name: np.where(c, "true", "false") if c.dtype == bool else c for name, c in block.items()}
        for block in blocks
    )
    csv.writer(file, lineterminator="\n").writerows(_rows(spelled))


def _write_parquet(first: Block, blocks: Iterable[Block], path: Path) -> None:
    """By way of CSV, which DuckDB streams, and in which Python's floats are exact."""
    types = ", ".join(f"{literal(name)}: '{SQL_TYPES[c.dtype.kind]}'" for name, c in first.items())
    with open_database() as database:
        with (text := database.new_file()).open("w", encoding="utf-8", newline="") as file:
            _write_csv(blocks, file)
        database.execute(
            f"COPY (FROM read_csv({path_literal(text)}, columns = {{{types}}}, header = true, "
            "auto_detect = false, delim = ',', quote = '\"', escape = '\"')) "
            f"TO {literal(str(path.absolute()))} (FORMAT parquet, USE_TMP_FILE false)"
        )


def _write_workbook(blocks: Iterable[Block], path: Path) -> None:
    """Text cells are typed as text, so a spreadsheet neither runs =1+1 nor shortens 007."""
    from xlsxwriter import Workbook

    with (
        TemporaryDirectory() as scratch,
        path.open("wb") as file,
        Workbook(file, {"constant_memory": True, "tmpdir": scratch}) as book,
    ):
        sheet = book.add_worksheet()
        for number, row in enumerate(_rows(blocks)):
            for place, cell in enumerate(row):
                write = sheet.write_string if isinstance(cell, str) else sheet.write
                if write(number, place, cell):
                    raise OrdrecError(
                        "A workbook holds 1,048,576 rows, and 32,767 characters in a cell. "
                        "Write .csv or .parquet instead."
                    )
