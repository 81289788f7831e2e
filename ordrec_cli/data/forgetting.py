"""Removing users from data, down to the texts that only they had."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import MISSING, Column, SideTable
from ordrec_cli.data.dataset import Dataset, Origin
from ordrec_cli.data.ids import UNKNOWN, IdMap
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.data.seen import Seen
from ordrec_cli.errors import OrdrecError, logger

log = logger(__name__)


def all_users(users: IdMap, table: SideTable | None, *seen: Seen) -> IdMap:
    """Every id in these, with ratings or without."""
    others = [table.ids.ids if table else []]
    others += [ids for one in seen for ids in (one.users.ids, sorted(one.dropped_users))]
    return reduce(IdMap.extended, others, users)


def found_among(known: IdMap, users: Sequence[str]) -> IdMap:
    """Those that are known, as they are spelled there. To forget the others again is no mistake."""
    numbers = known.find(users)
    if len(unknown := np.flatnonzero(numbers == UNKNOWN)):
        log.warning(
            f"There is nothing to forget of {len(unknown):,} user(s), such as "
            f"{users[unknown[0]][:60]!r}. Are they spelled as in the data?"
        )
    return IdMap(known.array[np.unique(numbers[numbers != UNKNOWN])].tolist())


def others(ids: IdMap, gone: IdMap) -> tuple[IdMap, Array]:
    """The ids that stay, and the numbers that they had."""
    kept = np.flatnonzero(gone.numbers(ids.ids) == UNKNOWN)
    return IdMap(ids.array[kept].tolist()), kept


def data_without(data: Dataset, gone: IdMap) -> Dataset:
    users, kept = others(data.users, gone)
    train, validation, test = ratings_of([*data.splits.values()], kept)
    return replace(
        data,
        users=users,
        train=train,
        validation=validation,
        test=test,
        events=None if data.events is None else data.events.of_users(kept),
        seen=seen_without(data.seen, gone),
        user_table=table_without(data.user_table, gone),
        origin=origin_without(data.origin, gone),
    )


def ratings_of(splits: Sequence[Ratings], kept: Array) -> list[Ratings]:
    """Splits that share the texts of their context still do so afterwards."""
    splits = [one.of_users(kept) for one in splits]
    if not any(map(len, splits)):
        raise OrdrecError("No rating would be left without these users. Delete the file instead.")
    used: dict[str, set[str]] = {}
    for split in splits:
        for name, column in split.columns.context.items():
            used.setdefault(name, set()).update(used_texts(column))

    def narrowed(split: Ratings) -> Ratings:
        context = {n: _with_texts(one, used[n]) for n, one in split.columns.context.items()}
        return replace(split, columns=replace(split.columns, context=context))

    return [*map(narrowed, splits)]


def seen_without(seen: Seen, gone: IdMap) -> Seen:
    users, kept = others(seen.users, gone)
    dropped = seen.dropped_users.difference(gone.ids)
    return replace(seen, users=users, pairs=seen.pairs.of_users(kept), dropped_users=dropped)


def table_without(table: SideTable | None, gone: IdMap) -> SideTable | None:
    if table is None:
        return None
    ids, kept = others(table.ids, gone)
    columns = {name: one.take(kept) for name, one in table.columns.items()}
    return SideTable(ids, {n: _with_texts(one, used_texts(one)) for n, one in columns.items()})


def origin_without(origin: Origin, gone: IdMap) -> Origin:
    """The summary quotes some ids as examples, whole or by their first 40 characters."""
    quoted = {repr(text) for one in gone.ids for text in (one, one[:40])}
    lines = (line for line in origin.summary if not any(text in line for text in quoted))
    return replace(origin, summary=tuple(lines))


def used_texts(column: Column) -> set[str]:
    codes = () if column.kind == "number" else np.unique(column.values)
    return {column.texts[code] for code in codes if code != MISSING}


def _with_texts(column: Column, used: set[str]) -> Column:
    if column.kind == "number":
        return column
    texts = tuple(dict.fromkeys(text for text in column.texts if text in used))
    codes = np.append(IdMap(texts).numbers(column.texts), np.int32(MISSING))
    return replace(column, values=codes[column.values], texts=texts)
