"""Keeping one rating for each user and item."""

from dataclasses import replace

import numpy as np

from ordrec_cli.data.arrays import Array, chunks, computed, find_keys, sort_in_place
from ordrec_cli.data.interactions import Interactions
from ordrec_cli.data.splits import TRAIN
from ordrec_cli.errors import OrdrecError, option

PLAIN_NUMBERS = 1e8  # smaller times, which would be before 1973, are seldom dates


def without_duplicates(rows: Interactions) -> Interactions:
    """Drop all but one row of each pair. A held-out row wins, so ready-made tests stay whole."""
    policy, repeats = rows.rules.duplicates, _rows_of_repeated_pairs(rows)
    if not len(repeats):
        return rows
    pairs = _pair_keys(rows, repeats)
    if policy == "error":
        user, item = rows.users[repeats[0]], rows.items[repeats[0]]
        raise repeated_pairs(
            rows.user_ids.ids[user], rows.item_ids.ids[item], len(np.unique(pairs))
        )
    # np.lexsort ranks by its last key first, and leaves ties in file order.
    ranking = [] if rows.columns.times is None else [rows.columns.times[repeats]]
    if policy == "highest":
        ranking.append(rows.levels[repeats])
    elif ranking and np.isnan(ranking[0]).any():
        raise unreadable_times(rows.time_problem)
    if rows.parts is not None:
        ranking.append(rows.parts[repeats])
    order = np.lexsort([*ranking, pairs])
    beaten = repeats[order[:-1][pairs[order[:-1]] == pairs[order[1:]]]]
    kept = np.ones(len(rows), dtype=bool)
    kept[beaten] = False

    winner: str = (
        "last in the file" if policy == "latest" and rows.columns.times is None else policy
    )
    if rows.parts is not None:
        winner = f"held-out one, else the {winner}"
    line = f"Dropped {len(beaten):,} duplicate rating(s), keeping the {winner}."
    seen = rows.seen
    if rows.parts is not None:
        # Another rating of a held-out pair is no copy of it. If it were forgotten, a list would be
        # free to hold the right answers, but none of the other items that the user has met.
        ends = np.searchsorted(pairs[order], _pair_keys(rows, beaten), "right") - 1
        winners = repeats[order[ends]]
        differs = rows.levels[beaten] != rows.levels[winners]
        met = beaten[differs & (rows.parts[beaten] == TRAIN) & (rows.parts[winners] != TRAIN)]
        seen = seen.plus(rows.user_ids, rows.item_ids, rows.users[met], rows.items[met])
    return replace(rows.take(kept), seen=seen).after_dropping(line)


def repeated_pairs(user: str, item: str, count: int) -> OrdrecError:
    return OrdrecError(
        f"User {user!r} rated item {item!r} more than once ({count:,} such pair(s) in all). "
        f"Keep one rating of each with {option('duplicates', 'latest')} or "
        f"{option('duplicates', 'highest')}."
    )


def unreadable_times(problem: str) -> OrdrecError:
    return OrdrecError(
        f"{problem}. Times decide which of two ratings of one item is the latest. "
        f"Correct them, or go by file order with {option('columns', 'time=none')}."
    )


def _pair_keys(rows: Interactions, which: slice | Array) -> Array:
    """Each pair's place in the matrix of users by items, in 32 bits if they fit."""
    width = len(rows.item_ids)
    kind = np.uint32 if len(rows.user_ids) * width < 2**32 else np.int64
    return np.asarray(rows.users[which].astype(kind) * width + rows.items[which].astype(kind))


def _rows_of_repeated_pairs(rows: Interactions) -> Array:
    """Finds the pairs first, and then their rows, since most tables have none."""
    kind = _pair_keys(rows, slice(0)).dtype
    keys = computed(lambda part: _pair_keys(rows, part), len(rows), kind)
    sort_in_place(keys)
    repeated = keys[1:][keys[1:] == keys[:-1]]
    del keys
    if not len(repeated):
        return np.zeros(0, dtype=np.int64)
    found = []
    for chunk in chunks(len(rows)):
        found.append(chunk.start + np.flatnonzero(find_keys(repeated, _pair_keys(rows, chunk))[1]))
    return np.concatenate(found)
