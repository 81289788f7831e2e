"""The metrics of top-K lists, with the most popular items as one more row."""

from collections.abc import Iterator

from ordrec_cli.evaluation.metrics import METRICS
from ordrec_cli.experiment.results import Results
from ordrec_cli.report import estimates, notes
from ordrec_cli.report.rows import rows_of, size_of
from ordrec_cli.report.table import Aside, Table

KINDS = ("model", "popularity")  # predictions for the test pairs alone cannot make a list


def list_tables(results: Results) -> Iterator[Table]:
    """One table, or none if the config asks for no list metric."""
    names = dict.fromkeys(name for cell in results.cells for name in cell.metrics)
    if not (metrics := [name for name in names if name not in METRICS]):
        return
    lines = []
    for row in rows_of(results, KINDS):
        for cell in row.runs:
            values = [estimates.value(results, metric, cell) for metric in metrics]
            lines.append([row.name, size_of(cell), *values])
            if not cell.problem:
                intervals = [estimates.interval(metric, cell) for metric in metrics]
                lines.append([Aside("95% interval"), "", *intervals])
    legend = [results.resampled, *notes.row_legend(results, False, KINDS)]
    if any(name.startswith("disliked") for name in metrics):
        legend.append("Fewer disliked items are better.")
    if rows_of(results, ["outside"]):
        legend.append("Another tool's predictions cover only the test pairs, and so make no lists.")
    yield Table(
        f"Top-K lists on {notes.data_name(results)}{notes.untuned_mark(results)}",
        ["Model", "f", *(estimates.title(results, metric) for metric in metrics)],
        lines,
        [*notes.caveats(results), *notes.protocol(results)],
        legend,
        f"{results.name} lists",
        others="The others",
    )
