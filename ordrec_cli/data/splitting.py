"""From Interactions to a Dataset by a split, and back again for another split."""

from dataclasses import replace
from functools import partial

import numpy as np

from ordrec_cli.data.arrays import Array, computed, count_values, gather, row_numbers
from ordrec_cli.data.columns import RatingColumns
from ordrec_cli.data.core import MinRatings, k_core
from ordrec_cli.data.dataset import STAND_IN, Dataset, Origin
from ordrec_cli.data.events import SPLITS, Events
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.interactions import Interactions
from ordrec_cli.data.ratings import Ratings, sort_pairs
from ordrec_cli.data.splits import TRAIN, Split, TimeSplit
from ordrec_cli.errors import OrdrecError, option

SPLIT_LINES = 2  # a summary ends with what was kept and how it was split, in format 1 too


def split_table(
    table: Interactions,
    split: Split,
    *,
    seed: int = 0,
    min_ratings: MinRatings | None = None,
    origin: Origin = Origin(),  # noqa: B008 (it is frozen)
) -> Dataset:
    """Take the k-core, label the rows that have no part yet, and group them by user.

    Only a log may have a pair twice. The summary is the table's, which should already describe
    the scale, followed by what was dropped, kept and held out here.
    """
    if min_ratings is not None:
        table = k_core(table, min_ratings)
    parts, how = _label(table, split, seed)
    train, validation, test = count_values(parts, len(SPLITS)).tolist()
    if len(table) and not train:
        raise OrdrecError(
            f"No rating is left for training. Hold out less with {option('split')}"
            + ("." if table.parts is None else ", or in the ready-made parts.")
        )
    empty = [Ratings.empty(len(table.user_ids))] * len(SPLITS)
    splits = empty if table.rules.events else _group(table, parts)
    data = Dataset(
        table.user_ids,
        table.item_ids,
        table.scale,
        splits[0],
        splits[1],
        splits[2],
        replace(origin, caveats=(*origin.caveats, *table.caveats)),
        table.user_table,
        table.item_table,
        table.time_problem,
        table.seen,
        table.rules,
    )
    kept = f"{len(table):,} ratings of {len(data.items):,} items by {len(data.users):,} users"
    if table.rules.events:
        data = _with_log(data, table, parts)
        repeats = len(table) - sum(map(len, data.splits.values()))
        kept = f"{kept.replace('ratings', 'events')}; {repeats:,} repeat a user's earlier item"
        how = how.replace("ratings", "events")
    sizes = f"{train:,} train, {validation:,} validation, {test:,} test"
    summary = (*table.summary, f"Kept {kept}.", f"Split ({how}): {sizes}.")
    return replace(data, origin=replace(data.origin, summary=summary))


def _with_log(data: Dataset, table: Interactions, parts: Array) -> Dataset:
    """Items are numbered as they first come in the train split, and then in the others.

    Ties go by number, and in some logs the ids' own order gives away what comes next. No number of
    a trained user or item depends on its name or on a held-out event.
    """
    first_parts = np.full(len(data.users), len(SPLITS), np.uint8)
    np.minimum.at(first_parts, table.users, parts)
    user_order = np.argsort(first_parts, kind="stable")
    users = np.argsort(user_order).astype(np.int32)[table.users]
    events = Events.group(
        users, len(user_order), table.items, table.levels, parts, table.columns.times, table.amounts
    )
    firsts = np.full(len(data.items), len(SPLITS) * len(events))
    np.minimum.at(
        firsts, events.items, events.parts * np.int64(len(events)) + np.arange(len(events))
    )
    item_order = np.argsort(firsts, kind="stable")
    events = replace(events, items=np.argsort(item_order).astype(np.int32)[events.items])
    user_ids, item_ids = data.users.array[user_order], data.items.array[item_order]
    return replace(data, users=IdMap([*user_ids]), items=IdMap([*item_ids])).with_events(events)


def split_again(
    data: Dataset, split: Split, *, seed: int = 0, min_ratings: MinRatings | None = None
) -> Dataset:
    """Pool the three parts and split them as if they had just been read."""
    origin, source = data.origin, data.source
    if origin.from_dump:
        # A dump's other caveats are about the parts that are pooled here.
        lasting = [caveat for caveat in origin.caveats if caveat == STAND_IN]
        origin = replace(origin, caveats=(*lasting, split_anew_caveat(split)))
    table = replace(to_table(data), parts=None, summary=origin.summary[:-SPLIT_LINES])
    del data  # frees its ratings, unless the caller still holds it
    again = split_table(table, split, seed=seed, min_ratings=min_ratings, origin=origin)
    return replace(again, source=source)


def split_anew_caveat(split: object) -> str:
    return f"The split is not the paper's: all ratings are split anew, as {split}."


def to_table(data: Dataset) -> Interactions:
    """Every rating with its part, in the source's order or, failing that, by user and item."""
    table = partial(
        Interactions,
        data.users,
        data.items,
        data.scale,
        time_problem=data.time_problem,
        user_table=data.user_table,
        item_table=data.item_table,
        seen=data.seen,
        rules=data.rules,
    )
    if (log := data.events) is not None:
        times = RatingColumns(log.times)
        return table(log.users, log.items, log.levels, times, log.parts, amounts=log.amounts)
    splits = [split for split in data.splits.values() if len(split)] or [data.train]
    order = _source_order(splits)

    def pooled(arrays: list[Array]) -> Array:
        return np.asarray(np.concatenate(arrays)[order])

    columns = [replace(split.columns, source_rows=None) for split in splits]
    sizes = [len(split) for split in data.splits.values()]
    return table(
        columns=RatingColumns.concatenate(columns).take(order),
        users=pooled([split.users for split in splits]),
        items=pooled([split.items for split in splits]),
        levels=pooled([split.levels for split in splits]),
        parts=np.repeat(np.arange(len(SPLITS), dtype=np.uint8), sizes)[order],
    )


def _source_order(splits: list[Ratings]) -> Array:
    """The permutation that puts the splits' ratings, laid end to end, in order."""
    known = [s.columns.source_rows for s in splits if s.columns.source_rows is not None]
    if len(known) < len(splits):
        users, items = (np.concatenate([getattr(s, n) for s in splits]) for n in ("users", "items"))
        return sort_pairs(users, items, splits[0].user_count)[2]
    rows = np.concatenate(known)
    if rows.max(initial=0) < len(rows):
        order = np.full(len(rows), len(rows), np.min_scalar_type(len(rows)))
        order[rows] = row_numbers(len(rows))
        if order.max() < len(rows):
            return order
    return np.argsort(rows, kind="stable")  # a sample of the users leaves gaps


def _label(table: Interactions, split: Split, seed: int) -> tuple[Array, str]:
    """Each row's part, and words for how the parts were chosen."""
    parts = np.zeros(len(table), np.uint8) if table.parts is None else table.parts.copy()
    ways = [] if table.parts is None else ["ready-made"]
    if split.validation or split.test:
        free = slice(None) if table.parts is None else parts == TRAIN
        times = _usable_times(table, free, split) if split.needs_times else None
        parts[free], way = split.parts(table.users[free], times, seed)
        ways.append(way)
    return parts, "; ".join(ways) or "nothing held out"


def _usable_times(table: Interactions, rows: Array | slice, split: Split) -> Array:
    needs = f"{option('split', str(split))} needs times"
    if table.columns.times is None:
        if table.rules.events and not isinstance(split, TimeSplit):  # each user's rows are in order
            return row_numbers(len(table))[rows]
        if table.time_problem:
            raise OrdrecError(f"{needs}. {table.time_problem}.")
        raise OrdrecError(
            f"{needs}, and these ratings have none. Convert them with their time column, or "
            "split at random."
        )
    times = table.columns.times[rows]
    if unreadable := np.count_nonzero(np.isnan(times)):
        raise OrdrecError(
            f"{needs}, and {unreadable:,} could not be read. "
            + (f"{table.time_problem}. " if table.time_problem else "")
            + "Correct them in the source and convert it again, or split at random."
        )
    return times


def _group(table: Interactions, parts: Array) -> list[Ratings]:
    """One sort by part, user and item, of which the splits are slices. Masks would copy it all."""
    user_count = len(table.user_ids)
    groups = computed(
        lambda rows: parts[rows] * np.int32(user_count) + table.users[rows], len(table), np.int32
    )
    offsets, items, order = sort_pairs(groups, table.items, len(SPLITS) * user_count)
    del groups
    levels = gather(table.levels, order)
    columns = replace(replace(table.columns, source_rows=None).take(order), source_rows=order)
    splits = []
    for part in range(len(SPLITS)):
        own = offsets[part * user_count : (part + 1) * user_count + 1]
        rows = slice(own[0], own[-1])
        splits.append(Ratings(own - own[0], items[rows], levels[rows], columns.take(rows)))
    return splits
