"""Turning what callers pass into what the library takes."""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import NO_COLUMNS, RatingColumns
from ordrec_cli.errors import OrdrecError
from ordrec_cli.io.columns.ids import as_text
from ordrec_cli.io.columns.tables import empty, load_all_rows
from ordrec_cli.io.columns.times import read_times
from ordrec_cli.io.readers.schema import Schema
from ordrec_cli.io.sources.frames import Frame, is_frame, open_frame

File = str | PathLike[str]
Ids = Iterable[object] | int | float  # compared as text, so 196 finds "196"


def is_single(values: object) -> bool:
    """Whether this is one id or number, and not a collection of them."""
    if isinstance(values, (str, bytes, int)) or getattr(values, "ndim", None) == 0:
        return True
    return not isinstance(values, (list, tuple, Iterable))  # the abstract class is slow to ask


def as_ids(values: Ids, name: str) -> list[str]:
    """Ids as a table's reader would give them. One id stands for a list of one."""
    if isinstance(values, np.ndarray):
        return as_text(np.atleast_1d(values), name)
    return as_text([values] if is_single(values) else values, name)


def as_names(names: str | Iterable[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else [] if names is None else [*names]


def as_context(time: Any, context: Any, count: int, schema: Schema) -> RatingColumns:
    """What a model uses of the arguments `time` and `context`. One value stands for all."""
    if time is None and context is None:
        schema.review(NO_COLUMNS, "pairs")
        return NO_COLUMNS
    if context is not None and not (isinstance(context, Mapping) or is_frame(context)):
        raise OrdrecError("`context` is a data frame, or a mapping such as {'device': 'phone'}.")
    given = open_frame({} if context is None else context, "context")
    positions = schema.positions(given.source())
    columns = [given.columns[n] for n in positions.values()]
    columns += [time] if schema.uses_time and time is not None else []
    found = NO_COLUMNS
    if columns and count:
        named = zip([*positions, "time"], columns, strict=False)
        whole = [_for_each_pair(column, name, count) for name, column in named]
        frame = Frame("the arguments", [*positions, "time"], whole)
        table = load_all_rows(frame.source(), range(len(whole)))
        position = len(positions) if len(whole) > len(positions) else None
        found = schema.read_context(table, position, {name: n for n, name in enumerate(positions)})
    schema.review(found, "pairs")
    return found


def as_times(time: Any, count: int) -> Array | None:
    """The times of a log's events, which put them in order and so must all be readable."""
    if time is None or not count:
        return None
    frame = Frame("the arguments", ["time"], [_for_each_pair(time, "time", count)])
    table = load_all_rows(frame.source(), range(1))
    times = read_times(cells := table.cells[0])
    if problem := table.first([empty(cells, "time"), times.problem(cells)]):
        raise OrdrecError(f"{problem}.")
    times.warn(table.name)
    return times.seconds


def _for_each_pair(column: Any, name: str, count: int) -> Any:
    if is_single(column):
        return [column] * count
    if len(column) != count:
        raise OrdrecError(
            f"There are {count:,} pairs but {len(column):,} values of {name!r}. Give one for each "
            "pair, or one value that is not in a list."
        )
    return column


def as_pairs(users: Ids, items: Ids) -> tuple[list[str], list[str]]:
    """A single id is paired with each of the others."""
    who, what = as_ids(users, "users"), as_ids(items, "items")
    if is_single(users):
        who *= len(what)
    elif is_single(items):
        what *= len(who)
    if len(who) != len(what):
        raise OrdrecError(
            f"There are {len(who):,} users but {len(what):,} items. Give pairs, or one id that is "
            "not in a list."
        )
    return who, what


def as_ratings(ratings: Any) -> tuple[list[str], list[Any]]:
    """One user's items and ratings, from a mapping, a pandas Series, pairs or two columns."""
    if is_frame(ratings):
        columns = open_frame(ratings, "ratings").columns
        ratings = zip(*(as_text(column, "ratings") for column in columns), strict=True)
    is_mapping = hasattr(ratings, "items")
    pairs = list(ratings.items() if is_mapping else ratings)
    if not is_mapping and any(is_single(pair) or len(pair) != 2 for pair in pairs):
        raise OrdrecError("`ratings` maps each item to its rating, or lists (item, rating) pairs.")
    return as_ids([item for item, _ in pairs], "items"), [rating for _, rating in pairs]
