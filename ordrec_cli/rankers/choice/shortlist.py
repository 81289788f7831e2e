"""The top items by score(u, i) = choice(u, i) · P(liked | u, i)^γ.

The probability is the costly factor, and it is at most 1. So once some items have been scored, only
those whose choice alone reaches the list's lowest score can still enter it.
"""

from collections.abc import Callable

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.rankers.base import Scored

Liking = Callable[[Array, Array], Array]  # P(liked), from rows of the block of users, and items
ROUNDING = 1e-4  # of a user's largest choice: items this near the cut are scored exactly


def best_items(
    choices: Array, exact_choices: Liking, liking: Liking, power: float, top: int
) -> Scored:
    """Pairs among which are each user's `top` best.

    `choices` is [user, item], with −∞ for what may not be listed. It is overwritten.
    """
    # Each of the best groups of items holds at least one good item. A partition would be slower.
    groups = min(choices.shape[1], 24 * top)
    maxima = np.maximum.reduceat(choices, np.arange(groups) * choices.shape[1] // groups, axis=1)
    slack = ROUNDING * maxima.max(axis=1, initial=0)
    first_cut = np.sort(maxima, axis=1)[:, max(groups - 2 * top, 0)].clip(0)

    def scored(wanted: Array) -> list[Array]:
        rows, items = np.divmod(np.flatnonzero(wanted), choices.shape[1])
        return [rows, items, liking(rows, items) ** power]

    rows, items, factors = first = scored(choices >= first_cut[:, None])
    scores = choices[rows, items] * factors
    choices[rows, items] = -np.inf
    cut = (lowest_listed(rows, scores, len(choices), top) - slack).clip(0).astype(np.float32)
    later = scored(choices >= cut[:, None])
    scores = np.concatenate([scores, choices[later[0], later[1]] * later[2]])
    rows, items, factors = map(np.concatenate, zip(first, later, strict=True))
    near = scores >= (lowest_listed(rows, scores, len(choices), top) - slack)[rows]
    rows, items, factors = rows[near], items[near], factors[near]
    exact = np.empty(len(rows))
    for start in range(0, len(rows), 4096):  # each pair gathers two whole vectors
        part = slice(start, start + 4096)
        exact[part] = exact_choices(rows[part], items[part])
    return rows, items, exact * factors


def lowest_listed(rows: Array, scores: Array, users: int, top: int) -> Array:
    """Each user's `top`-th score, or 0 for a user with fewer."""
    order = np.argsort(-scores)
    order = order[np.argsort(rows[order].astype(np.min_scalar_type(users)), kind="stable")]
    counts = np.bincount(rows, minlength=users)
    lowest, full = np.zeros(users), counts >= top
    lowest[full] = scores[order[(np.cumsum(counts) - counts)[full] + top - 1]]
    return lowest
