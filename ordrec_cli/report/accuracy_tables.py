"""Test accuracy (the paper's Tables 2–4), and the intervals and metrics that the paper lacks."""

from functools import partial

from ordrec_cli.evaluation.metrics import metric_title
from ordrec_cli.experiment.results import Cell, Results
from ordrec_cli.report import notes
from ordrec_cli.report.rows import published_lines, rows_of
from ordrec_cli.report.table import (
    NOT_APPLICABLE,
    NOT_RUN,
    SIGNIFICANCE,
    Aside,
    Best,
    Table,
    Tied,
    figure,
)

PAPER_METRICS = ("rmse", "fcp")
FURTHER_METRICS = ("nll", "ece", "ndcg")


def accuracy_table(results: Results) -> Table:
    lines, legend = [], notes.row_legend(results)
    for row in rows_of(results):
        figures = [
            _marked(row.text(cell, partial(_value, metric)), results, cell, metric)
            for metric in PAPER_METRICS
            for cell in row.cells
        ]
        lines += [[row.label, *figures], *published_lines(results, row, PAPER_METRICS, _compared)]
    if any(isinstance(line[0], Aside) for line in lines):
        legend.append(f'"paper" rows are not our results: they were published by {notes.PAPER}.')
    if results.seeds > 1:
        legend.append(f"Our figures are means over {results.seeds} training seeds.")
    if any("rmse" in cell.metrics and "fcp" not in cell.metrics for cell in results.cells):
        legend.append("There is no FCP, since no user has test ratings at two different levels.")
    headers = [
        f"{_header(results, metric)}\nf={factors}"
        for metric in PAPER_METRICS
        for factors in results.experiment.factors
    ]
    return Table(
        f"Test accuracy on {notes.data_name(results)}{notes.untuned_mark(results)}",
        ["Model", *headers],
        lines,
        [*notes.caveats(results), *notes.protocol(results), *notes.why_not_published(results)],
        legend,
    )


def intervals_table(results: Results) -> Table:
    headers = ["Model", "f"]
    for metric in PAPER_METRICS:
        headers += [f"{_header(results, metric)}\n95% interval", "p"]
        headers += ["Seed\nstdev"] * (results.seeds > 1)
    headers += [_header(results, metric) for metric in FURTHER_METRICS]
    lines = []
    for row in rows_of(results):
        for cell in row.runs:
            line = [row.name, str(cell.settings["factors"])]
            for metric in PAPER_METRICS:
                line += _uncertainty(results, cell, metric)
            line += [_marked(_value(name, cell), results, cell, name) for name in FURTHER_METRICS]
            lines.append(line)
    legend = [
        "Intervals are from a bootstrap over users. p is from the paired test against the best "
        "at that f, Holm-adjusted."
        + f" The stdev is over {results.seeds} training seeds." * (results.seeds > 1)
        + " NLL and calibration error need a model that predicts a distribution.",
        *notes.row_legend(results, by_column=False),
    ]
    return Table(
        f"Intervals and further metrics on {notes.data_name(results)}{notes.untuned_mark(results)}",
        headers,
        lines,
        [*notes.caveats(results), *notes.protocol(results)],
        legend,
    )


def _header(results: Results, metric: str) -> str:
    return metric_title(metric, results.statistics.numeric).replace(" ", "\n")


def _missing(cell: Cell) -> str:
    return NOT_RUN if cell.problem else NOT_APPLICABLE


def _value(metric: str, cell: Cell) -> str:
    return figure(metric, cell.metrics[metric].value) if metric in cell.metrics else _missing(cell)


def _marked(text: str, results: Results, cell: Cell, metric: str) -> str:
    compared = [c for c in results.cells if c.factors == cell.factors and metric in c.metrics]
    if metric not in cell.metrics or len(compared) < 2:  # being the best of one means nothing
        return text
    estimate = cell.metrics[metric]
    if estimate.best:
        return Best(text)
    return Tied(text) if (estimate.p_value or 0) >= SIGNIFICANCE else text


def _uncertainty(results: Results, cell: Cell, metric: str) -> list[str]:
    if estimate := cell.metrics.get(metric):
        p_value = "best" if estimate.p_value is None else f"{estimate.p_value:.3f}"
        texts = [
            f"{figure(metric, estimate.low)}–{figure(metric, estimate.high)}",
            _marked(p_value, results, cell, metric),
            figure(metric, estimate.seed_stdev),
        ]
    else:
        texts = [_missing(cell)] * 3
    return texts if results.seeds > 1 else texts[:2]


def _compared(cell: Cell, metric: str, published: float) -> tuple[str, str]:
    if not (ours := cell.metrics.get(metric)):
        return figure(metric, published), NOT_APPLICABLE
    sign = "+" if ours.value >= published else "-"
    return figure(metric, published), sign + figure(metric, abs(ours.value - published))
