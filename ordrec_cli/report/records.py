"""Results for programs to read: CSV and JSON."""

import csv
import io
import json
from collections.abc import Iterator
from dataclasses import asdict, fields
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from ordrec_cli.data.dataset import Origin
from ordrec_cli.evaluation.confidence import MISS
from ordrec_cli.experiment.results import Cell, Estimate, Results, Search, Trial
from ordrec_cli.io.formulas import escaped
from ordrec_cli.report import estimates, notes
from ordrec_cli.report.confidence_table import METRIC_TITLES, published_score
from ordrec_cli.report.rows import beyond_paper, published_for
from ordrec_cli.report.table import one_line
from ordrec_cli.system.access import without_folders

Record = dict[str, Any]

RESULT_COLUMNS = (
    *("experiment", "data", "simulated", "row", "title", "model", "factors", "model_factors"),
    *("metric", "metric_title", "value", "low", "high", "best", "p_value", "seed_stdev", "seeds"),
    *("published", "epochs", "seconds_per_epoch", "threads", "tuned", "fit_on", "held_out_pairs"),
    *("beyond_paper", "problem", "caveats", "p_at_floor", "kind", "folds", "resampled"),
)
SLICE_COLUMNS = (
    *("experiment", "data", "simulated", "row", "title", "factors", "by", "slice", "count"),
    *("metric", "metric_title", *(field.name for field in fields(Estimate))),
)
CONFIDENCE_COLUMNS = (
    *("experiment", "data", "simulated", "row", "classifier", "title", "factors", "margin"),
    *("large_error_rate", "metric", "metric_title", *(field.name for field in fields(Estimate))),
    *("published", "beyond_paper", "resampled"),
)
TRIAL_COLUMNS = ("data", "simulated", "row", "metric", *(field.name for field in fields(Trial)))
# Only what strict JSON can hold: NaN and infinity become null.
_plain = partial(TypeAdapter(Any).dump_python, mode="json")


def results_csv(results: list[Results]) -> str:
    records = [record for one in results for cell in one.cells for record in _records(one, cell)]
    return _csv(RESULT_COLUMNS, records)


def slices_csv(results: list[Results]) -> str:
    records = [record for one in results for cell in one.cells for record in _slices(one, cell)]
    return _csv(SLICE_COLUMNS, records)


def confidence_csv(results: list[Results]) -> str:
    records = [record for one in results for cell in one.cells for record in _confidence(one, cell)]
    return _csv(CONFIDENCE_COLUMNS, records)


def trials_csv(searches: dict[str, Search], origin: Origin) -> str:
    trials = _trials(searches, data=origin.labelled(), simulated=origin.simulated)
    return _csv(TRIAL_COLUMNS, trials)


def experiment_trials_csv(results: list[Results]) -> str:
    trials = [trial for one in results for trial in _trials(one.searches, **_origin(one))]
    return _csv(TRIAL_COLUMNS, trials)


def is_trials_csv(path: Path) -> bool:
    start = ",".join(TRIAL_COLUMNS[:5]).encode()
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(start)) == start


def results_json(results: list[Results], command: str) -> str:
    return _json(command, {one.name: _whole(one) for one in results})


def manifest_json(results: list[Results], command: str) -> str:
    return _json(command, {one.name: {**_origin(one), **one.manifest} for one in results})


def _whole(results: Results) -> Record:
    record = {**_origin(results), **_plain(results)}
    origin = record["statistics"]["origin"]
    origin["summary"] = publishable(origin["summary"])
    return record | {"experiment": publishable(record["experiment"])}


def publishable(value: Any) -> Any:
    """Plain values, without the folders of any absolute path in them."""
    if isinstance(value, dict):
        return {key: publishable(one) for key, one in value.items()}
    if isinstance(value, list):
        return list(map(publishable, value))
    return without_folders(value) if isinstance(value, str) else value


def _origin(results: Results) -> Record:
    return {"data": notes.data_name(results), "simulated": results.statistics.origin.simulated}


def _trials(searches: dict[str, Search], **shared: object) -> list[Record]:
    return [
        {**shared, "row": row, "metric": search.metric, **asdict(trial)}
        for row, search in searches.items()
        for trial in search.trials
    ]


def _records(results: Results, cell: Cell) -> Iterator[Record]:
    shared = {
        **_whose(results, cell),
        "problem": cell.problem,
        "caveats": " ".join(notes.caveats(results)),
        "kind": cell.kind,
        "folds": results.folds,
        "resampled": results.resampled,
    }
    if cell.kind == "model":
        shared |= _training(results, cell)
    elif cell.kind == "ranker":
        shared |= {"model": cell.settings["model"], "seeds": results.seeds}
        shared |= {"tuned": cell.row in results.searches, "fit_on": results.experiment.fit_on}
    if not cell.metrics:
        yield shared
    for metric, estimate in cell.metrics.items():
        published = published_for(results, cell, metric)
        yield {**shared, **_estimate(results, metric, estimate), "published": published}


def _slices(results: Results, cell: Cell) -> Iterator[Record]:
    for one in cell.slices:
        shared = {**_whose(results, cell), "by": one.by, "slice": one.label, "count": one.count}
        if not one.metrics:
            yield shared
        for metric, estimate in one.metrics.items():
            yield shared | _estimate(results, metric, estimate)


def _confidence(results: Results, cell: Cell) -> Iterator[Record]:
    if not (test := cell.confidence):
        return
    for classifier, by_metric in test.estimates.items():
        for metric, estimate in by_metric.items():
            yield {
                **_whose(results, cell),
                **asdict(estimate),
                "classifier": classifier,
                "margin": test.margin,
                "large_error_rate": test.large_error_rate,
                "metric": metric,
                "metric_title": METRIC_TITLES[metric],
                "published": published_score(results, cell, classifier, metric),
                "beyond_paper": classifier == MISS or beyond_paper(cell),
                "resampled": test.resampled,
            }


def _whose(results: Results, cell: Cell) -> Record:
    row = {"row": cell.row, "title": cell.title, "factors": cell.factors}
    return {"experiment": results.name, **_origin(results), **row}


def _training(results: Results, cell: Cell) -> Record:
    return {
        "model": cell.settings["model"],
        "model_factors": cell.settings["factors"],
        "seeds": results.seeds,
        "epochs": None if cell.problem else cell.epochs,
        "seconds_per_epoch": cell.seconds_per_epoch,
        "threads": results.threads,
        "tuned": notes.is_tuned(results),
        "fit_on": results.experiment.fit_on,
        "held_out_pairs": bool(cell.settings.get("held_out_pairs")),
        "beyond_paper": beyond_paper(cell),
    }


def _estimate(results: Results, metric: str, estimate: Estimate) -> Record:
    return {"metric": metric, "metric_title": estimates.title(results, metric), **asdict(estimate)}


def _csv(columns: tuple[str, ...], records: list[Record]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    for record in records:
        writer.writerow({column: _field(value) for column, value in _plain(record).items()})
    return text.getvalue()


def _field(value: object) -> object:
    if isinstance(value, dict):
        return json.dumps(value) if value else ""
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    return escaped(one_line(value))


def _json(command: str, experiments: Record) -> str:
    document = _plain({"command": command, "experiments": experiments})
    return json.dumps(document, indent=1, allow_nan=False) + "\n"
