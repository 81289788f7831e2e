"""Intervals and paired tests over users, widened for the luck of the seeds."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from ordrec_cli.data.arrays import Array
from ordrec_cli.evaluation.metrics import BUCKETS, Metric
from ordrec_cli.experiment.results import Estimate

RESAMPLES = 2000
TAIL = 0.025  # on each side of an interval
MIN_USERS = 5  # effective ones, for an interval
STEP = 1e-6  # of a user's weight, for a derivative


@dataclass(frozen=True)
class _Row:
    """One model's figure, and how it depends on the users and the seeds."""

    values: Array  # [seed]
    influence: Array  # [seed, user]: the figure's derivative in the user's weight
    left_out: Array  # [user]: the figure without them
    shares: Array  # [user]: of the metric's denominator
    highest: float  # of any one user's figures

    @classmethod
    def of(cls, metric: Metric, sums: Array) -> "_Row":
        totals, weights = sums.sum(axis=1, keepdims=True), sums[..., 1:].sum(axis=(0, 2))
        with np.errstate(invalid="ignore", divide="ignore"):  # one user may hold all the ratings
            values, left_out = metric.finish(totals), metric.finish(totals - sums).mean(axis=0)
            highest = float(np.nanmax(metric.finish(sums)))
        influence = (metric.finish(totals + STEP * sums) - values) / STEP
        return cls(values[:, 0], influence, left_out, weights / weights.sum(), highest)

    @property
    def value(self) -> float:
        return float(self.values.mean())

    @property
    def seed_error(self) -> float:
        """What the luck of S seeds adds to the standard error of their mean.

        All seeds are tested on the same users, so more of them are not more data. The part of their
        variance that differs from user to user is already counted in the users' luck:

            sqrt(max(0, Var_s values[s] − Σ_u Var_s influence[s, u]) / S)
        """
        if len(self.values) == 1:
            return 0
        variance = self.values.var(ddof=1) - self.influence.var(axis=0, ddof=1).sum()
        return float(np.sqrt(max(0, variance) / len(self.values)))

    @property
    def seed_freedom(self) -> int:
        return max(1, len(self.values) - 1)


def compare(metric: Metric, sums: dict[str, Array]) -> dict[str, Estimate]:
    """Estimates from each model's sums[seed, bucket of users, term], added up over the folds.

    A model may have one seed where others have several. One with nothing to measure is left out.
    """
    sums = {name: s for name, s in sums.items() if None not in map(metric.value, s.sum(axis=1))}
    if not sums:
        return {}
    used = np.any([s.any(axis=(0, 2)) for s in sums.values()], axis=0)
    rows = {name: _Row.of(metric, s[:, used]) for name, s in sums.items()}
    names = sorted(rows, key=lambda name: metric.loss(rows[name].value))
    reached = {}
    if metric.has_test and names[1:]:
        reached = dict(zip(names[1:], _against_best([rows[one] for one in names]), strict=True))
    estimates = {}
    for name, row in rows.items():
        low, high = _interval(metric, row) or (None, None)
        estimates[name] = Estimate(
            value=row.value,
            low=low,
            high=high,
            seed_stdev=float(row.values.std(ddof=1)) if len(row.values) > 1 else None,
            best=name == names[0],
            p_value=(reached[name] + 1) / (RESAMPLES + 1) if name in reached else None,
            p_at_floor=reached.get(name) == 0,
        )
    return estimates


def what_was_resampled(users: int, folds: int, seeds: int, noun: str = "folds") -> str:
    units = f"{BUCKETS:,} fixed groups of users" if users > BUCKETS else "the users"
    pooled = f", each with their test ratings from all {folds} {noun}" if folds > 1 else ""
    luck = (
        f"The variance between the {seeds} training seeds is added."
        if seeds > 1
        else "The luck of the training seed is not counted."
    )
    return (
        f"Intervals are from a jackknife, and p values from {RESAMPLES:,} random sign flips, of "
        f"{units}{pooled}. {luck}"
    )


def _interval(metric: Metric, row: _Row) -> tuple[float, float] | None:
    """A 95% interval that stays within the metric's range.

    Its margin joins the jackknife's standard error and the seeds', each times its own quantile of
    Student's t. A few heavy users count as fewer: n = 1 / Σ_u share_u². A figure from 0 to 1 gets
    Clopper and Pearson's interval for as many coin tosses as have that margin, or for n tosses if
    all users agree. Any other figure gets the margin on a log scale, up to the highest user's.
    """
    users, value, left_out = (
        1 / np.square(row.shares).sum(),
        row.value,
        row.left_out[row.shares > 0],
    )
    if not metric.has_interval or round(users) < MIN_USERS or not np.isfinite(left_out).all():
        return None
    margin = np.hypot(
        stdtrit(users - 1, 1 - TAIL) * np.sqrt((len(left_out) - 1) * left_out.var()),
        stdtrit(row.seed_freedom, 1 - TAIL) * row.seed_error,
    )
    varies = margin > 1e-9 * value  # by more than rounding
    if not metric.at_most_one:
        if not varies:
            return None
        factor = float(np.exp(margin / value))
        return value / factor, min(value * factor, row.highest)
    value = min(value, 1)
    tosses = value * (1 - value) * (ndtri(TAIL) / margin) ** 2 if varies else users
    heads, tails = value * tosses, (1 - value) * tosses
    return (
        float(betaincinv(heads, tails + 1, TAIL)) if heads else 0.0,
        float(betaincinv(heads + 1, tails, 1 - TAIL)) if tails else 1.0,
    )


def _against_best(rows: list[_Row]) -> list[int]:
    """For each row after the first, which is the best: how many resamples reach its gap to that.

    The best was picked on these same users, so any two rows could have been the pair under test. A
    gap, in standard errors, is therefore set against the largest one between any two rows (max-T).
    The test steps down: the row furthest behind goes first, and takes no part in the later tests.

    Each figure is a sum of one part for each user. Between equal models, a user's difference is as
    likely to have either sign, so a resample flips the users' signs at random. That holds however
    few and unequal they are. The seeds' errors are added as draws of a multivariate t with S − 1
    degrees of freedom, as in Dunnett's C test, which lets the rows' variances differ.
    """
    values, seed_errors = np.array([(row.value, row.seed_error) for row in rows]).T
    shares = np.mean([row.shares for row in rows], axis=0)
    parts = np.array([row.influence.mean(axis=0) + row.value * shares for row in rows])
    draws = parts @ _resamples(len(shares))
    if seed_errors.any():
        random, freedom = np.random.default_rng(1), max(row.seed_freedom for row in rows)
        scales = np.sqrt(random.chisquare(freedom, RESAMPLES) / freedom)
        draws += seed_errors[:, None] * random.normal(size=draws.shape) / scales
    errors = np.array([np.linalg.norm(parts - own, axis=1) for own in parts])
    errors = np.hypot(errors, np.hypot.outer(seed_errors, seed_errors))
    errors[errors == 0] = np.inf  # twins have no gap
    gaps = np.abs(values - values[0]) / errors[0]
    order = np.argsort(gaps, kind="stable")
    largest, reached = np.zeros(RESAMPLES), np.zeros(len(rows), int)
    for index, new in enumerate(order[1:], 1):
        nearer = order[:index]
        between = np.abs(draws[nearer] - draws[new]) / errors[new, nearer, None]
        largest = np.maximum(largest, between.max(axis=0))
        reached[new] = np.count_nonzero(largest >= gaps[new] * (1 - 1e-3))  # ties count
    reached[order[::-1]] = np.maximum.accumulate(reached[order[::-1]])
    return list(reached[1:].tolist())


@lru_cache(maxsize=2)  # drawing takes longer than using, and many figures have the same users
def _resamples(count: int) -> Array:
    """[bucket, resample]: a random sign."""
    return np.random.default_rng(0).choice([-1.0, 1.0], (count, RESAMPLES))
