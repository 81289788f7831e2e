"""Intervals and paired tests, by a bootstrap over users."""

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.evaluation.metrics import Metric
from ordrec_cli.experiment.results import Estimate

RESAMPLES = 2000


def compare(metric: Metric, sums: dict[str, Array]) -> dict[str, Estimate]:
    """Estimates from each model's sums[seed, bucket of users, term].

    Every model is measured on the same resampled users, which makes the test a paired one.
    A model with nothing to measure is left out.
    """
    sums = {name: s for name, s in sums.items() if metric.value(s[0].sum(axis=0)) is not None}
    if not sums:
        return {}
    used = np.flatnonzero(np.any([s[0].any(axis=1) for s in sums.values()], axis=0))
    probabilities = np.full(len(used), 1 / len(used))
    weights = (
        np.random.default_rng(0).multinomial(len(used), probabilities, RESAMPLES).astype(np.float64)
    )
    by_seed = {name: metric.finish(s.sum(axis=1)) for name, s in sums.items()}
    draws = {name: metric.finish(weights @ s[:, used]).mean(axis=0) for name, s in sums.items()}
    best = min(sums, key=lambda name: metric.loss(by_seed[name].mean()))
    p_values = _holm({name: _two_sided(draws[name] - draws[best]) for name in sums if name != best})
    return {
        name: Estimate(
            value=float(values.mean()),
            low=float(np.quantile(draws[name], 0.025)),
            high=float(np.quantile(draws[name], 0.975)),
            seed_stdev=float(values.std(ddof=1)) if len(values) > 1 else None,
            best=name == best,
            # One user resamples to the same answer every time, which proves nothing.
            p_value=None if name == best else p_values[name] if len(used) > 1 else 1.0,
        )
        for name, values in by_seed.items()
    }


def _two_sided(differences: Array) -> float:
    rarer_side = min(np.sum(differences <= 0), np.sum(differences >= 0))
    return min(1.0, 2 * (int(rarer_side) + 1) / (len(differences) + 1))


def _holm(p_values: dict[str, float]) -> dict[str, float]:
    """Holm's adjustment, since the best is tested against several others."""
    adjusted, floor = {}, 0.0
    for rank, name in enumerate(sorted(p_values, key=p_values.__getitem__)):
        floor = adjusted[name] = min(1.0, max(floor, (len(p_values) - rank) * p_values[name]))
    return adjusted
