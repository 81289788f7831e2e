"""A table of text, and how it looks on a terminal."""

import textwrap
from dataclasses import dataclass, field

from tabulate import tabulate


class Best(str):
    """A cell to set in bold."""


@dataclass(frozen=True)
class Table:
    title: str
    headers: list[str]
    rows: list[list[str]]  # the first column holds names, the others figures
    notes: list[str] = field(default_factory=list)


def figure(metric: str, value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{value:.2%}" if metric == "fcp" else f"{value:.4f}"


def as_text(table: Table) -> str:
    marked = any(isinstance(cell, Best) for row in table.rows for cell in row)
    rows = [[f"*{cell}" if isinstance(cell, Best) else cell for cell in row] for row in table.rows]
    alignment = ["left"] + ["right"] * (len(table.headers) - 1)
    body = tabulate(
        rows, table.headers, disable_numparse=True, colalign=alignment if rows else None
    )
    notes = table.notes + ["* marks the best."] * marked
    return "\n".join([table.title, *(textwrap.fill(note, 100) for note in notes), body])
