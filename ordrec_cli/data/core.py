"""The k-core: the ratings that remain when every user and item must have enough of them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.interactions import Interactions
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.errors import OrdrecError, option

MinRatings = str | Sequence[int]  # "5,10" or (5, 10): for each user, and for each item
_BATCH = 1 << 14  # ids dropped at a time, which bounds the list of their ratings


def parse_min_ratings(given: MinRatings) -> tuple[int, int]:
    try:
        users, items = map(int, given.split(",") if isinstance(given, str) else map(str, given))
        if users >= 0 and items >= 0:
            return users, items
    except (TypeError, ValueError):
        pass
    raise OrdrecError(
        f"Cannot use {option('min_ratings', given)}. Give two whole numbers, the fewest ratings "
        f"of a user and of an item, as in {option('min_ratings', '5,10')}."
    )


def k_core(table: Interactions, min_ratings: MinRatings) -> Interactions:
    """Drop users and items with too few ratings, again and again until all have enough."""
    per_user, per_item = parse_min_ratings(min_ratings)
    users, items = _survivors(table, (max(per_user, 1), max(per_item, 1)))
    wanted = f"at least {per_user:,} rating(s) for each user and {per_item:,} for each item"
    if not users.any():
        raise OrdrecError(f"No rating is left with {wanted}. Lower {option('min_ratings')}.")
    stays = users[table.users] & items[table.items]
    kept, seen = table.take(stays), table.seen
    seen = replace(
        seen.plus(table.user_ids, table.item_ids, table.users[~stays], table.items[~stays]),
        dropped_users=seen.dropped_users.union(table.user_ids.array[~users]),
        dropped_items=seen.dropped_items.union(table.item_ids.array[~items]),
    )
    for numbers, alive in ((kept.users, users), (kept.items, items)):
        numbers[:] = (np.cumsum(alive, dtype=np.int32) - 1)[numbers]
    line = (
        f"Dropped {np.count_nonzero(~users):,} user(s), {np.count_nonzero(~items):,} item(s) and "
        f"{len(table) - len(kept):,} rating(s), to leave {wanted}."
    )
    return replace(
        kept,
        user_ids=IdMap(list(compress(table.user_ids.ids, users))),
        item_ids=IdMap(list(compress(table.item_ids.ids, items))),
        summary=(*table.summary, line),
        dropped=(*table.dropped, line),
        seen=seen,
    )


def _survivors(table: Interactions, least: tuple[int, int]) -> list[Array]:
    """Masks of the users (side 0) and the items (side 1) that stay.

    Only a dropped id's own ratings are visited, so a long chain of drops takes linear time.
    """
    sides = (
        Ratings.group(table.users, table.items, table.levels, len(table.user_ids)),
        Ratings.group(table.items, table.users, table.levels, len(table.item_ids)),
    )
    counts = [side.counts for side in sides]
    alive = [counts[side] >= least[side] for side in (0, 1)]
    pending = [(side, np.flatnonzero(~alive[side])) for side in (0, 1)]
    while pending:
        side, dropped = pending.pop()
        other = 1 - side
        for start in range(0, len(dropped), _BATCH):
            partners = sides[side].of_users(dropped[start : start + _BATCH]).items
            partners, lost = np.unique(partners, return_counts=True)
            counts[other][partners] -= lost
            short = partners[alive[other][partners] & (counts[other][partners] < least[other])]
            alive[other][short] = False
            pending.append((other, short))
    return alive
