"""The metrics. Each is a function of sums over users, so that resampling users is cheap."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.data.scale import Scale
from ordrec_cli.models.liking import at_least_probability, default_liked

BUCKETS = 4096  # sums are kept per user up to this many users, and per group of users beyond
BINS = 10  # of forecasts, for the calibration error
NDCG_DEPTH = 10


@dataclass(frozen=True)
class Metric:
    title: str
    finish: Callable[[Array], Array]  # the metric, from the terms' totals on the last axis
    higher_is_better: bool = False
    at_most_one: bool = False  # none is below 0
    has_interval: bool = True
    has_test: bool = True  # of one model against another

    def value(self, totals: Array) -> float | None:
        """None where there is nothing to measure, such as FCP with no ordered pairs."""
        with np.errstate(invalid="ignore", divide="ignore"):
            value = float(self.finish(totals))
        return value if np.isfinite(value) else None

    def loss(self, value: float) -> float:
        """The value, signed so that lower is better."""
        return -value if self.higher_is_better else value

    def best_place(self, values: Sequence[float]) -> int:
        """The position of the first of the best values."""
        return int(np.argmin([self.loss(value) for value in values]))


@dataclass(frozen=True, kw_only=True)
class RatingMetric(Metric):
    """A metric of the predictions for held-out ratings."""

    sums: Callable[[Ratings, Prediction, Scale], Array]  # [bucket of users, term]
    needs_distribution: bool = False

    def __call__(self, truth: Ratings, prediction: Prediction, scale: Scale) -> float | None:
        return self.value(self.sums(truth, prediction, scale).sum(axis=0))


def ratio(totals: Array) -> Array:
    return np.asarray(totals[..., 0] / totals[..., 1])


def _per_user(truth: Ratings, term: Array) -> Array:
    return np.bincount(truth.users, term, truth.user_count)


def in_buckets(*per_user: Array) -> Array:
    buckets = np.arange(len(per_user[0])) % BUCKETS
    return np.stack([np.bincount(buckets, column) for column in per_user], axis=1)


def _mean_of(truth: Ratings, term: Array) -> Array:
    return in_buckets(_per_user(truth, term), truth.counts)


def _squared_error(truth: Ratings, prediction: Prediction, scale: Scale) -> Array:
    return _mean_of(truth, np.square(prediction.expected - scale.points[truth.levels]))


def _absolute_error(truth: Ratings, prediction: Prediction, scale: Scale) -> Array:
    return _mean_of(truth, np.abs(prediction.expected - scale.points[truth.levels]))


def _log_loss(truth: Ratings, prediction: Prediction, scale: Scale) -> Array:
    assert prediction.probabilities is not None
    return _mean_of(truth, -np.log(prediction.probabilities[np.arange(len(truth)), truth.levels]))


def _ranked_probability(truth: Ratings, prediction: Prediction, scale: Scale) -> Array:
    """Σ_r (P(rating ≤ r) − [rating ≤ r])² / (S − 1), over all of the S levels but the highest."""
    assert prediction.probabilities is not None
    forecast, squares = np.zeros((2, len(truth)))
    for level in range(len(scale) - 1):
        forecast += prediction.probabilities[:, level]
        squares += np.square(forecast - (truth.levels <= level))
    return _mean_of(truth, squares / max(len(scale) - 1, 1))


def liking_score(prediction: Prediction, liked: int) -> Array:
    """What the AUC ranks by: P(level ≥ liked), or the score if there is no distribution."""
    if prediction.probabilities is None:
        return prediction.score
    return at_least_probability(prediction.probabilities, liked)


def auc_sums(truth: Ratings, score: Array, liked: int) -> Array:
    """Per user: terms whose totals' ratio is the exact AUC over all users' ratings.

    A pair is a liked rating and one that is not, and a tie is half right. User u's ratings are in
    n_u pairs, of which r_u are right. Every pair is counted at both ends, so AUC = Σ r_u / Σ n_u,
    but that ratio would move only half as far with a user's weight as the AUC does. The terms are
    therefore 2 r_u − AUC·n_u and n_u, which have the same totals and DeLong's variance.
    """
    is_liked, users = truth.levels >= liked, truth.users
    right, pairs = np.zeros((2, truth.user_count))
    for own, sign in ((is_liked, 1), (~is_liked, -1)):
        scores, others = sign * score[own], np.sort(sign * score[~own])
        order = np.argsort(scores)  # searching in order is several times faster
        scores, whose = scores[order], users[own][order]
        for side in ("left", "right"):
            right += np.bincount(whose, np.searchsorted(others, scores, side), len(right)) / 2
        pairs += np.bincount(whose, minlength=len(pairs)) * len(others)
    auc = right.sum() / max(pairs.sum(), 1)
    return in_buckets(2 * right - auc * pairs, pairs)


def _auc(truth: Ratings, prediction: Prediction, scale: Scale, liked: int | None = None) -> Array:
    liked = default_liked(scale) if liked is None else liked
    return auc_sums(truth, liking_score(prediction, liked), liked)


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


def _ranked_levels(truth: Ratings, score: Array) -> Array:
    """Each user's levels by rising score. Ties take the worst order, so they are never right."""
    return truth.levels[np.lexsort((~truth.levels, score, truth.users))]


def _concordance(truth: Ratings, prediction: Prediction, scale: Scale) -> Array:
    """Per user: the ordered pairs that the scores get right, and all the ordered pairs."""
    users, levels = truth.users, _ranked_levels(truth, prediction.score)
    starts = truth.offsets[users]
    right = _lower_levels_in(levels, starts, np.arange(len(levels)))
    pairs = _lower_levels_in(levels, starts, truth.offsets[users + 1])
    return in_buckets(_per_user(truth, right), _per_user(truth, pairs))


def _gain(truth: Ratings, prediction: Prediction, scale: Scale) -> Array:
    """Per user with two different levels: Σ position/log2(1 + rank), over its largest value."""
    users = truth.users
    ranks = truth.offsets[users + 1] - np.arange(len(truth))
    discounts = np.where(ranks <= NDCG_DEPTH, 1 / np.log2(1 + ranks), 0)
    ideal = _ranked_levels(truth, truth.levels)
    ordered = _per_user(truth, ideal != ideal[truth.offsets[users]]) > 0
    found = _per_user(truth, discounts * _ranked_levels(truth, prediction.score))
    possible = _per_user(truth, discounts * ideal)
    return in_buckets(np.divide(found, possible, np.zeros(len(found)), where=ordered), ordered)


def _forecast_bins(truth: Ratings, prediction: Prediction, scale: Scale) -> Array:
    """Per bin of the forecasts P(rating ≤ r): their sum, how many came true, and their count."""
    assert prediction.probabilities is not None
    size, buckets = min(truth.user_count, BUCKETS), truth.users % BUCKETS
    sums, forecast = np.zeros((3, size * BINS)), np.zeros(len(truth))
    for level in range(len(scale) - 1):
        forecast += prediction.probabilities[:, level]
        cells = buckets * BINS + np.minimum((forecast * BINS).astype(np.int32), BINS - 1)
        for row, weights in enumerate([forecast, truth.levels <= level, None]):
            sums[row] += np.bincount(cells, weights, size * BINS)
    return np.hstack(list(sums.reshape(3, size, BINS)))


def _calibration_error(totals: Array) -> Array:
    forecasts, outcomes, counts = np.split(totals, 3, axis=-1)
    return np.asarray(np.abs(forecasts - outcomes).sum(axis=-1) / counts.sum(axis=-1))


def reliability(calibration_sums: Array) -> list[tuple[float, float, int]]:
    """Per bin that has forecasts: their mean, the observed frequency, and their count."""
    bins = calibration_sums.sum(axis=0).reshape(3, BINS).T.tolist()
    return [(said / count, seen / count, round(count)) for said, seen, count in bins if count]


METRICS = {
    "rmse": RatingMetric("RMSE", lambda totals: np.sqrt(ratio(totals)), sums=_squared_error),
    "mse": RatingMetric("MSE", ratio, sums=_squared_error),
    "mae": RatingMetric("MAE", ratio, sums=_absolute_error),
    "fcp": RatingMetric("FCP", ratio, sums=_concordance, higher_is_better=True, at_most_one=True),
    "nll": RatingMetric("NLL", ratio, sums=_log_loss, needs_distribution=True),
    "ece": RatingMetric(
        "Calibration error",
        _calibration_error,
        sums=_forecast_bins,
        needs_distribution=True,
        has_interval=False,  # noise only adds to it, so an interval around it would lie too high
    ),
    "rps": RatingMetric(
        "RPS", ratio, sums=_ranked_probability, needs_distribution=True, at_most_one=True
    ),
    "auc": RatingMetric("AUC", ratio, sums=_auc, higher_is_better=True, at_most_one=True),
    "ndcg": RatingMetric(
        "Rated-item order", ratio, sums=_gain, higher_is_better=True, at_most_one=True
    ),
}


def rating_sums(
    truth: Ratings,
    prediction: Prediction,
    scale: Scale,
    metrics: Sequence[str],
    liked: int | None = None,
) -> dict[str, Array]:
    """Each metric's [bucket of users, term]. `liked` is the AUC's lowest liked level."""
    given = truth, prediction, scale
    return {
        name: _auc(*given, liked) if name == "auc" else METRICS[name].sums(*given)
        for name in metrics
    }


def metric_title(name: str, numeric: bool) -> str:
    in_positions = not numeric and name in ("rmse", "mse", "mae")
    return METRICS[name].title + (" (level positions)" if in_positions else "")
