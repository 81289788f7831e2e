"""Intervals and paired tests, by a bootstrap over users, widened for the luck of the seeds."""

from functools import lru_cache

import numpy as np
from scipy.special import stdtrit

from ordrec_cli.data.arrays import Array
from ordrec_cli.evaluation.metrics import BUCKETS, Metric
from ordrec_cli.experiment.results import Estimate

RESAMPLES = 2000


def compare(metric: Metric, sums: dict[str, Array]) -> dict[str, Estimate]:
    """Estimates from each model's sums[seed, bucket of users, term], added up over the folds.

    Every model is measured on the same resampled users, which makes the test a paired one. A model
    may have one seed where the others have several. One with nothing to measure is left out.
    """
    sums = {name: s for name, s in sums.items() if metric.value(s[0].sum(axis=0)) is not None}
    if not sums:
        return {}
    used = np.flatnonzero(np.any([s[0].any(axis=1) for s in sums.values()], axis=0))
    weights = _resamples(len(used))
    with np.errstate(invalid="ignore", divide="ignore"):  # a resample may have nothing to measure
        values = {name: metric.finish(s.sum(axis=1)) for name, s in sums.items()}
        draws = {name: metric.finish(weights @ s[:, used]) for name, s in sums.items()}
    best = min(sums, key=lambda name: metric.loss(values[name].mean()))
    against = {
        name: _rarer_side(_over_seeds(values[name] - values[best], draws[name] - draws[best]))
        for name in sums
        if name != best
    }
    if len(used) == 1:  # one user resamples to the same answer every time, which proves nothing
        against = dict.fromkeys(against, RESAMPLES)
    p_values = _holm({name: 2 * (count + 1) / (RESAMPLES + 1) for name, count in against.items()})
    estimates = {}
    for name, by_seed in values.items():
        low, high = np.nanquantile(_over_seeds(by_seed, draws[name]), [0.025, 0.975]).tolist()
        estimates[name] = Estimate(
            value=float(by_seed.mean()),
            low=low,
            high=high,
            seed_stdev=float(by_seed.std(ddof=1)) if len(by_seed) > 1 else None,
            best=name == best,
            p_value=p_values.get(name),
            p_at_floor=against.get(name) == 0,
        )
    return estimates


def what_was_resampled(users: int, folds: int, seeds: int) -> str:
    units = f"{BUCKETS:,} fixed groups of users" if users > BUCKETS else "the users"
    pooled = f", each with their test ratings from all {folds} folds" if folds > 1 else ""
    luck = (
        f"The variance between the {seeds} training seeds is added."
        if seeds > 1
        else "The luck of the training seed is not counted."
    )
    return f"Intervals and p values are from {RESAMPLES:,} resamples of {units}{pooled}. {luck}"


@lru_cache(maxsize=2)  # drawing takes longer than using, and many figures have the same users
def _resamples(count: int) -> Array:
    """[resample, bucket]: how often each bucket is drawn."""
    drawn = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    return drawn.astype(np.float64)


def _over_seeds(values: Array, draws: Array) -> Array:
    """Draws of the mean over S seeds, from values[seed] and draws[seed, resample].

    All seeds are tested on the same users, so more of them are not more data. The mean of their
    draws has the luck of the users, and Student's t with S − 1 degrees of freedom adds the seeds':

        mean_s draws[s, b] + t_b·sqrt(max(0, Var_s values[s] − v) / S)

    v is the part of the seeds' variance that differs from user to user. The bootstrap already has
    it, and measures it as the mean over b of Var_s (draws[s, b] − values[s]).
    """
    seeds, mean = len(values), np.asarray(draws.mean(axis=0))
    if seeds == 1:
        return mean
    counted = np.nanmean((draws - values[:, None]).var(axis=0, ddof=1))
    variance = max(0, values.var(ddof=1) - counted) / seeds
    # The resamples are in random order, so even quantiles of t can stand for random ones.
    t = stdtrit(seeds - 1, (np.arange(RESAMPLES) + 0.5) / RESAMPLES)
    return np.asarray(mean + t * np.sqrt(variance))


def _rarer_side(differences: Array) -> int:
    """How many resamples fall on the rarer side of 0. Ties and NaNs count for both sides."""
    return len(differences) - int(max(np.sum(differences > 0), np.sum(differences < 0)))


def _holm(p_values: dict[str, float]) -> dict[str, float]:
    """Holm's adjustment, since the best is tested against several others."""
    adjusted, floor = {}, 0.0
    for rank, name in enumerate(sorted(p_values, key=p_values.__getitem__)):
        floor = adjusted[name] = min(1.0, max(floor, (len(p_values) - rank) * p_values[name]))
    return adjusted
