"""Blocks of columns as an aligned table, for a person at a terminal."""

import shutil
import sys
from collections.abc import Iterable, Mapping

from rich.cells import cell_len, set_cell_size

from ordrec_cli.data.arrays import Array

PROSE = ("title", "because")  # the ends of the headings of columns that may be cut short
LEAST_WIDTH = 16
GAP = "  "


def print_table(blocks: Iterable[Mapping[str, Array]]) -> None:
    """The first block sets the widths, so that a long table starts at once."""
    widths: dict[str, int] = {}
    for block in blocks:
        cells = {name: _spelled(name, column) for name, column in block.items()}
        if not widths:
            cells = {name: [name, *texts] for name, texts in cells.items()}
            widths = _fitted({name: max(map(cell_len, texts)) for name, texts in cells.items()})
        columns = [
            [_padded(text, widths[name], name, block[name].dtype != object) for text in texts]
            for name, texts in cells.items()
        ]
        sys.stdout.writelines(f"{GAP.join(row).rstrip()}\n" for row in zip(*columns, strict=True))


def _spelled(name: str, column: Array) -> list[str]:
    if column.dtype.kind == "f":
        return [format(value, ".0%" if name == "liked" else ".2f") for value in column.tolist()]
    return [_printable(str(value)) for value in column.tolist()]


def _printable(text: str) -> str:
    """Users' text must not move the cursor or send the terminal commands."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else " " if c.isspace() else ascii(c)[1:-1] for c in text)


def _fitted(widths: dict[str, int]) -> dict[str, int]:
    """Narrows the widest prose until a row fits. Ids and numbers are always whole."""
    columns = shutil.get_terminal_size().columns
    prose = [name for name in widths if name.endswith(PROSE)]
    widths = widths | {name: min(widths[name], columns) for name in prose}
    while prose and sum(widths.values()) + len(GAP) * (len(widths) - 1) > columns:
        widest = max(prose, key=widths.__getitem__)
        if widths[widest] <= LEAST_WIDTH:
            break
        widths[widest] -= 1
    return widths


def _padded(text: str, width: int, name: str, right: bool) -> str:
    spare = width - cell_len(text)
    if spare < 0 and name.endswith(PROSE):
        return f"{set_cell_size(text, width - 1)}…"
    return " " * spare + text if right else text + " " * spare
