"""Tables with one row for each user or item."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import Column, SideTable
from ordrec_cli.data.ids import UNKNOWN, IdMap
from ordrec_cli.data.table import Table
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.io import movie_titles
from ordrec_cli.io.attributes import described, is_label, is_present, read_column
from ordrec_cli.io.cells import Coded
from ordrec_cli.io.database import Database, open_database
from ordrec_cli.io.frames import Frame, open_frame
from ordrec_cli.io.layout import first_numbered
from ordrec_cli.io.options import DEFAULTS, ReadOptions
from ordrec_cli.io.roles import simplified, usual_names
from ordrec_cli.io.sources import open_file
from ordrec_cli.io.tables import Opened, empty, load_table

Side = Literal["user", "item"]
SIDES: tuple[Side, Side] = ("user", "item")
MAX_COLUMNS = 2_000


@dataclass(frozen=True)
class _Expected:
    """How a side table's header and id column are told."""

    side: Side
    id_name: str | None  # of the column in the ratings
    known: Collection[str]  # ids
    attributes: Collection[str] = ()  # the simplified names of an earlier table's columns
    least_width = 2

    def is_header(self, cells: Sequence[str]) -> bool:
        names = {"id", "title", "name", simplified(self.id_name or "id"), *usual_names(self.side)}
        named = any(simplified(cell) in {*names, *self.attributes} for cell in cells)
        return named and self.accepts_header(cells, above_numbers=False)

    def accepts_header(self, cells: Sequence[str], above_numbers: bool) -> bool:
        """Attributes are often all words, so a first row is a header unless it holds an id."""
        if self.id_name in cells:
            return True
        return cells[0] not in self.known and not re.search(r"\d", cells[0])

    def id_position(self, names: Sequence[str] | None) -> int:
        plain = [simplified(name) for name in names or ()]
        if self.id_name and simplified(self.id_name) in plain:
            return plain.index(simplified(self.id_name))
        if start := first_numbered(names or ()):
            return start
        # The ratings' own name is not always known, and a title or a row number is seldom the id.
        if plain and (not self.id_name or not plain[0] or is_label(plain[0])):
            usual = [name for name in usual_names(self.side) if name.endswith(("id", self.side))]
            others = [name for name in plain if name and name not in self.attributes]
            names = ["id", *usual, *(others if plain[0] in self.attributes else ())]
            return next((plain.index(name) for name in names if name in plain), 0)
        return 0


def with_side_table(
    rows: Table,
    source: Any,
    side: Side,
    options: ReadOptions = DEFAULTS,
    id_name: str | None = None,
) -> Table:
    """The ratings with a side table, beside any attributes that stood in the ratings themselves."""
    rated, own = (
        (rows.user_ids, rows.user_table) if side == "user" else (rows.item_ids, rows.item_table)
    )
    table, lines = read_side_table(source, side, options, id_name=id_name, known=rated)
    rows = replace(rows, summary=(*rows.summary, *lines, describe_match(table, rated, side)))
    table = _joined(own, table, side)
    return replace(rows, user_table=table) if side == "user" else replace(rows, item_table=table)


def read_side_table(
    source: Any,
    side: Side,
    options: ReadOptions = DEFAULTS,
    *,
    id_name: str | None = None,
    known: IdMap | None = None,
    attributes: Collection[str] = (),
) -> tuple[SideTable, list[str]]:
    """Read a file or a data frame of users or items. Returns it, and lines that say what was read.

    `id_name` names the ids' column in the ratings, `known` holds their ids, and `attributes` the
    columns of an earlier table. They only help to find the header and the id column. Of the
    options, `encoding` and `skip_bad_rows` count.
    """
    expected = _Expected(
        side, id_name, set(known.ids) if known else (), {*map(simplified, attributes)}
    )
    with open_database() as database:
        opened = _open(database, source, expected, options.encoding)
        width, key = len(opened.columns), expected.id_position(opened.names)
        if not 1 <= width <= MAX_COLUMNS:
            raise OrdrecError(
                f"{opened.name} has {width:,} columns, and a table of {side}s has from 1 to "
                f"{MAX_COLUMNS:,}. Give one row for each {side}, with its id and attributes."
            )
        names = _attribute_names(opened, side, key)
        table = load_table(database, opened, [key, *names])
        rows, skipped = table.usable_rows([empty(table.cells[key], side)], options.skip_bad_rows)
        table.require_rows(int(rows.sum()), f"{side}s")
        cells = table.cells[key].coded.take(rows).strings()
        ids = Coded.of(np.arange(len(cells)), cells)  # numbered in the table's own order
        columns = {
            name: read_column([(table.cells[n], rows)], label=is_label(name))
            for n, name in names.items()
        }
        found = one_row_per_id(
            ids,
            columns,
            side,
            lambda row: f"{table.name}, {table.place(int(np.flatnonzero(rows)[row]))}",
            f"Keep one row for each {side}.",
        )
    summary = [table.summary({side: key}), *skipped]
    if repeats := len(ids.codes) - len(ids.texts):
        summary.append(f"Merged {repeats:,} row(s) that repeat an id and agree with its first.")
    if columns:
        summary.append(f"{side.title()} attributes: {described(found.columns)}.")
    return found, summary


def _open(database: Database, source: Any, expected: _Expected, encoding: str) -> Opened:
    if isinstance(source, Frame):
        return source
    if not isinstance(source, str | PathLike):
        return open_frame(source, f"{expected.side}s", with_index=True)
    if movie_titles.is_titles_file(path := Path(source)):
        return movie_titles.read_titles(path.read_bytes(), str(path))
    return open_file(database, path, f"{expected.side}s", expected, ReadOptions(encoding=encoding))


def _attribute_names(opened: Opened, side: Side, key: int) -> dict[int, str]:
    """By position. Under a header, a column without a name is a row number or padding."""
    if opened.names is None:
        usual = {1: "title", 2: "genres"} if side == "item" else {}
        return {n: usual.get(n, f"column {n + 1}") for n in range(1, len(opened.columns))}
    names = {n: name for n, name in enumerate(opened.names) if name and n != key}
    for name in names.values():
        if (count := opened.names.count(name)) > 1:
            raise OrdrecError(f"{opened.name} has {count} columns named {name!r}. Rename one.")
    return names


def one_row_per_id(
    ids: Coded, columns: Mapping[str, Column], side: Side, place: Callable[[int], str], remedy: str
) -> SideTable:
    """Each id's one value in each column. An empty cell gives way to a filled one."""
    merged = {}
    for name, column in columns.items():
        rows = np.flatnonzero(is_present(column))
        first_rows = np.full(len(ids.texts), len(ids.codes))
        np.minimum.at(first_rows, ids.codes[rows], rows)
        merged[name] = column.take_or_empty(np.where(first_rows < len(ids.codes), first_rows, -1))
        for row in rows[column.values[rows] != merged[name].values[ids.codes[rows]]][:1]:
            earlier = first_rows[ids.codes[row]]
            here, there = column.take(np.array([row, earlier])).cells().tolist()
            raise OrdrecError(
                f"{place(row)}: {side} {ids.texts[ids.codes[row]]!r} has {here!r} in the column "
                f"{name!r}, but {there!r} in {place(earlier)}. {remedy}"
            )
    return SideTable(IdMap(ids.texts), merged)


def _joined(first: SideTable | None, second: SideTable, side: Side) -> SideTable:
    """The ids and the columns of both."""
    if first is None:
        return second
    for name in first.columns.keys() & second.columns.keys():
        raise OrdrecError(
            f"Both {option(f'{side}s')} and {option(f'{side}_columns')} give a column {name!r}. "
            "Leave it out of one."
        )
    ids = list(dict.fromkeys([*second.ids.ids, *first.ids.ids]))
    columns: dict[str, Column] = {}
    for table in (first, second):
        rows = table.ids.numbers(ids)
        columns |= {name: column.take_or_empty(rows) for name, column in table.columns.items()}
    return SideTable(IdMap(ids), columns)


def describe_match(table: SideTable, rated: IdMap, side: Side, all_may_be_new: bool = False) -> str:
    """A line on how many of the rated ids the table has. Refuses a table that has none."""
    rows: Array = table.ids.numbers(rated.ids)
    matched = np.count_nonzero(rows != UNKNOWN)
    lacking = [rated.ids[n] for n in np.flatnonzero(rows == UNKNOWN)]
    unrated = [table.ids.ids[n] for n in np.setdiff1d(np.arange(len(table.ids)), rows)]
    spellings = {_bare(one): one for one in unrated}
    twins = (
        f" Ids are text, so {one!r} is not {spellings[_bare(one)]!r}."
        for one in lacking
        if _bare(one) in spellings
    )
    hint = next(twins, "")
    if not matched and (hint or not all_may_be_new):
        raise OrdrecError(
            f"No id in {option(f'{side}s')} is among the ratings' {side}s: it has ids such as "
            f"{unrated[0]!r}, and they have {lacking[0]!r}.{hint} Put the id column first or name "
            "it as in the ratings, and spell the ids alike."
        )
    example = f", such as {unrated[-1][:40]!r}" if unrated else ""
    return (
        f"The {side}s' table has {matched:,} of the {len(rated):,} rated {side}s, "
        f"and {len(unrated):,} without ratings{example}.{hint}"
    )


def _bare(text: str) -> str:
    """An id without what spreadsheets and exports change."""
    return text.removesuffix(".0").lstrip("0").casefold()
