"""Putting later ratings over earlier ones, of the same users and items."""

from collections.abc import Collection
from dataclasses import replace
from functools import reduce

import numpy as np

from ordrec_cli.data.arrays import Array, find_keys
from ordrec_cli.data.columns import RatingColumns
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.duplicates import PLAIN_NUMBERS, repeated_pairs, unreadable_times
from ordrec_cli.data.events import MOMENT, SPLITS, Events
from ordrec_cli.data.histories import Histories
from ordrec_cli.data.ids import UNKNOWN, IdMap
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.errors import OrdrecError, option


def find(old: Ratings, new: Ratings) -> tuple[Array, Array]:
    """For each new rating: its place among the old ones, and whether its pair is there already."""
    if not len(old) or old.user_count == new.user_count == 1:  # then the items alone decide
        return find_keys(old.items, new.items)
    return find_keys(old.pair_keys(), new.pair_keys())


def without(old: Ratings, new: Ratings) -> Ratings:
    """The old ratings whose pairs are not among the new."""
    return old.where(~find(new, old)[1]) if len(old) else old


def check_comparable_times(histories: Histories, later: Dataset) -> None:
    """Refuse a pair whose later time is a plain number and stored time a date, or the reverse.

    The number, perhaps a spreadsheet's day, would always seem the older. Both are numbered alike.
    """
    new, log, events = later.train, histories.events, later.events
    if log and events and log.times is not None and events.times is not None:
        stored, given = (one.max(initial=0) for one in (log.times, events.times))
        if stored and (stored < PLAIN_NUMBERS) != (given < PLAIN_NUMBERS):
            raise OrdrecError(
                "The stored and the new times cannot be put in order, as they mix dates and plain "
                "numbers. Write them alike, or add the rows last with "
                f"{option('columns', 'time=none')}."
            )
    if later.rules.duplicates != "latest" or not histories.whole or new.columns.times is None:
        return
    for old in histories.splits.values():
        if old.columns.times is None or not len(old):
            continue
        positions, found = find(old, new)
        if not found.any():
            continue
        low, high = np.sort([old.columns.times[positions[found]], new.columns.times[found]], axis=0)
        # Zero is a common stand-in for "long ago", and infinity is fold-in's for "just now".
        mixed = (low > 0) & (low < PLAIN_NUMBERS) & (high >= PLAIN_NUMBERS) & np.isfinite(high)
        for row in np.flatnonzero(found)[mixed]:
            user, item = later.users.ids[new.users[row]], later.items.ids[new.items[row]]
            raise unreadable_times(
                f"The stored and the new time of user {user!r} and item {item!r} cannot be "
                "compared, as they mix dates and plain numbers"
            )


def with_batch(
    histories: Histories, later: Dataset, fitted: Collection[str]
) -> tuple[Histories, Ratings]:
    """The histories as if all the rows had been converted at once, and the later ones that count.

    `later` is numbered as the histories are, and only its events or else its train split are read.
    What its rule for duplicates keeps joins the `fitted` splits, which become the train split.
    """
    if histories.events is not None:
        return _with_events(histories, histories.events, later, fitted)
    new, policy = _on_clock(later.train, histories), later.rules.duplicates
    counts = np.ones(len(new), bool)
    for name, old in histories.splits.items():
        if not len(old):
            continue
        positions, found = find(old, new)
        if not found.any():
            continue
        earlier, repeats = positions[found], new.where(found)
        if policy == "error":
            user, item = later.users.ids[repeats.users[0]], later.items.ids[repeats.items[0]]
            raise repeated_pairs(user, item, len(repeats))
        if name not in histories.rated:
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
    return Histories(splits, seen, histories.rated, histories.whole), later.train.where(counts)


def _with_events(
    histories: Histories, old: Events, later: Dataset, fitted: Collection[str]
) -> tuple[Histories, Ratings]:
    assert later.events is not None
    highest, seen = later.rules.duplicates == "highest", histories.seen.joined(later.seen)
    if len(old):
        parts = np.array([0 if name in fitted else n for n, name in enumerate(SPLITS)], np.uint8)
        events = replace(old, parts=parts[old.parts]).followed_by(later.events)
        splits = dict(zip(SPLITS, events.split_pairs(highest), strict=True))
        train = splits["train"]
        new = train.where(find_keys(np.sort(later.events.pair_keys()), train.pair_keys())[1])
    else:  # newcomers, whose empty splits stay as they are
        events = _as_first(later.events, old)
        splits = histories.splits | {"train": (new := events.pairs(highest))}
    return Histories(splits, seen, histories.rated, histories.whole, events), new


def _as_first(new: Events, none: Events) -> Events:
    """`none.followed_by(new)`, where there are no events to sort these among."""
    times, amounts = None if none.times is None else new.times, new.amounts
    if none.times is not None and times is None:
        times = MOMENT * (np.arange(1, len(new) + 1) - new.offsets[new.users])
    if none.amounts is not None and amounts is None:
        amounts = np.ones(len(new), np.float32)
    if times is new.times and amounts is new.amounts:
        return new
    return Events(new.offsets, new.items, new.levels, new.parts, times, amounts)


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
        stored = (split.columns.times for split in histories.splits.values() if len(split))
        ends = [float(np.fmax.reduce(one, initial=0)) for one in stored if one is not None]
        order = np.zeros(len(new)) if times is None else np.unique(times, return_inverse=True)[1]
        times = max(ends, default=0.0) + 1 + order
    if times is new.columns.times:
        return new
    return Ratings(new.offsets, new.items, new.levels, RatingColumns(times, new.columns.context))


def merged(old: Ratings, new: Ratings) -> Ratings:
    """Both, where a new rating replaces an old one of its pair."""
    timed = old.columns.times is not None or new.columns.times is not None
    if not len(old) and not old.columns.context:
        columns = RatingColumns(_times(new) if timed else None, new.columns.context)
        return Ratings(new.offsets, new.items, new.levels, columns)
    positions, found = find(old, new)
    added = np.zeros(len(new) + 1, np.int64)  # how many new pairs come before each new rating
    (~found).cumsum(out=added[1:])
    rows = positions + added[:-1]  # of the new ratings in the result
    is_old = np.ones(len(old) + added[-1], bool)
    is_old[rows] = found

    def both(earlier: Array, later: Array) -> Array:
        result = np.empty(len(is_old), earlier.dtype)
        result[is_old], result[rows] = earlier, later
        return result

    times = both(_times(old), _times(new)) if timed else None
    context = {}
    if old.columns.context or new.columns.context:
        old_rows = both(np.arange(len(old)), np.full(len(new), -1))
        new_rows = both(np.full(len(old), -1), np.arange(len(new)))
        context = {name: one.take_or_empty(old_rows) for name, one in old.columns.context.items()}
        for name, column in new.columns.context.items():
            spread = column.take_or_empty(new_rows)
            context[name] = context[name].overlaid(spread, name) if name in context else spread
    return Ratings(
        old.offsets + added[new.offsets],
        both(old.items, new.items),
        both(old.levels, new.levels),
        RatingColumns(times, context),
    )


def _times(ratings: Ratings, rows: Array | slice = slice(None)) -> Array:
    times = ratings.columns.times
    if times is None:
        return np.full(len(ratings.items[rows]), np.nan)
    return np.asarray(times[rows], np.float64)
