"""The metrics of top-K lists, with the most popular items as one more row."""

from collections.abc import Iterator

from ordrec_cli.evaluation.lists import parse_list_metric
from ordrec_cli.evaluation.metrics import METRICS
from ordrec_cli.experiment.config import Experiment
from ordrec_cli.experiment.results import Results
from ordrec_cli.rankers import DEFAULT_RANKER
from ordrec_cli.report import estimates, notes
from ordrec_cli.report.rows import rows_of, size_of
from ordrec_cli.report.table import Aside, TextTable

KINDS = ("model", "popularity")  # predictions for the test pairs alone cannot make a list
RANKS = {
    "best": "A model's row is not that model alone. It ranks by the choice model that all rows "
    "share, times the model's own probability that the item is liked, raised to a power (rank: "
    "best). The power and the choice model's settings are chosen on validation. `rank: expected` "
    "compares the models alone.",
    "expected": "Each model ranks by its own expected rating (rank: expected).",
    "learned": "Each model ranks by its own learned weights of the levels (rank: learned).",
    "safe": "Each model ranks by its own chance of avoiding the lowest level (rank: safe).",
    "daring": "Each model ranks by its own chance of the highest level (rank: daring).",
}
LEGENDS = {
    "map": "MAP divides by all of a user's liked test ratings, and RecBole's by at most K.",
    "coverage": "Coverage grows with the number of users, so it has no interval and no test.",
    "disliked": "Fewer disliked items are better.",
}


def list_tables(results: Results) -> Iterator[TextTable]:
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
    kinds = {parsed[0] for parsed in map(parse_list_metric, metrics) if parsed}
    legend += [text for kind, text in LEGENDS.items() if kind in kinds]
    if results.experiment.rank not in ("best", "expected"):
        legend.append("Only a model that predicts a distribution can rank in this way.")
    if rows_of(results, ["outside"]):
        legend.append("Another tool's predictions cover only the test pairs, and so make no lists.")
    yield TextTable(
        f"Top-K lists on {notes.subject(results)}",
        ["Model", "f", *(estimates.title(results, metric) for metric in metrics)],
        lines,
        [*notes.preface(results), *_what_was_listed(results)],
        legend,
        f"{results.name} lists",
        others="The others",
    )


def _how_ranked(experiment: Experiment) -> str:
    if experiment.ranker in (None, DEFAULT_RANKER):
        return RANKS[experiment.rank]
    return (
        f"A model's row is the list of the ranker {experiment.ranker} (rank: best), "
        "which is fitted beside that model. The rows differ only as far as that "
        "ranker asks the model. `rank: expected` compares the models alone."
    )


def _what_was_listed(results: Results) -> list[str]:
    users = results.lists
    assert users
    return [_how_ranked(results.experiment)] * bool(rows_of(results, ["model"])) + [
        f"A hit is a test rating of {users.liked} or higher. Metrics of hits are means over the "
        f"{users.with_a_like:,} users who have one, of {users.tested:,} with a test rating."
    ]
