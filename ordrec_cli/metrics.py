"""The metrics. Each is a function of sums over users, so that resampling users is cheap."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ordrec_cli.ratings import Array, Ratings, Scale

BUCKETS = 4096  # sums are kept per user up to this many users, and per group of users beyond


@dataclass(frozen=True)
class Prediction:
    """A model's answer for some pairs."""

    expected: Array  # the expected rating, within the scale
    score: Array  # what FCP and recommendations rank by
    probabilities: Array | None = None  # [pair, level]


@dataclass(frozen=True)
class Metric:
    title: str
    # Columns of per-rating terms, and the metric from their totals (on the last axis).
    terms: Callable[[Ratings, Prediction, Scale], list[Array]]
    finish: Callable[[Array], Array]
    higher_is_better: bool = False
    needs_distribution: bool = False

    def sums(self, truth: Ratings, prediction: Prediction, scale: Scale) -> Array:
        """[bucket of users, term]"""
        buckets, size = truth.users % BUCKETS, min(truth.user_count, BUCKETS)
        terms = self.terms(truth, prediction, scale)
        return np.stack([np.bincount(buckets, term, size) for term in terms], axis=1)

    def value(self, totals: Array) -> float | None:
        """None where there is nothing to measure, such as FCP with no ordered pairs."""
        with np.errstate(invalid="ignore", divide="ignore"):
            value = float(self.finish(totals))
        return value if np.isfinite(value) else None

    def __call__(self, truth: Ratings, prediction: Prediction, scale: Scale) -> float | None:
        return self.value(np.array([term.sum() for term in self.terms(truth, prediction, scale)]))

    def loss(self, value: float) -> float:
        """The value, signed so that lower is better."""
        return -value if self.higher_is_better else value


def _ratio(totals: Array) -> Array:
    return np.asarray(totals[..., 0] / totals[..., 1])


def _errors(truth: Ratings, prediction: Prediction, scale: Scale) -> Array:
    return np.asarray(prediction.expected - scale.points[truth.levels])


def _mean_of(term: Array) -> list[Array]:
    return [term, np.broadcast_to(1.0, len(term))]


def _log_loss(truth: Ratings, prediction: Prediction, scale: Scale) -> list[Array]:
    assert prediction.probabilities is not None
    return _mean_of(-np.log(prediction.probabilities[np.arange(len(truth)), truth.levels]))


def _lower_levels_in(levels: Array, starts: Array, ends: Array) -> Array:
    """For each rating n, how many of levels[starts[n]:ends[n]] are below its own. Time n·S."""
    counts = np.zeros(len(levels), dtype=np.int64)
    for level in np.flatnonzero(np.bincount(levels))[1:]:
        lower_before = np.concatenate([[0], np.cumsum(levels < level)])
        at = np.flatnonzero(levels == level)
        counts[at] = lower_before[ends[at]] - lower_before[starts[at]]
    return counts


def ordered_pairs(truth: Ratings) -> int:
    """How many pairs of one user's ratings are at different levels."""
    users = truth.users
    return int(_lower_levels_in(truth.levels, truth.offsets[users], truth.offsets[users + 1]).sum())


def _concordance(truth: Ratings, prediction: Prediction, scale: Scale) -> list[Array]:
    """Per rating: the user's lower ratings that score strictly lower, and all their lower ones."""
    users = truth.users
    # Among equal scores the higher level comes first, so a predicted tie never counts as right.
    levels = truth.levels[np.lexsort((~truth.levels, prediction.score, users))]
    starts = truth.offsets[users]
    return [
        _lower_levels_in(levels, starts, np.arange(len(levels))),
        _lower_levels_in(levels, starts, truth.offsets[users + 1]),
    ]


METRICS = {
    "rmse": Metric(
        "RMSE", lambda *case: _mean_of(_errors(*case) ** 2), lambda totals: np.sqrt(_ratio(totals))
    ),
    "mae": Metric("MAE", lambda *case: _mean_of(np.abs(_errors(*case))), _ratio),
    "fcp": Metric("FCP", _concordance, _ratio, higher_is_better=True),
    "nll": Metric("NLL", _log_loss, _ratio, needs_distribution=True),
}


def metric_title(name: str, numeric: bool) -> str:
    in_positions = not numeric and name in ("rmse", "mae")
    return METRICS[name].title + (" (level positions)" if in_positions else "")
