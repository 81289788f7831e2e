"""The top items by score(u, i) = choice(u, i) · P(liked | u, i)^γ.

The probability is the costly factor, and it is at most 1. So once some items have been scored, only
those whose choice alone reaches the list's lowest score can still enter it.
"""

from collections.abc import Callable

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.models.choice import ChoiceModel

Liking = Callable[[Array, Array], Array]  # P(liked), from places in the block of users, and items
ROUNDING = 1e-4  # of a user's largest choice: items this near the cut are scored exactly


def best_items(
    choice: ChoiceModel, vectors: Array, liking: Liking, exclude: Callable[[Array], None], top: int
) -> tuple[Array, Array, Array]:
    """Rows of the users' `vectors`, items and scores, which include each user's `top` best.

    `exclude` sets the entries of a [user, item] matrix that may not be listed to −∞.
    """
    power = choice.settings.liking
    choices = choice.all_scores(vectors)
    exclude(choices)
    # Each of the best groups of items holds at least one good item. A partition would be slower.
    groups = min(choices.shape[1], 24 * top)
    maxima = np.maximum.reduceat(choices, np.arange(groups) * choices.shape[1] // groups, axis=1)
    slack = ROUNDING * maxima.max(axis=1, initial=0)
    first_cut = np.sort(maxima, axis=1)[:, max(groups - 2 * top, 0)].clip(0)

    def scored(wanted: Array) -> list[Array]:
        places, items = np.divmod(np.flatnonzero(wanted), choices.shape[1])
        return [places, items, liking(places, items) ** power]

    places, items, factors = first = scored(choices >= first_cut[:, None])
    scores = choices[places, items] * factors
    choices[places, items] = -np.inf
    cut = (lowest_listed(places, scores, len(vectors), top) - slack).clip(0).astype(np.float32)
    later = scored(choices >= cut[:, None])
    scores = np.concatenate([scores, choices[later[0], later[1]] * later[2]])
    places, items, factors = map(np.concatenate, zip(first, later, strict=True))
    near = scores >= (lowest_listed(places, scores, len(vectors), top) - slack)[places]
    places, items, factors = places[near], items[near], factors[near]
    exact = np.empty(len(places))
    for start in range(0, len(places), 4096):  # each pair gathers two whole vectors
        rows = slice(start, start + 4096)
        exact[rows] = choice.pair_scores(vectors[places[rows]], items[rows])
    return places, items, exact * factors


def in_list_order(places: Array, items: Array, scores: Array) -> tuple[Array, Array]:
    """The rows by user and falling score, and their ranks from 1. Ties go to the earlier item."""
    order = np.lexsort((items, -scores, places))
    return order, 1 + np.arange(len(order)) - np.searchsorted(places[order], places[order])


def lowest_listed(places: Array, scores: Array, users: int, top: int) -> Array:
    """Each user's `top`-th score, or 0 for a user with fewer."""
    order = np.argsort(-scores)
    order = order[np.argsort(places[order].astype(np.min_scalar_type(users)), kind="stable")]
    counts = np.bincount(places, minlength=users)
    lowest, full = np.zeros(users), counts >= top
    lowest[full] = scores[order[(np.cumsum(counts) - counts)[full] + top - 1]]
    return lowest
