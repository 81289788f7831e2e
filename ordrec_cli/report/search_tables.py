"""What a search tried, and what it chose."""

import json
from dataclasses import replace

from ordrec_cli.data.dataset import Origin
from ordrec_cli.evaluation import names
from ordrec_cli.experiment.results import Results, Search
from ordrec_cli.models import resolve_settings
from ordrec_cli.report import notes
from ordrec_cli.report.table import TextTable, figure


def _chosen_rates(search: Search) -> list[list[str]]:
    searched = {trial.type for trial in search.trials}
    return [["Type", "Rate", "Penalty"]] + [
        [name + " (not searched)" * (name not in searched), f"{one.rate:g}", f"{one.penalty:g}"]
        for name, one in resolve_settings(search.settings).rates.items()
    ]


def _chosen_values(search: Search) -> list[list[str]]:
    first, chosen = search.trials[0], [trial for trial in search.trials if trial.chosen][-1]
    return [["Setting", "Start", "Chosen"]] + [
        [key, *(json.dumps(trial.values[key]).replace('"', "") for trial in (first, chosen))]
        for key in chosen.values
    ]


def summary_table(search: Search, title: str, origin: Origin, numeric: bool) -> TextTable:
    start = search.trials[0].score
    metric = names.title_of(search.metric, numeric)
    before = "no score (it diverged)" if start is None else figure(search.metric, start)
    header, *rows = _chosen_values(search) if search.trials[0].values else _chosen_rates(search)
    size = f", at f = {search.settings['factors']} and epoch {search.settings['epochs']}"
    above = list(origin.caveats)
    if search.sample_users:
        above.append(f"Searched on a sample of at most {search.sample_users:,} users.")
    return TextTable(
        title,
        header,
        rows,
        above,
        [
            f"Validation {metric} went from {before} to "
            f"{figure(search.metric, search.score)}{size * ('ranker' not in search.settings)}.",
            f"The search ended after {search.runs:,} run{'s' * (search.runs != 1)}: "
            f"{search.ending}.",
        ],
    )


def summary_tables(results: Results) -> list[TextTable]:
    """A summary of each of an experiment's searches."""
    data, name, title_of = results.statistics, notes.data_name(results), results.experiment.title_of
    tables = []
    for row, search in results.searches.items():
        table = summary_table(
            search, f"Tuning {title_of(row)} on {name}", data.origin, data.numeric
        )
        above = table.notes + notes.first_fold(results)
        tables.append(replace(table, notes=above, key=f"{results.name} tuning {row}"))
    return tables
