"""What a grid search tried, and what it chose."""

from dataclasses import replace

from ordrec_cli.evaluation.metrics import metric_title
from ordrec_cli.experiment.results import Results, Search
from ordrec_cli.models import resolve_settings
from ordrec_cli.report import notes
from ordrec_cli.report.table import Table, figure


def summary_table(search: Search, title: str, numeric: bool = True) -> Table:
    searched = {trial.type for trial in search.trials}
    start = search.trials[0].score
    metric = metric_title(search.metric, numeric)
    before = "no score (it diverged)" if start is None else figure(search.metric, start)
    return Table(
        title,
        ["Type", "Rate", "Penalty"],
        [
            [
                name + " (not searched)" * (name not in searched),
                f"{step.rate:g}",
                f"{step.penalty:g}",
            ]
            for name, step in resolve_settings(search.settings).rates.items()
        ],
        _sample_note(search),
        [
            f"Validation {metric} went from {before} to "
            f"{figure(search.metric, search.score)}, at f = {search.settings['factors']} and epoch "
            f"{search.settings['epochs']}.",
            f"The search ended after {search.runs:,} run{'s' * (search.runs != 1)}: "
            f"{search.ending}.",
        ],
    )


def summary_tables(results: Results) -> list[Table]:
    """A summary of each of an experiment's searches."""
    summaries = [
        summary_table(search, _search_title(results, row), results.statistics.numeric)
        for row, search in results.searches.items()
    ]
    return [replace(table, notes=notes.caveats(results) + table.notes) for table in summaries]


def _search_title(results: Results, row: str) -> str:
    return f"Tuning {results.experiment.title_of(row)} on {notes.data_name(results)}"


def _sample_note(search: Search) -> list[str]:
    if not search.sample_users:
        return []
    return [f"Searched on a sample of at most {search.sample_users:,} users."]
