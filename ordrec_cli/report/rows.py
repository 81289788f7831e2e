"""An experiment's cells, grouped into the rows of its tables."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from ordrec_cli.experiment.config import BASELINE
from ordrec_cli.experiment.results import Cell, Results
from ordrec_cli.models import PAPER_MODELS
from ordrec_cli.report.table import NOT_APPLICABLE, Aside, merged

BEYOND_MARK, OUTSIDE_MARK = "†", "‡"
RATING_KINDS = ("model", "outside", "ips")  # the rows that predict ratings
RANKER_KINDS = ("ranker", "popularity")
OUTSIDE_KINDS = ("outside", "lists")
Comparison = Callable[[Cell, str, Any], tuple[str, str]]


@dataclass(frozen=True)
class Row:
    cells: list[Cell]  # one for each of the experiment's numbers of factors

    @property
    def fixed(self) -> bool:
        """Whether it has a size of its own, or none, so that all its cells hold one run."""
        return any(cell.settings.get("factors") != cell.factors for cell in self.cells)

    @property
    def runs(self) -> list[Cell]:
        """The cells that are runs of their own. A fixed size keeps to its column, if it has one."""
        own = [cell for cell in self.cells if cell.settings.get("factors") == cell.factors]
        return own or self.cells[:1]

    @property
    def name(self) -> str:
        first = self.cells[0]
        if first.kind in OUTSIDE_KINDS:
            return f"{first.title} {OUTSIDE_MARK}"
        return f"{first.title} {BEYOND_MARK}" if beyond_paper(first) else first.title

    @property
    def label(self) -> str:
        """The name, for a table whose columns are numbers of factors."""
        size = self.cells[0].settings.get("factors")
        return f"{self.name} (fixed f={size})" if self.fixed and size is not None else self.name

    def texts(self, describe: Callable[[Cell], str]) -> list[str]:
        """One for each column. A fixed size spans the columns in which it has the same mark."""
        texts = list(map(describe, self.cells))
        return merged(texts) if self.fixed else texts


def rows_of(results: Results, kinds: Collection[str] = RATING_KINDS) -> list[Row]:
    shown = (cell for cell in results.cells if cell.kind in kinds)
    return [Row(list(cells)) for _, cells in groupby(shown, lambda cell: cell.row)]


def size_of(cell: Cell) -> str:
    return str(cell.settings.get("factors", NOT_APPLICABLE))


def beyond_paper(cell: Cell) -> bool:
    """Biases alone are a part of the paper's SVD++, and no rival to its models."""
    return cell.kind == "model" and cell.settings["model"] not in (*PAPER_MODELS, BASELINE)


def published_for(results: Results, cell: Cell, what: str) -> Any:
    """The paper's figure for this cell, or None. A renamed or resized variant has none."""
    published, model = results.published, cell.settings.get("model")
    if not published or cell.row != model or cell.settings["factors"] != cell.factors:
        return None
    if cell.factors not in published["factors"]:
        return None
    figures = published.get(what, {}).get(model)
    by_factors = isinstance(figures, list)
    return figures[published["factors"].index(cell.factors)] if by_factors else figures


def published_lines(
    results: Results, row: Row, measures: Iterable[str], compare: Comparison
) -> list[list[str]]:
    """The lines under a row, if any. `compare` gives a published figure and ours less that."""
    pairs = [
        (NOT_APPLICABLE, NOT_APPLICABLE)
        if (published := published_for(results, cell, what)) is None
        else compare(cell, what, published)
        for what in measures
        for cell in row.cells
    ]
    theirs, differences = zip(*pairs, strict=True)
    if set(theirs) == {NOT_APPLICABLE}:
        return []
    return [[Aside("paper"), *theirs], [Aside("ours - paper"), *differences]]
