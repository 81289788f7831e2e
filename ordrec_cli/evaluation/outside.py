"""Scoring another tool's predictions with the metrics that score a model."""

from collections.abc import Sequence

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.evaluation.lists import parse_list_metric
from ordrec_cli.evaluation.metrics import METRICS, rating_sums
from ordrec_cli.evaluation.names import applicable_metrics, liked_for, metric_key
from ordrec_cli.evaluation.result import Evaluation, breakdown
from ordrec_cli.evaluation.slices import SUPPORTS, rating_counts, slice_name, slices_of, sums_on


def outside_metrics(names: Sequence[str]) -> list[str]:
    """The metrics' keys, which can be checked before any prediction is read."""
    for name in filter(parse_list_metric, map(str, names)):
        raise OrdrecError(
            f"{name} ranks every item for each user, and predictions cover only the rated pairs. "
            f"Choose from {', '.join(METRICS)}."
        )
    return [*map(metric_key, names)]


def evaluate_outside(
    prediction: Prediction,
    data: Dataset,
    metrics: Sequence[str],
    split: str,
    fitted: Sequence[str],
    by: str | None = None,
    liked: str | float | None = None,
) -> Evaluation:
    """`metrics` are from `outside_metrics`, and `fitted` names the splits that the tool learned."""
    truth, scale = data.splits[split], data.scale
    possible = applicable_metrics(prediction.probabilities is not None)
    for name in [name for name in metrics if name not in possible]:
        raise OrdrecError(
            f"{name} needs probabilities. Give the predictions a column for each level, from "
            f"p_{scale.labels[0]} to p_{scale.labels[-1]}."
        )
    metrics, known = metrics or possible, [data.splits[name] for name in fitted]
    level = liked_for(metrics, scale, liked)

    def measured(mask: Array) -> dict[str, Array]:
        return sums_on(mask, truth, prediction, scale, metrics, level)

    if by is not None and (by := slice_name(data, by)) in SUPPORTS and not any(map(len, known)):
        raise OrdrecError(
            f"{option('by', by)} counts training ratings, and a table of held-out ratings has "
            "none. Give the data file that has all the splits."
        )
    return Evaluation(
        truth,
        Prediction(prediction.expected, prediction.score),
        rating_sums(truth, prediction, scale, metrics, level),
        unknown_users=int(np.sum(rating_counts(data, known, "user")[truth.users] == 0)),
        unknown_items=int(np.sum(rating_counts(data, known, "item")[truth.items] == 0)),
        trained_on=len(truth) if split in fitted else 0,
        liked=level,
        by=by,
        slices=breakdown(slices_of(data, split, fitted, by), truth, metrics, measured)
        if by
        else [],
    )
