"""Accuracy on parts of the test ratings: cold against warm, by level, or by an attribute."""

import textwrap
from collections.abc import Iterator

from ordrec_cli.experiment.results import Cell, Results
from ordrec_cli.report import estimates, notes
from ordrec_cli.report.estimates import Estimates
from ordrec_cli.report.rows import rows_of
from ordrec_cli.report.table import TextTable, figure, heading, one_line

SLICE_METRICS = ("rmse", "fcp", "nll", "ece", "rps", "auc")
BY_LEVEL = ("rmse", "mse", "mae", "nll", "rps")
# The words for a title, and for the first column. An attribute goes by its own name.
BUILT_IN = {
    "user-support": ("for cold and warm users", "User's training\nratings"),
    "item-support": ("for cold and warm items", "Item's training\nratings"),
    "level": ("by level", "True level"),
}
HEADER_WIDTH = 12  # characters


def slice_tables(results: Results) -> Iterator[TextTable]:
    """One for each way of slicing and each number of factors."""
    for by in dict.fromkeys(one.by for cell in results.cells for one in cell.slices):
        for column in range(len(results.experiment.factors)):
            yield _slice_table(results, by, column)


def _slice_table(results: Results, by: str, column: int) -> TextTable:
    rows, sizes = rows_of(results), results.experiment.factors
    cells = [row.cells[column] for row in rows]
    counts = {one.label: one.count for cell in cells for one in cell.slices if one.by == by}
    measured = [{one.label: one.metrics for one in cell.slices if one.by == by} for cell in cells]
    words, first_header = BUILT_IN.get(by, (f"by {by}", _folded(by)))
    headers = [first_header, "Test\nratings", *(_folded(row.label) for row in rows)]
    lines = []
    shown = results.experiment.of_ratings or SLICE_METRICS
    if by == "level":  # ratings picked by their outcome say nothing about calibration or order
        shown = tuple(name for name in shown if name in BY_LEVEL) or BY_LEVEL
    for metric in shown:
        block = []
        for label, count in counts.items():
            compared = [slices.get(label, {}) for slices in measured]
            if any(metric in one for one in compared):
                block.append([label, f"{count:,}", *_figures(metric, cells, compared)])
        if block:
            lines += [heading(estimates.title(results, metric), len(headers)), *block]
    legend = [
        "FCP compares only ratings within one slice, and counts a tie as wrong, so it is 0 for "
        "new items that a model cannot tell apart. A slice with nothing to measure is left out. "
        "No p is adjusted for the number of slices.",
        *["Noise adds to the calibration error of a small slice."] * ("ece" in shown),
        *estimates.legend(results, shown),
        *notes.row_legend(results),
    ]
    size = sizes[column]
    return TextTable(
        f"Test accuracy {words} on {notes.data_name(results)}, f = {size}"
        + notes.untuned_mark(results),
        headers,
        lines,
        notes.preface(results),
        legend,
        f"{results.name} by {by}" + f" f{size}" * (len(sizes) > 1),
        compared="in each line",
        others="The others",
    )


def _figures(metric: str, cells: list[Cell], compared: list[Estimates]) -> list[str]:
    return [
        estimates.marked(figure(metric, own[metric].value), metric, own, compared)
        if metric in own
        else estimates.missing(cell)
        for cell, own in zip(cells, compared, strict=True)
    ]


def _folded(header: str) -> str:
    return textwrap.fill(one_line(header), HEADER_WIDTH)
