"""Putting later ratings over earlier ones, of the same users and items."""

from collections.abc import Collection
from dataclasses import replace
from functools import reduce

import numpy as np

from ordrec_cli.data.arrays import Array, find_keys
from ordrec_cli.data.columns import RatingColumns
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.duplicates import repeated_pairs, unreadable_times
from ordrec_cli.data.events import SPLITS, Events
from ordrec_cli.data.histories import Histories
from ordrec_cli.data.ids import UNKNOWN, IdMap
from ordrec_cli.data.ratings import Ratings


def find(old: Ratings, new: Ratings) -> tuple[Array, Array]:
    """For each new rating: its place among the old ones, and whether its pair is there already."""
    return find_keys(old.pair_keys(), new.pair_keys())


def without(old: Ratings, new: Ratings) -> Ratings:
    """The old ratings whose pairs are not among the new."""
    return old.where(~find(new, old)[1])


def with_batch(
    histories: Histories, later: Dataset, fitted: Collection[str]
) -> tuple[Histories, Ratings]:
    """The histories as if all the rows had been converted at once, and the later ones that count.

    `later` has its ratings in train, and is numbered as the histories are. Those that its rule for
    duplicates keeps join the `fitted` splits, which become the train split.
    """
    if histories.events is not None:
        return _with_events(histories, histories.events, later, fitted)
    new, policy = _on_clock(later.train, histories), later.rules.duplicates
    counts = np.ones(len(new), bool)
    for name, old in histories.splits.items():
        positions, found = find(old, new)
        earlier, repeats = positions[found], new.where(found)
        if len(repeats) and policy == "error":
            user, item = later.users.ids[repeats.users[0]], later.items.ids[repeats.items[0]]
            raise repeated_pairs(user, item, len(repeats))
        if not len(repeats) or name not in histories.rated:
            continue
        before = _times(old, earlier)
        loses = (_times(repeats) < before) & np.isfinite(before)
        if policy == "highest":
            rise = repeats.levels.astype(int) - old.levels[earlier]
            loses = (rise < 0) | (loses & (rise == 0))
        elif repeats.columns.times is not None and np.isnan(repeats.columns.times).any():
            raise unreadable_times(later.time_problem)
        counts[found] = ~loses
    new, empty = new.where(counts), Ratings.empty(new.user_count)
    splits = {n: empty if n in fitted else without(old, new) for n, old in histories.splits.items()}
    splits["train"] = merged(reduce(Ratings.joined, (histories.splits[n] for n in fitted)), new)
    seen = histories.seen.joined(later.seen)
    return replace(histories, splits=splits, seen=seen), later.train.where(counts)


def _with_events(
    histories: Histories, old: Events, later: Dataset, fitted: Collection[str]
) -> tuple[Histories, Ratings]:
    assert later.events is not None
    parts = np.array([0 if name in fitted else n for n, name in enumerate(SPLITS)], np.uint8)
    whole = later.with_events(replace(old, parts=parts[old.parts]).followed_by(later.events))
    seen, new = histories.seen.joined(later.seen), find(later.train, whole.train)[1]
    histories = replace(histories, splits=whole.splits, seen=seen, events=whole.events)
    return histories, whole.train.where(new)


def renumbered_events(data: Dataset, users: IdMap, items: IdMap) -> Events:
    """Those of a data set's events that are of these users and items, all in the train split."""
    events = data.events if data.events is not None else Events.of_ratings(data.train)
    numbers = items.numbers(data.items.ids)[events.items]
    events = replace(events, items=numbers, parts=np.zeros_like(events.parts))
    return events.where(numbers != UNKNOWN).of_users(data.users.numbers(users.ids))


def _on_clock(new: Ratings, histories: Histories) -> Ratings:
    """New ratings whose times cannot be compared with the stored ones come just after them all."""
    times = new.columns.times
    if histories.splits["train"].columns.times is None:
        times = None
    elif times is None or not histories.whole:
        stored = (split.columns.times for split in histories.splits.values())
        now = max(float(np.fmax.reduce(one, initial=0)) for one in stored if one is not None)
        order = np.zeros(len(new)) if times is None else np.unique(times, return_inverse=True)[1]
        times = now + 1 + order
    return replace(new, columns=replace(new.columns, times=times))


def merged(old: Ratings, new: Ratings) -> Ratings:
    """Both, where a new rating replaces an old one of its pair."""
    positions, found = find(old, new)
    rows = positions + np.cumsum(~found) - ~found  # of the new ratings in the result

    def both(earlier: Array, later: Array) -> Array:
        result = np.insert(earlier, positions[~found], 0)
        result[rows] = later
        return result

    times = None
    if old.columns.times is not None or new.columns.times is not None:
        times = both(_times(old), _times(new))
    context = {}
    if old.columns.context or new.columns.context:
        old_rows = both(np.arange(len(old)), np.full(len(new), -1))
        new_rows = both(np.full(len(old), -1), np.arange(len(new)))
        context = {name: one.take_or_empty(old_rows) for name, one in old.columns.context.items()}
        for name, column in new.columns.context.items():
            spread = column.take_or_empty(new_rows)
            context[name] = context[name].overlaid(spread, name) if name in context else spread
    return Ratings(
        old.offsets + new.where(~found).offsets,
        both(old.items, new.items),
        both(old.levels, new.levels),
        RatingColumns(times, context),
    )


def _times(ratings: Ratings, rows: Array | slice = slice(None)) -> Array:
    times = ratings.columns.times
    if times is None:
        return np.full(len(ratings.items[rows]), np.nan)
    return np.asarray(times[rows], np.float64)
