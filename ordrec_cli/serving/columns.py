"""Predictions as the named columns that users get."""

from collections.abc import Iterable
from numbers import Real

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.prediction import Prediction, entropy, miss_probability, spread
from ordrec_cli.data.scale import Scale
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.models.liking import at_least_probability, named_level

Columns = dict[str, Array]  # of equal length; text has the type object


def texts(values: list[str] | tuple[str, ...]) -> Array:
    return np.array(values, dtype=object)


def joined(blocks: Iterable[Columns]) -> Columns:
    first, *others = blocks
    if not others:
        return first
    return {name: np.concatenate([first[name], *(one[name] for one in others)]) for name in first}


def point_prediction(prediction: Prediction, scale: Scale) -> Array:
    """The expected rating or, on a scale without numbers, the name of the median level."""
    if scale.numeric:
        return prediction.expected
    if prediction.probabilities is None:
        return np.asarray(texts(scale.labels)[np.rint(prediction.expected).astype(int) - 1])
    return np.asarray(texts(scale.labels)[_medians(prediction.probabilities)])


def _medians(probabilities: Array) -> Array:
    return np.asarray(np.sum(np.cumsum(probabilities, axis=1) < 0.5, axis=1))


def distribution_columns(prediction: Prediction, scale: Scale) -> Columns:
    if (probabilities := prediction.probabilities) is None:
        return {}
    by_level = {f"p_{label}": probabilities[:, level] for level, label in enumerate(scale.labels)}
    return by_level | {
        "stdev": spread(probabilities, scale.points),
        "entropy": entropy(probabilities),
    }


def interval_columns(probabilities: Array, scale: Scale, interval: float) -> Columns:
    """The narrowest range of levels that leaves out at most (1 − interval)/2 on each side."""
    if not isinstance(interval, Real) or not 0 < interval < 1:
        raise OrdrecError(
            f"Cannot use {option('interval', interval)}. Give a probability between 0 and 1, such "
            "as 0.8."
        )
    tail = (1 - interval) / 2 + 1e-12  # a tail of exactly that much is left out, despite rounding
    below = np.sum(np.cumsum(probabilities[:, :-1], axis=1) <= tail, axis=1)
    above = np.sum(np.cumsum(probabilities[:, :0:-1], axis=1) <= tail, axis=1)
    levels = scale.points if scale.numeric else texts(scale.labels)
    return {"lower": levels[below], "upper": levels[np.maximum(len(scale) - 1 - above, below)]}


def prediction_columns(
    users: list[str],
    items: list[str],
    prediction: Prediction,
    scale: Scale,
    known: Array,
    at_least: str | float | None = None,
    interval: float | None = None,
    margin: float | None = None,
) -> Columns:
    columns = {
        "user": texts(users),
        "item": texts(items),
        "prediction": point_prediction(prediction, scale),
        "score": prediction.score,
        **distribution_columns(prediction, scale),
        "known": known,
    }
    given = {"at_least": at_least, "interval": interval, "margin": margin}
    if not (asked := [name for name, value in given.items() if value is not None]):
        return columns
    if (probabilities := prediction.probabilities) is None:
        raise OrdrecError(
            f"{option(asked[0])} needs probabilities, and "
            "this model predicts none. Train another, such as ordrec, or calibrate its scores."
        )
    if at_least is not None:
        level = named_level(scale, "at_least", at_least)
        columns[f"at_least_{scale.labels[level]}"] = at_least_probability(probabilities, level)
    if interval is not None:
        columns |= interval_columns(probabilities, scale, interval)
    if margin is not None:
        if not isinstance(margin, Real) or not 0 <= margin < np.inf:
            raise OrdrecError(f"Cannot use {option('margin', margin)}. Give a number from 0 up.")
        centres = prediction.expected if scale.numeric else 1 + _medians(probabilities)
        columns["miss"] = miss_probability(probabilities, scale.points, centres, margin)
    return columns
