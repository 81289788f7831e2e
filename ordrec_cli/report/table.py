"""A table of text, and how it looks on a terminal."""

import re
import textwrap
from dataclasses import dataclass, field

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


@dataclass(frozen=True)
class Table:
    title: str
    headers: list[str]  # a line break says where to fold one, in formats that can
    rows: list[list[str]]  # the first column holds names, the others figures
    notes: list[str] = field(default_factory=list)  # above: what to know before reading it
    legend: list[str] = field(default_factory=list)  # below: how to read it

    def legend_with_marks(self, best: str, tied: str) -> list[str]:
        """The legend, after the meaning of the marks in use. Each format names its own marks."""
        kinds = {type(cell) for row in self.rows for cell in row}
        if Best not in kinds:
            return self.legend
        test = f"(paired bootstrap over users, Holm-adjusted p of {SIGNIFICANCE} or more)"
        ties = (
            f"{tied} marks those not significantly worse {test}."
            if Tied in kinds
            else f"Our others are significantly worse (Holm-adjusted paired p < {SIGNIFICANCE})."
        )
        return [f"{best} marks the best at each f. {ties}", *self.legend]


def figure(metric: str, value: float | None) -> str:
    if value is None:
        return NOT_RUN
    return f"{value:.2%}" if metric == "fcp" else f"{value:.4f}"


def one_line(text: str) -> str:
    """Line breaks and control characters in a user's text would break any format's layout."""
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f\ud800-\udfff]+", " ", text).strip()


def as_text(table: Table) -> str:
    rows = [[_marked(cell) for cell in row] for row in table.rows]
    alignment = ["left"] + ["right"] * (len(table.headers) - 1)
    body = tabulate(
        rows, table.headers, disable_numparse=True, colalign=alignment if rows else None
    )
    legend = table.legend_with_marks("*", "~")
    return "\n".join([one_line(table.title), *map(_fill, table.notes), body, *map(_fill, legend)])


def _marked(cell: str) -> str:
    marks: dict[type, str] = {Best: "*", Tied: "~", Aside: "... "}
    return marks.get(type(cell), "") + one_line(cell)


def _fill(sentences: str) -> str:
    return textwrap.fill(one_line(sentences), 100, break_on_hyphens=False, break_long_words=False)
