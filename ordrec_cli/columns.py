"""Predictions as the named columns that users get."""

import numpy as np

from ordrec_cli.confidence import entropy, spread
from ordrec_cli.metrics import Prediction
from ordrec_cli.ratings import Array, Scale

Columns = dict[str, Array]  # of equal length; text has the type object


def texts(values: list[str] | tuple[str, ...]) -> Array:
    return np.array(values, dtype=object)


def point_prediction(prediction: Prediction, scale: Scale) -> Array:
    """The expected rating or, on a scale without numbers, the name of the median level."""
    if scale.numeric:
        return prediction.expected
    if prediction.probabilities is None:
        return np.asarray(texts(scale.labels)[np.rint(prediction.expected).astype(int) - 1])
    medians = np.sum(np.cumsum(prediction.probabilities, axis=1) < 0.5, axis=1)
    return np.asarray(texts(scale.labels)[medians])


def distribution_columns(prediction: Prediction, scale: Scale) -> Columns:
    if (chances := prediction.probabilities) is None:
        return {}
    by_level = {f"p_{label}": chances[:, level] for level, label in enumerate(scale.labels)}
    return by_level | {"stdev": spread(chances, scale.points), "entropy": entropy(chances)}


def prediction_columns(
    users: list[str], items: list[str], prediction: Prediction, scale: Scale, known: Array
) -> Columns:
    return {
        "user": texts(users),
        "item": texts(items),
        "prediction": point_prediction(prediction, scale),
        "score": prediction.score,
        **distribution_columns(prediction, scale),
        "known": known,
    }
