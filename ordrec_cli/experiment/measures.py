"""What is measured on a test split, and how folds and seeds are pooled into estimates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.evaluation.lists import metric_named
from ordrec_cli.evaluation.metrics import METRICS
from ordrec_cli.evaluation.names import applicable_metrics
from ordrec_cli.evaluation.slices import slice_name, slices_of, sums_on
from ordrec_cli.experiment.results import Estimate, Slice
from ordrec_cli.experiment.uncertainty import compare
from ordrec_cli.models.liking import liked_level
from ordrec_cli.trained import FITTED_SPLITS, FitOn

CellKey = tuple[str, int]  # a row, and a number of factors
# [bucket of users, term]. The cache holds it as JSON.
Sums = Annotated[
    Array,
    PlainValidator(lambda rows: np.array(rows, np.float64)),
    PlainSerializer(lambda array: array.tolist()),
]


@dataclass(frozen=True)
class SliceSums:
    by: str
    label: str
    count: int
    sums: dict[str, Sums]  # by metric


@dataclass(frozen=True)
class Measures:
    """One run's sums on one test split. Every run on a data set has the same slices."""

    sums: dict[str, Sums] = field(default_factory=dict)  # by metric
    slices: list[SliceSums] = field(default_factory=list)


Runs = Sequence[Sequence[Measures]]  # [seed][fold]


def measure_slices(
    data: Dataset,
    prediction: Prediction,
    fit_on: FitOn,
    by: Sequence[str],
    liked: str | float | None,
) -> list[SliceSums]:
    metrics = applicable_metrics(prediction.probabilities is not None)
    level = liked_level(data.scale, liked)
    return [
        SliceSums(
            name,
            label,
            int(mask.sum()),
            sums_on(mask, data.test, prediction, data.scale, metrics, level),
        )
        for name in dict.fromkeys(slice_name(data, one) for one in by)
        for label, mask in slices_of(data, "test", FITTED_SPLITS[fit_on], name).items()
    ]


def estimate_metrics(
    cells: Mapping[CellKey, Runs], list_metrics: Sequence[str]
) -> dict[CellKey, dict[str, Estimate]]:
    sums = {key: [[run.sums for run in folds] for folds in runs] for key, runs in cells.items()}
    return _estimate(sums, [*METRICS, *list_metrics])


def estimate_slices(cells: Mapping[CellKey, Runs]) -> dict[CellKey, list[Slice]]:
    """Slices with no test rating are left out."""
    cells = {key: runs for key, runs in cells.items() if runs[0][0].slices}
    found: dict[CellKey, list[Slice]] = {key: [] for key in cells}
    any_seed = next((runs[0] for runs in cells.values()), ())
    for index, parts in enumerate(zip(*(run.slices for run in any_seed), strict=True)):
        if count := sum(part.count for part in parts):
            sums = {
                key: [[run.slices[index].sums for run in folds] for folds in runs]
                for key, runs in cells.items()
            }
            for key, metrics in _estimate(sums, [*METRICS]).items():
                found[key].append(Slice(parts[0].by, parts[0].label, count, metrics))
    return found


def _estimate(
    cells: Mapping[CellKey, list[list[dict[str, Array]]]], metrics: Sequence[str]
) -> dict[CellKey, dict[str, Estimate]]:
    """The rows of each column are compared. A user's folds are added, and so resampled together."""
    estimates: dict[CellKey, dict[str, Estimate]] = {key: {} for key in cells}
    for name in metrics:
        for column in {factors for _, factors in cells}:
            sums = {
                row: np.array([sum(fold[name] for fold in folds) for folds in runs])
                for (row, factors), runs in cells.items()
                if factors == column and name in runs[0][0]
            }
            for row, estimate in compare(metric_named(name), sums).items():
                estimates[row, column][name] = estimate
    return estimates
