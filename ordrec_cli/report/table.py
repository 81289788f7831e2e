"""A table of text, and how it looks on a terminal."""

import re
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby, pairwise

from tabulate import tabulate

SIGNIFICANCE = 0.05
NOT_RUN = "n/a"
NOT_APPLICABLE = "–"


class Best(str):
    """A cell to set in bold."""


class Tied(str):
    """A cell that is not significantly worse than the best."""


class Aside(str):
    """The name of a row that comments on the row above it."""


class Heading(str):
    """A cell that spans the table, and names the rows below it."""


class Merged(str):
    """A cell that is one with the cell to its left. Formats that cannot merge repeat that cell."""


@dataclass(frozen=True)
class TextTable:
    title: str
    headers: list[str]  # a line break says where to fold one, in formats that can
    rows: list[list[str]]  # the first column holds names, the others figures
    notes: list[str] = field(default_factory=list)  # above: what to know before reading it
    legend: list[str] = field(default_factory=list)  # below: how to read it
    key: str = "table"  # what its label is named after
    compared: str = "at each f"  # among which figures one is the best
    others: str = "Our others"  # the unmarked ones, which leaves out any published figures
    number: int | None = None  # in the paper. LaTeX leaves it out, as a document numbers its own.

    @property
    def full_title(self) -> str:
        return self.title if self.number is None else f"Table {self.number}. {self.title}"

    def legend_with_marks(self, best: str, tied: str) -> list[str]:
        """The legend, after the meaning of the marks in use. Each format names its own marks."""
        kinds = {type(cell) for row in self.rows for cell in row}
        if Best not in kinds:
            return self.legend
        test = f"(paired test over users, adjusted for all pairs of models, at p = {SIGNIFICANCE})"
        ties = (
            f"{tied} marks those not significantly worse {test}."
            if Tied in kinds
            else f"{self.others} are significantly worse {test}."
        )
        return [f"{best} marks the best {self.compared}. {ties}", *self.legend]


def heading(text: str, columns: int) -> list[str]:
    return [Heading(text), *[Merged()] * (columns - 1)]


def merged(cells: Iterable[str]) -> list[str]:
    """The cells, with neighbours made one where they have the same text and the same mark."""
    groups = (list(group) for _, group in groupby(cells, lambda cell: (type(cell), cell)))
    return [cell for first, *rest in groups for cell in (first, *map(Merged, rest))]


def spans(row: list[str]) -> list[tuple[str, int]]:
    """Each cell, and the number of columns that it takes."""
    starts = [index for index, cell in enumerate(row) if not isinstance(cell, Merged)]
    return [(row[start], end - start) for start, end in pairwise([*starts, len(row)])]


def unmerged(row: list[str]) -> list[str]:
    if isinstance(row[0], Heading):
        return row  # its other cells are empty
    return [cell for cell, span in spans(row) for _ in range(span)]


def figure(metric: str, value: float | None) -> str:
    if value is None:
        return NOT_RUN
    return f"{value:.2%}" if metric == "fcp" else f"{value:.4f}"


def one_line(text: str) -> str:
    """Line breaks and control characters in a user's text would break any format's layout."""
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f\ud800-\udfff]+", " ", text).strip()


def as_text(table: TextTable) -> str:
    rows = [[_marked(cell) for cell in unmerged(row)] for row in table.rows]
    alignment = ["left"] + ["right"] * (len(table.headers) - 1)
    body = tabulate(
        rows, table.headers, disable_numparse=True, colalign=alignment if rows else None
    )
    legend = table.legend_with_marks("*", "~")
    return "\n".join(
        [one_line(table.full_title), *map(_fill, table.notes), body, *map(_fill, legend)]
    )


def _marked(cell: str) -> str:
    marks: dict[type, str] = {Best: "*{}", Tied: "~{}", Aside: "... {}", Heading: "== {}"}
    return marks.get(type(cell), "{}").format(one_line(cell))


def _fill(sentences: str) -> str:
    return textwrap.fill(one_line(sentences), 100, break_on_hyphens=False, break_long_words=False)
