"""Whether the order of a log's rows says what happened next."""

from dataclasses import replace

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.interactions import Interactions
from ordrec_cli.data.splits import TRAIN

ENOUGH_STEPS = 200  # fewer can all go one way by chance, or in a log that was typed


def has_baskets(log: Interactions) -> bool:
    """Whether any user has training events at two times."""
    if log.columns.times is None:
        return False
    rows = slice(None) if log.parts is None else log.parts == TRAIN
    users, times = log.users[rows], log.columns.times[rows]
    last = np.zeros(len(log.user_ids), times.dtype)
    last[users] = times
    return bool((times != last[users]).any())


def without_false_order(log: Interactions, seed: int) -> Interactions:
    """Shuffle the rows into one basket for each user, if they are only sorted by item or count.

    A matrix and a table of totals are. Their last rows would make a test of the highest ids.
    """
    if has_baskets(log):
        return log
    free = np.ones(len(log), bool) if log.parts is None else log.parts == TRAIN
    rows = np.flatnonzero(free)
    rows = rows[np.argsort(log.users[rows], kind="stable")]
    alphabetical = np.argsort(np.argsort(log.item_ids.array))
    keys = [log.items, alphabetical[log.items], *([] if log.amounts is None else [log.amounts])]
    same_user = np.diff(log.users[rows]) == 0
    if not any(_goes_one_way(np.diff(key[rows])[same_user]) for key in keys):
        return log
    shuffled = np.random.default_rng(seed).permutation(rows)
    log = log.take(np.append(shuffled, np.flatnonzero(~free)))
    times = np.zeros(len(log)) if log.columns.times is None else log.columns.times
    line = "Each user's rows are sorted by item or by count, so they are taken to have no order."
    return replace(log, columns=replace(log.columns, times=times), summary=(*log.summary, line))


def _goes_one_way(steps: Array) -> bool:
    fewer, more = sorted([np.count_nonzero(steps < 0), np.count_nonzero(steps > 0)])
    return bool(fewer == 0 and more >= ENOUGH_STEPS)
