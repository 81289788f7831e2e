"""Epochs and time per epoch: the paper's Table 5."""

from ordrec_cli.experiment.results import Cell, Results
from ordrec_cli.report import notes
from ordrec_cli.report.rows import published_lines, rows_of
from ordrec_cli.report.table import NOT_APPLICABLE, NOT_RUN, Aside, TextTable

DIFFERENCE_FORMATS = {"epochs": "+d", "seconds_per_epoch": "+,.1f"}


def timing_table(results: Results) -> TextTable:
    rows = rows_of(results, ["model"])
    lines, legend = [], notes.row_legend(results, kinds=["model"])
    for row in rows:
        lines.append([row.label, *row.texts(_epochs), *row.texts(_time)])
        lines += published_lines(results, row, DIFFERENCE_FORMATS, _compared)
    if any(isinstance(line[0], Aside) for line in lines):
        legend.append(
            f'"paper" rows are not our results: they were published by {notes.PAPER}, whose '
            "seconds were measured on other hardware (two Xeon X5650 at 2.67 GHz)."
        )
    if any(
        cell.seconds_per_epoch is None and not cell.problem for row in rows for cell in row.cells
    ):
        legend.append(f"{NOT_APPLICABLE} marks a model too large to time on this machine.")
    headers = [
        f"{what}\nf={factors}"
        for what in ("Epochs", "s/epoch")
        for factors in results.experiment.factors
    ]
    threads = f"{results.threads} thread{'s' * (results.threads != 1)}"
    return TextTable(
        f"Training on {notes.data_name(results)}, {threads}",
        ["Model", *headers],
        lines,
        [*notes.caveats(results), *notes.first_fold(results), *notes.why_not_published(results)],
        legend,
        f"{results.name} training",
    )


def _epochs(cell: Cell) -> str:
    return NOT_RUN if cell.problem else str(cell.epochs)


def _time(cell: Cell) -> str:
    seconds = cell.seconds_per_epoch
    if cell.problem or seconds is None:
        return NOT_RUN if cell.problem else NOT_APPLICABLE
    return f"{seconds:.4f}" if seconds < 10 else f"{seconds:,.1f}"


def _compared(cell: Cell, what: str, published: float) -> tuple[str, str]:
    if cell.problem or (ours := getattr(cell, what)) is None:
        return f"{published:,}", NOT_APPLICABLE
    return f"{published:,}", format(ours - published, DIFFERENCE_FORMATS[what])
