"""The metrics of top-K lists, with the most popular items as one more row."""

from collections.abc import Iterator

from ordrec_cli.evaluation.lists import parse_list_metric
from ordrec_cli.evaluation.metrics import METRICS
from ordrec_cli.experiment.config import Experiment
from ordrec_cli.experiment.results import Results
from ordrec_cli.rankers import DEFAULT_RANKER
from ordrec_cli.report import estimates, notes
from ordrec_cli.report.rows import RANKER_KINDS, rows_of, size_of
from ordrec_cli.report.table import Aside, TextTable

KINDS = ("model", *RANKER_KINDS, "lists")  # predictions for the test pairs alone make no list
LEFT_OUT = {
    "rated": "No row lists an item that the user has had before.",
    "liked": "No row lists an item that the user has liked before.",
    "none": "Every row may list items that the user has had before.",
}
RANKS = {
    "best": "A rating model's row is not that model alone. It is the blend, with that model's "
    "probability that the item is liked as one of its signals (rank: best). The blend learns how "
    "to weigh its signals on validation. `rank: expected` compares the models alone.",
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
    said = []
    if rows_of(results, ["model"]):
        said.append(_how_ranked(results.experiment))
        if rows_of(results, ["ranker"]):
            said[0] += " A row that is named after a ranker has no rating model."
    noun = "event" if results.statistics.is_log else "rating"
    hits = (
        f"A hit is a test {noun} of {users.liked} or higher. Metrics of hits are means over the "
        f"{users.with_a_like:,} users who have one, of {users.tested:,} with a test {noun}."
        if len(results.statistics.levels) > 1
        else f"A hit is any test event. Metrics of hits are means over {users.tested:,} users."
    )
    rule = results.experiment.leave_out
    return [*said, f"{hits} {LEFT_OUT[rule]}" if rule else hits]
