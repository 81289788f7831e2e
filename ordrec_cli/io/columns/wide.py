"""A table with one row for each user and one column for each item, as one row for each rating."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.errors import OrdrecError, logger, option
from ordrec_cli.io.columns.cells import Cells
from ordrec_cli.io.columns.ids import as_text
from ordrec_cli.io.columns.roles import Roles, is_total, position_of, simplified, usual_names
from ordrec_cli.io.sources.arrow import Arrow, from_numpy, from_texts
from ordrec_cli.io.sources.frames import LONG_NAMES, is_pandas
from ordrec_cli.io.sources.layout import UNRATED
from ordrec_cli.io.sources.source import Rows, Source
from ordrec_cli.system.late import pa

log = logger(__name__)

Labels = list[str] | int  # the users, or the number of the first row if no column holds them


def is_long(names: list[str], roles: Roles) -> bool:
    """Whether the header names every role, as that of a test table beside a wide one may."""
    plain = set(map(simplified, names))
    return all(plain.intersection(usual_names(role)) for role in roles.required[:3])


def with_labels(source: Source, table: Any) -> tuple[Source, Labels]:
    """A pandas index holds the users. Otherwise a file's rows count from 1 and a frame's from 0."""
    if not is_pandas(table):
        return source, int(isinstance(table, str | PathLike))
    index = as_text(table.index, "users")
    counts = table.index.name is None and index == [*map(str, range(len(index)))]
    return replace(source, names=as_text(table.columns, "items")), 0 if counts else index


def melted(source: Source, labels: Labels, roles: Roles) -> Source:
    names = source.names or [*map(str, range(source.width))]
    default = 0 if source.names and isinstance(labels, int) else None
    key = _user_position(source.name, names, roles, default)
    items, wide = _items(source.name, names, key), source.read(range(source.width))
    columns = {n: Cells(one, escaped=source.escaped).coded for n, one in wide.columns.items()}
    if key is not None:
        users = columns[key].strings()
        _check_users(source.name, names[key], users, roles)
    elif isinstance(labels, int):
        users = [str(labels + n) for n in range(len(columns[0].codes))]
    else:
        users = labels
    count, broken = _before_totals(source.name, users, "row"), list(wide.defects)
    parts, texts = [], list[str]()
    for n in items:
        codes = columns[n].codes
        rated = np.array([text.lower() not in UNRATED for text in columns[n].texts], bool)[codes]
        rated[broken] = n == items[0]  # it stays as one row, to be refused or skipped
        rows = np.flatnonzero(rated[:count])
        parts.append((rows, np.full(len(rows), n), codes[rows] + len(texts)))
        texts += columns[n].texts
    order = np.argsort(np.concatenate([part[0] for part in parts]), kind="stable")  # row by row
    who, what, ratings = (np.concatenate(one)[order] for one in zip(*parts, strict=True))
    long = [_dictionary(who, users), _dictionary(what, names), _dictionary(ratings, texts)]
    defects = {int(np.searchsorted(who, n)): wide.defects[n] for n in broken if n < count}

    def read(positions: Sequence[int]) -> Rows:
        return Rows(
            {n: long[n] for n in positions},
            lambda row: f"{wide.locate(int(who[row]))}, column {names[what[row]]!r}",
            defects,
        )

    return replace(source, names=LONG_NAMES, width=3, read=read, escaped=False, categoricals=False)


def _dictionary(codes: Array, texts: Sequence[str]) -> Arrow:
    return pa.DictionaryArray.from_arrays(from_numpy(codes), from_texts(texts))


def _names_users(name: str, roles: Roles) -> bool:
    """pandas calls an unnamed index __index_level_0__ in Parquet."""
    return "user" in roles.chosen or simplified(name) in (*usual_names("user"), "indexlevel0")


def _user_position(table: str, names: list[str], roles: Roles, default: int | None) -> int | None:
    if roles.chosen.keys() - {"user"}:
        raise OrdrecError(
            f"With {option('wide', True)}, {option('columns')} can name only the user's column."
        )
    if (chosen := roles.chosen.get("user")) is None:
        return next((n for n, name in enumerate(names) if _names_users(name, roles)), default)
    return None if chosen == "none" else position_of(chosen, table, names, len(names), "columns")


def _items(table: str, names: list[str], key: int | None) -> list[int]:
    """Their positions. A first column without a name holds row numbers."""
    items = [n for n, name in enumerate(names) if n != key and (n or name)]
    for name, count in Counter(names[n] for n in items if names[n]).most_common(1):
        if count > 1:
            raise OrdrecError(
                f"{table} has {count} columns headed {name!r}. With {option('wide', True)}, the "
                "first row must name each item once."
            )
    if not items:
        raise OrdrecError(f"{table} has no column of items. Check {option('delimiter')}.")
    return items[: _before_totals(table, [names[n] for n in items], "column")]


def _before_totals(table: str, labels: list[str], what: str) -> int:
    """How many rows or columns come before those that sum up. pandas heads its margins All."""
    count = len(labels)
    while count > 1 and (is_total(labels[count - 1]) or labels[count - 1] == "All"):
        count -= 1
        log.warning(f"The {what} {labels[count]!r} of {table} is left out, since it sums up.")
    return count


def _check_users(table: str, name: str, ids: list[str], roles: Roles) -> None:
    """Refuse a first column that is more likely an item's ratings."""
    odd = 0 < 2 * len(set(ids)) <= len(ids) or 10 * ids.count("") > len(ids)
    if odd and not _names_users(name, roles):
        raise OrdrecError(
            f"The first column of {table}, {name!r}, has repeats or gaps, so it may not hold the "
            f"users. Name their column as in {option('columns', 'user=1')}, or number the rows "
            f"with {option('columns', 'user=none')}."
        )
