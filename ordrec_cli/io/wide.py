"""A table with one row for each user and one column for each item, as one row for each rating."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe

from ordrec_cli.errors import OrdrecError, logger, option
from ordrec_cli.io.array_cells import ArrayCells, as_text
from ordrec_cli.io.database import Database, literal
from ordrec_cli.io.frames import LONG_NAMES, Frame, open_frame
from ordrec_cli.io.layout import UNRATED
from ordrec_cli.io.roles import Roles, position_of, simplified, usual_names
from ordrec_cli.io.sources import Source

log = logger(__name__)

_TOTALS = ("total", "totals", "grand total", "sum", "all", "mean", "average")


def is_long(names: list[str], roles: Roles) -> bool:
    """Whether the header names every role, as that of a test table beside a wide one may."""
    plain = set(map(simplified, names))
    return all(plain.intersection(usual_names(role)) for role in roles.required[:3])


def melt_file(database: Database, source: Source, roles: Roles) -> Source:
    """Without a column of users, the rows are numbered from 1."""
    names = source.names or []
    key = _user_position(source.name, names, roles, default=0)
    items = _items(source.name, names, key)
    rows, ratings = database.new_name(), database.new_name()
    database.execute(
        f"CREATE TABLE {rows} AS SELECT {'NULL' if key is None else source.columns[key]} AS id, "
        f"[{', '.join(source.columns[n] for n in items)}] AS cells, "
        f"({source.defect})::VARCHAR AS defect, {source.blank} AS blank FROM {source.relation}"
    )
    if key is not None:
        found = database.rows(f"SELECT coalesce(trim(id), '') FROM {rows} WHERE NOT blank")
        _check_users(source.name, names[key], [one for (one,) in found], roles)
    # A row with a defect stays as one row, to be refused or skipped as in any table.
    database.execute(
        f"""CREATE TABLE {ratings} AS FROM (
            SELECT rowid AS row, {"(rowid + 1)::VARCHAR" if key is None else "id"} AS id, defect,
                unnest(cells) AS rating, unnest(range(1, {len(items) + 1})) AS n
            FROM {rows} WHERE NOT blank
        ) WHERE CASE WHEN defect IS NOT NULL THEN n = 1
            ELSE lower(trim(rating)) NOT IN ({", ".join(map(literal, UNRATED))}) END"""
    )
    ids = [names[n] for n in items]

    def place(index: int) -> str:
        ((row, n),) = database.rows(f"SELECT row, n FROM {ratings} WHERE rowid = {index}")
        return f"{source.place(row)}, column {ids[n - 1]!r}"

    return replace(
        source,
        names=LONG_NAMES,
        relation=ratings,
        columns=["id", f"[{', '.join(map(literal, ids))}][n]", "rating"],
        place=place,
        defect="defect",
        blank="false",
        plain=None,
    )


def melt_frame(database: Database, table: Any, name: str, roles: Roles) -> Frame:
    """A pandas index holds the users. Without labels, rows and columns are numbered from 0."""
    frame = open_frame(table, name)
    columns = [ArrayCells(database, one, name).coded for one in frame.columns]
    if len({len(one.codes) for one in columns}) != 1:
        raise OrdrecError(f"{name} needs one or more columns, all of one length.")
    users, names = [*map(str, range(len(columns[0].codes)))], frame.names
    default = 0 if names else None
    if is_pandas_dataframe(table):
        names, index = as_text(table.columns, name), as_text(table.index, name)
        if table.index.name is not None or index != users:
            users, default = index, None
    names = names or [*map(str, range(len(columns)))]
    if (key := _user_position(name, names, roles, default)) is not None:
        users = columns[key].strings()
        _check_users(name, names[key], users, roles)
    parts = []
    for n in _items(name, names, key):
        codes, texts = columns[n].codes, columns[n].texts
        rated = np.flatnonzero(np.array([text.lower() not in UNRATED for text in texts])[codes])
        parts.append((rated, np.full(len(rated), n), np.array(texts, object)[codes[rated]]))
    rows, items, ratings = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(rows, kind="stable")  # row by row, as from a file
    rows, items = rows[order], items[order]
    return Frame(
        name,
        LONG_NAMES,
        [np.array(users, object)[rows], np.array(names, object)[items], ratings[order]],
        lambda index: f"row {rows[index] + 1}, column {names[items[index]]!r}",
    )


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
    _warn_of_totals(table, names, "column")
    return items


def _warn_of_totals(table: str, labels: list[str], what: str) -> None:
    for label in labels[-3:]:
        if label.casefold() in _TOTALS:
            log.warning(
                f"The {what} {label!r} of {table} is read as ratings. Delete it if it sums up."
            )


def _check_users(table: str, name: str, ids: list[str], roles: Roles) -> None:
    """Refuse a first column that is more likely an item's ratings."""
    _warn_of_totals(table, ids, "row")
    odd = 0 < 2 * len(set(ids)) <= len(ids) or 10 * ids.count("") > len(ids)
    if odd and not _names_users(name, roles):
        raise OrdrecError(
            f"The first column of {table}, {name!r}, has repeats or gaps, so it may not hold the "
            f"users. Name their column as in {option('columns', 'user=1')}, or number the rows "
            f"with {option('columns', 'user=none')}."
        )
