"""Columns as delimited text, as the csv module would write their rows but several times as fast."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, TextIO

import numpy as np
from pydantic_core import to_json

from ordrec_cli.data.arrays import Array, chunks
from ordrec_cli.io.formulas import escaped

ROWS_AT_ONCE = 4096


def write_csv(blocks: Iterable[Mapping[str, Array]], file: TextIO, delimiter: str = ",") -> None:
    """Text that a spreadsheet would run gets an apostrophe."""
    for number, block in enumerate(blocks):
        if not number:
            file.write(delimiter.join(_texts([*block], delimiter)) + "\n")
        parts, length = [*_parts(block.values(), delimiter)], max(map(len, block.values()))
        for rows in chunks(length, ROWS_AT_ONCE):
            cells = [
                one[rows] if isinstance(one, list) else _floats(one[rows], delimiter)
                for one in parts
            ]
            lines = map(delimiter.join, zip(*cells, strict=True))
            file.write("\n".join([line or '""' for line in lines]) + "\n")


def _parts(columns: Iterable[Array], delimiter: str) -> Iterator[list[str] | Array]:
    """A column's texts, or neighbouring columns of floats side by side."""
    for kind, alike in groupby(columns, lambda column: column.dtype.kind):
        if kind == "f":
            yield np.column_stack([*alike]).astype(np.float64, copy=False)
        elif kind == "b":
            yield from (np.where(one, "true", "false").tolist() for one in alike)
        elif kind in "iu":
            yield from ([*map(str, one.tolist())] for one in alike)
        else:
            yield from (_texts(one.tolist(), delimiter) for one in alike)


def _texts(cells: Sequence[Any], delimiter: str) -> list[str]:
    needs_quotes = re.compile(f'["\r\n{re.escape(delimiter)}]').search
    spelled = {}
    for one in set(cells):
        if isinstance(one, str):
            text = escaped(one)
            spelled[one] = '"' + text.replace('"', '""') + '"' if needs_quotes(text) else text
    return [spelled.get(one) or ("" if one is None else str(one)) for one in cells]


def _floats(rows: Array, delimiter: str) -> list[str]:
    """Each row, spelled as by `repr`, which is slow. JSON differs only in NaN and exponents."""
    cells, sizes = rows.astype(object), np.abs(rows)
    odd = ~((sizes >= 1e-4) & (sizes < 1e15)) & (rows != 0)
    cells[odd] = np.array([*map(repr, rows[odd].tolist())], object)
    text = to_json(cells.tolist()).decode().replace('"', "").replace(",", delimiter)
    return text[2:-2].split(f"]{delimiter}[")
