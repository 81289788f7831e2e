"""Epochs and time per epoch: the paper's Table 5."""

from ordrec_cli.experiment.results import Cell, Results
from ordrec_cli.report import notes
from ordrec_cli.report.rows import Row, published_for, rows_of
from ordrec_cli.report.table import NOT_APPLICABLE, NOT_RUN, Aside, Table


def timing_table(results: Results) -> Table:
    lines, legend = [], notes.row_legend(results)
    for row in rows_of(results):
        texts = [row.text(cell, column) for column in (_epochs, _time) for cell in row.cells]
        lines += [[row.label, *texts], *_published_lines(results, row)]
    if any(isinstance(line[0], Aside) for line in lines):
        legend.append(
            f'"paper" rows are not our results: they were published by {notes.PAPER}, whose '
            "seconds were measured on other hardware (two Xeon X5650 at 2.67 GHz)."
        )
    if any(cell.seconds_per_epoch is None and not cell.problem for cell in results.cells):
        legend.append(f"{NOT_APPLICABLE} marks a model too large to time on this machine.")
    headers = [
        f"{what}\nf={factors}"
        for what in ("Epochs", "s/epoch")
        for factors in results.experiment.factors
    ]
    threads = f"{results.threads} thread{'s' * (results.threads != 1)}"
    return Table(
        f"Training on {notes.data_name(results)}, {threads}",
        ["Model", *headers],
        lines,
        [*notes.caveats(results), *notes.why_not_published(results)],
        legend,
    )


def _epochs(cell: Cell) -> str:
    return NOT_RUN if cell.problem else str(cell.epochs)


def _time(cell: Cell) -> str:
    seconds = cell.seconds_per_epoch
    if cell.problem or seconds is None:
        return NOT_RUN if cell.problem else NOT_APPLICABLE
    return f"{seconds:.4f}" if seconds < 10 else f"{seconds:,.1f}"


def _published_lines(results: Results, row: Row) -> list[list[str]]:
    theirs: list[str] = []
    differences: list[str] = []
    for what, style in (("epochs", "+d"), ("seconds_per_epoch", "+,.1f")):
        for cell in row.cells:
            published, ours = published_for(results, cell, what), getattr(cell, what)
            theirs.append(NOT_APPLICABLE if published is None else f"{published:,}")
            comparable = published is not None and ours is not None and not cell.problem
            differences.append(format(ours - published, style) if comparable else NOT_APPLICABLE)
    if set(theirs) == {NOT_APPLICABLE}:
        return []
    return [[Aside("paper"), *theirs], [Aside("ours - paper"), *differences]]
