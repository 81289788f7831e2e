"""How well Bayesian OrdRec's chain mixes.

The factors can swap, turn and change sign with no effect on any rating, so their own traces say
little. What is traced is the log-likelihood, and the probabilities predicted for some ratings.
"""

import numpy as np

from ordrec_cli.data.arrays import Array, einsum
from ordrec_cli.models.bayes.users import UsersChain
from ordrec_cli.system.late import special

TRACED_RATINGS = 1000
LEAST_SWEEPS = 8  # after the burn-in, for any R-hat


def split_r_hat(trace: Array) -> float:
    """Gelman and Rubin's statistic between a chain's halves. It nears 1 as the chain settles."""
    length = len(trace) // 2
    halves = trace[-2 * length :].reshape(2, length)
    return float(_r_hat(halves.mean(axis=1), halves.var(axis=1), length))


def _r_hat(means: Array, variances: Array, length: int) -> Array:
    """From each half's mean and variance, in the first axis."""
    within = np.maximum(variances.mean(axis=0) * length / (length - 1), 1e-12)
    return np.asarray(np.sqrt((length - 1) / length + means.var(axis=0, ddof=1) / within))


class TracedRatings:
    """Evenly spaced training ratings, and the probability that each sweep gives to their levels."""

    def __init__(self, chain: UsersChain, sweeps: int) -> None:
        """`sweeps` is the number after the burn-in."""
        pairs = chain.side.links.pairs
        self.chain, self.length = chain, sweeps // 2
        self.positions = np.arange(0, len(pairs), 1 + len(pairs) // TRACED_RATINGS)
        self.users = np.searchsorted(pairs.offsets, self.positions, side="right") - 1
        self.items, self.levels = (
            pairs.items[self.positions],
            pairs.levels[self.positions].astype(int),
        )
        self.moments = np.zeros((2, 2, len(self.positions)))  # [mean or mean square, half, rating]

    def add(self, sweep: int, item_rows: Array) -> None:
        if not 0 <= sweep < 2 * self.length:
            return
        chain, bias = self.chain, self.chain.side.size - 1
        users, items = chain.side.rows.take(self.users, 0), item_rows.take(self.items, 0)
        scores = einsum("nk,nk->n", users[:, :bias], items[:, :bias])
        scores += users[:, bias] + items[:, bias]
        if chain.sampler:
            scores += chain.sampler.shifts[self.positions]
        thresholds, last = chain.gaps.thresholds, chain.gaps.thresholds.shape[1]
        high = special.ndtr(thresholds[self.users, np.minimum(self.levels, last - 1)] - scores)
        low = special.ndtr(thresholds[self.users, self.levels - 1] - scores)
        predicted = np.where(self.levels < last, high, 1.0) - low * (self.levels > 0)
        self.moments[:, sweep // self.length] += np.array([predicted, predicted**2]) / self.length

    def r_hats(self) -> Array:
        """The median over the ratings, and the 95th percentile. Zeros if the chain is too short."""
        if 2 * self.length < LEAST_SWEEPS:
            return np.zeros(2)
        means, squares = self.moments
        return np.asarray(np.quantile(_r_hat(means, squares - means**2, self.length), [0.5, 0.95]))
