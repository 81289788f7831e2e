"""Choosing the choice model's settings by NDCG@10 on held-out ratings."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from ordrec_cli.data.arrays import Array, pair_keys
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.rankers.base import BLOCK_FLOATS, Exclude, RankerData, Scored, Users, in_list_order
from ordrec_cli.rankers.choice.settings import ChoiceSettings
from ordrec_cli.rankers.choice.shortlist import Liking

Best = Callable[[ChoiceSettings, Users, Exclude, int, Liking], Scored]

GRIDS: dict[str, list[float | None]] = {
    "half_life": [None, 30, 10, 3, 1],
    "trend": [0, 0.25, 0.5, 1, 2],
    "liking": [0, 0.5, 1, 2, 4, 8],
    "penalty": [300 * 2.0**power for power in range(-6, 14)],
    "affinity": [0, 1, 3, 10],
    "popularity": [0.01, 0.3, 1, 3, 10],
}
NEED_TIMES = ("half_life", "trend")
DEPTH = 10
SEARCH_USERS, SEARCH_PAIRS = (400, 4000), 30_000_000  # users × items, within those bounds on users


def search(
    settings: ChoiceSettings, best: Best, data: RankerData, held_out: Ratings, tagged: bool
) -> ChoiceSettings:
    """One setting at a time, on a sample of the users who like a held-out item."""
    held_out, items = held_out.where(held_out.levels >= settings.liked), len(data.items)
    count = int(np.clip(SEARCH_PAIRS // items, *SEARCH_USERS))
    users = np.sort(data.random(5).permutation(np.flatnonzero(held_out.counts))[:count])
    size = max(16, BLOCK_FLOATS // items)
    blocks = [data.block(users[first : first + size]) for first in range(0, len(users), size)]
    trials = [(one, _remembering(one), held_out.of_users(one.numbers)) for one in blocks]

    @cache
    def ndcg(tried: ChoiceSettings) -> Array:
        return np.concatenate([_ndcg(partial(best, tried), *trial) for trial in trials])

    times = data.histories.splits["train"].columns.times
    timed = times is not None and not np.isnan(times).all()
    names = [name for name in GRIDS if name not in NEED_TIMES or timed]
    if not tagged:
        names.remove("affinity")
    for done, name in enumerate(names if len(users) else ()):
        data.progress("Choosing the choice model's settings", done, len(names))
        settings = _climb(settings, name, ndcg)
    return settings


def _remembering(users: Users) -> Liking:
    """Settings share most candidates, so P(liked) is kept. Pages never touched take no memory."""
    known = np.zeros((len(users), users.item_count), np.float32)

    def liking(rows: Array, items: Array) -> Array:
        new = known[rows, items] == 0
        known[rows[new], items[new]] = users.liking(rows[new], items[new])
        return np.asarray(known[rows, items])

    return liking


def _ndcg(best: Callable[..., Scored], users: Users, liking: Liking, liked: Ratings) -> Array:
    """Each user's NDCG, where the hits are the pairs of `liked`."""

    def exclude(choices: Array) -> None:
        choices[users.history.users, users.history.items] = -np.inf

    rows, items, scores = best(users, exclude, DEPTH, liking)
    order, ranks = in_list_order(rows, items, scores)
    rows, items = rows[order], items[order]
    hit = (ranks <= DEPTH) & np.isin(pair_keys(rows, items), liked.pair_keys())
    discounts = 1 / np.log2(2 + np.arange(DEPTH))
    gains = np.bincount(rows[hit], discounts[ranks[hit] - 1], len(users))
    return np.asarray(gains / np.cumsum(discounts)[np.minimum(liked.counts, DEPTH) - 1])


def _climb(
    settings: ChoiceSettings, name: str, scores: Callable[[ChoiceSettings], Array]
) -> ChoiceSettings:
    """Walk up one setting's grid, or else down, for as long as the users' mean score rises.

    The value changes only for a gain of more than its standard error. Each step to a lower γ needs
    two, since it also lists more items that users dislike, which the score does not count.
    """

    def beats(new: ChoiceSettings, old: ChoiceSettings, errors: int) -> bool:
        gains = scores(new) - scores(old)
        return bool(gains.mean() > errors * gains.std() / np.sqrt(len(gains)))

    grid = [settings.model_copy(update={name: value}) for value in GRIDS[name]]
    best = start = grid.index(settings)
    for step in (1, -1):
        while 0 <= best + step < len(grid):
            new, old = grid[best + step], grid[best]
            if not beats(new, old, 2 if new.liking < old.liking else 0):
                break
            best += step
        if best != start:
            break
    return grid[best] if beats(grid[best], settings, 1) else settings
