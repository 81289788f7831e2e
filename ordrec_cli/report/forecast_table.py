"""What a dry run prints."""

from collections.abc import Iterable

from ordrec_cli.experiment.forecast import Forecast
from ordrec_cli.report.table import TextTable
from ordrec_cli.system.machine import gigabytes


def forecast_table(title: str, forecasts: list[Forecast]) -> TextTable:
    rows = [
        _row(one.label, one.runs, one.seconds, gigabytes(one.bytes_per_run)) for one in forecasts
    ]
    if len(forecasts) > 1:
        runs = [sum(one.runs[end] for one in forecasts) for end in (0, 1)]
        seconds = [sum(one.seconds[end] for one in forecasts) for end in (0, 1)]
        rows.append(_row("In all", runs, seconds, ""))
    note = (
        "Times are for this machine, from an epoch on a sample of users, and suppose that no run "
        "is in the cache and that each takes the `epochs` of its settings. A ranker's row is timed "
        "by one whole run on that sample."
    )
    return TextTable(
        f"Dry run: {title}", ["Work", "Runs", "Time", "Memory per worker"], rows, [note]
    )


def _row(label: str, runs: Iterable[int], seconds: Iterable[float], memory: str) -> list[str]:
    spans = (" to ".join(dict.fromkeys(ends)) for ends in (map(str, runs), map(_duration, seconds)))
    return [label, *spans, memory]


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
