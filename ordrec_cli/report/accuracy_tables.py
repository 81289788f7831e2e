"""Test accuracy (the paper's Tables 2–4), and the intervals and metrics that the paper lacks."""

from collections.abc import Iterator
from functools import partial

from ordrec_cli.experiment.results import Cell, Results
from ordrec_cli.report import estimates, notes
from ordrec_cli.report.rows import published_lines, rows_of, size_of
from ordrec_cli.report.table import NOT_APPLICABLE, Aside, TextTable, figure

PAPER_METRICS = ("rmse", "fcp")
FURTHER_METRICS = ("nll", "ece", "ndcg")
PROBABILITY_METRICS = ("rps", "auc")


def accuracy_table(results: Results) -> TextTable:
    shown = results.experiment.of_ratings or PAPER_METRICS
    lines, legend = [], [*notes.row_legend(results), *estimates.legend(results, shown)]
    for row in rows_of(results):
        figures = [
            text
            for metric in shown
            for text in row.texts(partial(estimates.value, results, metric))
        ]
        lines += [[row.label, *figures], *published_lines(results, row, shown, _compared)]
    if any(isinstance(line[0], Aside) for line in lines):
        legend.append(f'"paper" rows are not our results: they were published by {notes.PAPER}.')
    if results.seeds > 1:
        legend.append(f"Our figures are means over {results.seeds} training seeds.")
    measured = {metric for cell in results.cells for metric in cell.metrics}
    if "fcp" in shown and "rmse" in measured and "fcp" not in measured:
        legend.append("There is no FCP, since no user has test ratings at two different levels.")
    headers = [
        f"{_header(results, metric)}\nf={factors}"
        for metric in shown
        for factors in results.experiment.factors
    ]
    return TextTable(
        f"Test accuracy on {notes.subject(results)}",
        ["Model", *headers],
        lines,
        [*notes.preface(results), *notes.why_not_published(results)],
        legend,
        f"{results.name} accuracy",
        others=_others(results),
    )


def intervals_table(results: Results) -> TextTable:
    shown = results.experiment.of_ratings or PAPER_METRICS
    further = [name for name in FURTHER_METRICS if name not in shown]
    headers = ["Model", "f"]
    for metric in shown:
        headers += [f"{_header(results, metric)}\n95% interval", "p"]
        headers += ["Seed\nstdev"] * (results.seeds > 1)
    headers += [_header(results, metric) for metric in further]
    lines = []
    for row in rows_of(results):
        for cell in row.runs:
            line = [row.name, size_of(cell)]
            for metric in shown:
                line += _uncertainty(results, cell, metric)
            line += [estimates.value(results, name, cell) for name in further]
            lines.append(line)
    at_floor = any(
        estimate.p_at_floor
        for row in rows_of(results)
        for cell in row.runs
        for metric, estimate in cell.metrics.items()
        if metric in shown
    )
    legend = [
        results.resampled,
        "p is from the paired test against the best at that f, adjusted for all pairs of rows."
        + " A < marks the smallest p that this many resamples can give." * at_floor
        + f" The stdev is over {results.seeds} training seeds." * (results.seeds > 1)
        + " NLL and calibration error need a model that predicts a distribution.",
        *estimates.legend(results, shown),
        *notes.row_legend(results, by_column=False),
    ]
    return TextTable(
        f"Intervals and further metrics on {notes.subject(results)}",
        headers,
        lines,
        notes.preface(results),
        legend,
        f"{results.name} intervals",
        others=_others(results),
    )


def probability_tables(results: Results) -> Iterator[TextTable]:
    """One for the RPS and the AUC, unless the other tables show them or no row has them."""
    runs = [(row, cell) for row in rows_of(results) for cell in row.runs]
    left = {name for _, cell in runs for name in cell.metrics} - {*results.experiment.of_ratings}
    if not (metrics := [name for name in PROBABILITY_METRICS if name in left]):
        return
    headers, lines = ["Model", "f"], [[row.name, size_of(cell)] for row, cell in runs]
    for metric in metrics:
        headers += [_header(results, metric), "95% interval", "p"]
        for line, (_, cell) in zip(lines, runs, strict=True):
            line += [estimates.value(results, metric, cell), estimates.interval(metric, cell)]
            line.append(estimates.p_value(results, metric, cell))
    legend = [*estimates.legend(results, metrics), *notes.row_legend(results, by_column=False)]
    yield TextTable(
        f"{' and '.join(map(str.upper, metrics))} on {notes.subject(results)}",
        headers,
        lines,
        notes.preface(results),
        [results.resampled, *legend],
        f"{results.name} probabilities",
        others=_others(results),
    )


def _header(results: Results, metric: str) -> str:
    return estimates.title(results, metric).replace(" ", "\n")


def _others(results: Results) -> str:
    return "The others" if rows_of(results, ["outside"]) else TextTable.others


def _uncertainty(results: Results, cell: Cell, metric: str) -> list[str]:
    texts = [estimates.interval(metric, cell), estimates.p_value(results, metric, cell)]
    if results.seeds > 1:
        stdev = cell.metrics[metric].seed_stdev if metric in cell.metrics else None
        texts.append(estimates.missing(cell) if stdev is None else figure(metric, stdev))
    return texts


def _compared(cell: Cell, metric: str, published: float) -> tuple[str, str]:
    if not (ours := cell.metrics.get(metric)):
        return figure(metric, published), NOT_APPLICABLE
    sign = "+" if ours.value >= published else "-"
    return figure(metric, published), sign + figure(metric, abs(ours.value - published))
