"""How many ratings each user gives, and how often each item is drawn."""

from statistics import NormalDist

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.simulation.profiles import Profile


def user_counts(profile: Profile, random: np.random.Generator) -> Array:
    """A row for each user: ratings in train, validation and test. The totals are exact."""
    size = profile.size
    validation, test = (
        _whole_shares(np.ones(size.users), total) for total in (size.validation, size.test)
    )
    most = min(profile.most_ratings, int(0.95 * size.items) - validation.max() - test.max())
    extra = _capped_shares(
        _log_normal(size.users, profile.activity_spread),
        size.train - size.users * profile.fewest_ratings,
        most - profile.fewest_ratings,
    )
    train = random.permutation(extra) + profile.fewest_ratings
    return np.column_stack([train, validation, test])


def item_weights(profile: Profile, random: np.random.Generator) -> Array:
    """Log-normal probabilities whose top is flattened, so that no item has every user."""
    weights = _log_normal(profile.size.items, profile.popularity_spread)
    weights = 1 / (1 / weights + 1 / profile.popularity_limit)
    return random.permutation(weights / weights.sum())


def _log_normal(count: int, spread: float) -> Array:
    """Evenly spaced quantiles rather than draws, so that the tail is the same for every seed."""
    quantile = NormalDist(0, spread).inv_cdf
    return np.exp([quantile((rank + 0.5) / count) for rank in range(count)])


def _capped_shares(weights: Array, total: int, most: int) -> Array:
    """Whole numbers up to `most` that add up to `total`, otherwise in proportion to the weights."""
    shares = np.full(len(weights), most, dtype=np.int64)
    free = np.ones(len(weights), dtype=bool)
    while True:
        shares[free] = _whole_shares(weights[free], total - int(shares[~free].sum()))
        if shares.max() <= most:
            return shares
        free &= shares < most
        shares[~free] = most


def _whole_shares(weights: Array, total: int) -> Array:
    running = np.cumsum(weights)
    edges: Array = np.rint(running / running[-1] * total).astype(np.int64)
    return np.diff(edges, prepend=0)
