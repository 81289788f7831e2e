"""One table of accuracy over all the data sets of a study."""

from ordrec_cli.evaluation.lists import metric_named
from ordrec_cli.experiment.results import Results
from ordrec_cli.report import estimates, notes
from ordrec_cli.report.list_table import KINDS
from ordrec_cli.report.rows import RATING_KINDS, rows_of, size_of
from ordrec_cli.report.table import TextTable, heading

SUMMARY_METRICS = ("rmse", "fcp", "nll")


def study_table(results: list[Results]) -> TextTable:
    cells = [cell for one in results for cell in one.cells]
    shown = results[0].experiment.of_ratings or SUMMARY_METRICS
    metrics = [name for name in shown if any(name in cell.metrics for cell in cells)]
    kinds = set(RATING_KINDS)
    if any(cell.kind in ("ranker", "lists") for cell in cells) or not metrics:
        kinds |= set(KINDS)
        metrics += dict.fromkeys(name for one in results for name in one.experiment.of_lists[:1])
    headers = ["Model", "f"]
    for metric in metrics:
        headers += [metric_named(metric).title, "95% interval"]
    lines, errors = (
        [],
        " and ".join(name.upper() for name in metrics if name in ("rmse", "mse", "mae")),
    )
    for one in results:
        in_positions = errors and not one.statistics.numeric and rows_of(one)
        unit = f" ({errors} in level positions)" if in_positions else ""
        lines.append(heading(notes.subject(one) + unit, len(headers)))
        for row in rows_of(one, kinds):
            for cell in row.runs:
                line = [row.name, size_of(cell)]
                for metric in metrics:
                    line += [estimates.value(one, metric, cell), estimates.interval(metric, cell)]
                lines.append(line)
    simulated = any(one.statistics.origin.simulated for one in results)
    return TextTable(
        f"{results[0].study}: test accuracy on each data set{', some SIMULATED' * simulated}",
        headers,
        lines,
        notes.said_once(results, notes.preface),
        notes.said_once(
            results,
            lambda one: [
                one.resampled,
                *estimates.legend(one, metrics),
                *notes.row_legend(one, False, kinds),
            ],
        ),
        " ".join([*(one.name for one in results), "summary"]),
        compared="on each data set" + " at each f" * (len(results[0].experiment.factors) > 1),
        others="The others",
    )
