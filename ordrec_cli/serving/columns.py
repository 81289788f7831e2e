"""Predictions as the named columns that users get."""

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.prediction import Prediction, entropy, spread
from ordrec_cli.data.scale import Scale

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
    if (probabilities := prediction.probabilities) is None:
        return {}
    by_level = {f"p_{label}": probabilities[:, level] for level, label in enumerate(scale.labels)}
    return by_level | {
        "stdev": spread(probabilities, scale.points),
        "entropy": entropy(probabilities),
    }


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
