"""The probability that a user likes an item, from any model's prediction."""

import numpy as np
from scipy.special import ndtr

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.prediction import Prediction, weighted
from ordrec_cli.data.scale import Scale
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.models.trained import History

USUAL_ERROR = 0.22  # of the scale's width: about the RMSE of a good model on real ratings


def default_liked(scale: Scale) -> int:
    """The lowest level that is at least three quarters of the way up the scale."""
    heights = (scale.points - scale.points[0]) / np.ptp(scale.points)
    return int(np.searchsorted(heights, 0.75 - 1e-9))


def liked_level(scale: Scale, liked: str | float | None) -> int:
    """The position of the level that a user names as the lowest liked one, or else the default."""
    return default_liked(scale) if liked is None else named_level(scale, "liked", liked)


def named_level(scale: Scale, key: str, level: str | float) -> int:
    """The position of the level that the option `key` names."""
    try:
        return int(scale.positions([level])[0])
    except OrdrecError as error:
        raise OrdrecError(f"Cannot use {option(key, level)}. {error}") from error


def at_least_probability(probabilities: Array, level: int) -> Array:
    above = (np.arange(probabilities.shape[1]) >= level).astype(float)
    return np.minimum(weighted(probabilities, above), 1)


def liked_probability(prediction: Prediction, scale: Scale, liked: int, history: History) -> Array:
    """P(level ≥ liked). A model without a distribution is taken to have normal errors."""
    if prediction.probabilities is not None:
        return at_least_probability(prediction.probabilities, liked)
    error = USUAL_ERROR * np.ptp(scale.points)
    if history.validation and history.metric == "rmse":
        error = max(min(history.validation), error / 10)
    boundary = scale.points[liked - 1 : liked + 1].mean() if liked else -np.inf
    return np.asarray(ndtr((prediction.score - boundary) / error))
