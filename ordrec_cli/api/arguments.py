"""Turning what callers pass into what the library takes."""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

import numpy as np

from ordrec_cli.data.columns import NO_COLUMNS, RatingColumns
from ordrec_cli.errors import OrdrecError
from ordrec_cli.io.array_cells import as_text
from ordrec_cli.io.circumstances import Wanted, read_circumstances
from ordrec_cli.io.database import open_database
from ordrec_cli.io.frames import Frame, open_frame
from ordrec_cli.io.tables import load_table

File = str | PathLike[str]
Ids = Iterable[object] | int | float  # compared as text, so 196 finds "196"


def is_single(values: object) -> bool:
    """Whether this is one id or number, and not a collection of them."""
    scalar = isinstance(values, str | bytes) or getattr(values, "ndim", None) == 0
    return scalar or not isinstance(values, Iterable)


def as_ids(values: Ids, name: str) -> list[str]:
    """Ids as a table's reader would give them. One id stands for a list of one."""
    if isinstance(values, np.ndarray):
        return as_text(np.atleast_1d(values), name)
    return as_text([values] if is_single(values) else values, name)


def as_names(names: str | Iterable[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else [] if names is None else [*names]


def as_circumstances(time: Any, context: Any, count: int, wanted: Wanted) -> RatingColumns:
    """What a model wants of the arguments `time` and `context`. One value stands for all."""
    if context is not None and not (isinstance(context, Mapping) or hasattr(context, "columns")):
        raise OrdrecError("`context` is a data frame, or a mapping such as {'device': 'phone'}.")
    given = open_frame({} if context is None else context, "context")
    places = wanted.positions(given.names, len(given.columns))
    columns = [given.columns[n] for n in places.values()]
    columns += [time] if wanted.time and time is not None else []
    found = NO_COLUMNS
    if columns and count:
        for name, column in zip([*places, "time"], columns, strict=False):
            if not is_single(column) and len(column) != count:
                raise OrdrecError(
                    f"There are {count:,} pairs but {len(column):,} values of {name!r}. Give one "
                    "for each pair, or one value that is not in a list."
                )
        whole = [[column] * count if is_single(column) else column for column in columns]
        with open_database() as database:
            frame = Frame("the arguments", [*places, "time"], whole)
            table = load_table(database, frame, range(len(whole)))
            position = len(places) if len(whole) > len(places) else None
            found = read_circumstances(table, position, {name: n for n, name in enumerate(places)})
    wanted.review(found, "pairs")
    return found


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
