"""Keeping one rating for each user and item."""

from dataclasses import replace

import numpy as np

from ordrec_cli.data.arrays import Array, chunks, computed, find_keys, sort_in_place
from ordrec_cli.data.table import Table
from ordrec_cli.errors import OrdrecError, option


def without_duplicates(rows: Table, policy: str) -> Table:
    """Drop all but one row of each pair. A held-out row wins, so ready-made tests stay whole."""
    repeats = _rows_of_repeated_pairs(rows)
    if not len(repeats):
        return rows
    pairs = _pair_keys(rows, repeats)
    if policy == "error":
        user, item = rows.users[repeats[0]], rows.items[repeats[0]]
        raise OrdrecError(
            f"User {rows.user_ids.ids[user]!r} rated item {rows.item_ids.ids[item]!r} more than "
            f"once ({len(np.unique(pairs)):,} such pair(s) in all). "
            f"Keep one rating of each with {option('duplicates', 'latest')} or "
            f"{option('duplicates', 'highest')}."
        )
    # np.lexsort ranks by its last key first, and leaves ties in file order.
    ranking = [] if rows.columns.times is None else [rows.columns.times[repeats]]
    if policy == "highest":
        ranking.append(rows.levels[repeats])
    elif ranking and np.isnan(ranking[0]).any():
        raise OrdrecError(
            f"{rows.time_problem}. Times decide which of two ratings of one item is the latest. "
            f"Correct them, or go by file order with {option('columns', 'time=none')}."
        )
    if rows.parts is not None:
        ranking.append(rows.parts[repeats])
    order = np.lexsort([*ranking, pairs])
    beaten = repeats[order[:-1][pairs[order[:-1]] == pairs[order[1:]]]]
    kept = np.ones(len(rows), dtype=bool)
    kept[beaten] = False

    winner = "last in the file" if policy == "latest" and rows.columns.times is None else policy
    if rows.parts is not None:
        winner = f"held-out one, else the {winner}"
    line = f"Dropped {len(beaten):,} duplicate rating(s), keeping the {winner}."
    return replace(rows.take(kept), summary=(*rows.summary, line))


def _pair_keys(rows: Table, which: slice | Array) -> Array:
    """Each pair's place in the matrix of users by items, in 32 bits if they fit."""
    width = len(rows.item_ids)
    kind = np.uint32 if len(rows.user_ids) * width < 2**32 else np.int64
    return np.asarray(rows.users[which].astype(kind) * width + rows.items[which].astype(kind))


def _rows_of_repeated_pairs(rows: Table) -> Array:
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
