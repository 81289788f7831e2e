"""An estimate as text, marked by how it compares with its rivals."""

from collections.abc import Collection, Iterable

from ordrec_cli.evaluation.lists import metric_named
from ordrec_cli.evaluation.names import title_of
from ordrec_cli.experiment.results import Cell, Estimate, Results
from ordrec_cli.report.table import NOT_APPLICABLE, NOT_RUN, SIGNIFICANCE, Best, Tied, figure

Estimates = dict[str, Estimate]  # by metric


def title(results: Results, metric: str) -> str:
    return title_of(metric, results.statistics.numeric)


def legend(results: Results, metrics: Collection[str]) -> list[str]:
    """What the titles of these metrics leave unsaid."""
    texts = {
        "rps": "RPS is the ranked probability score.",
        "auc": f"The AUC is for a rating of {results.liked} or higher, over all users' ratings.",
    }
    measured = {name for cell in results.cells for name in cell.metrics}
    return [text for name, text in texts.items() if name in metrics and name in measured]


def missing(cell: Cell) -> str:
    return NOT_RUN if cell.problem else NOT_APPLICABLE


def value(results: Results, metric: str, cell: Cell) -> str:
    if metric not in cell.metrics:
        return missing(cell)
    text = figure(metric, cell.metrics[metric].value)
    return marked(text, metric, cell.metrics, _rivals(results, cell))


def interval(metric: str, cell: Cell) -> str:
    if not (estimate := cell.metrics.get(metric)):
        return missing(cell)
    if estimate.low is None:
        return NOT_APPLICABLE
    return f"{figure(metric, estimate.low)}–{figure(metric, estimate.high)}"


def p_value(results: Results, metric: str, cell: Cell) -> str:
    if not (estimate := cell.metrics.get(metric)):
        return missing(cell)
    return marked(p_text(estimate), metric, cell.metrics, _rivals(results, cell))


def p_text(estimate: Estimate) -> str:
    text = "best" if estimate.p_value is None else f"{max(estimate.p_value, 0.001):.3f}"
    return "<" * estimate.p_at_floor + text


def marked(text: str, metric: str, own: Estimates, compared: Iterable[Estimates]) -> str:
    """`compared` holds the estimates of every row that was compared, `own` among them."""
    # Being the best means nothing without a rival and a test.
    if sum(metric in one for one in compared) < 2 or not metric_named(metric).has_test:
        return text
    return with_mark(text, own[metric])


def with_mark(text: str, estimate: Estimate) -> str:
    if estimate.best:
        return Best(text)
    return Tied(text) if (estimate.p_value or 0) >= SIGNIFICANCE else text


def _rivals(results: Results, cell: Cell) -> list[Estimates]:
    return [one.metrics for one in results.cells if one.factors == cell.factors]
