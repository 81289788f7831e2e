"""Tables with one row for each user or item."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import Column, Kind, SideTable
from ordrec_cli.data.ids import UNKNOWN, IdMap
from ordrec_cli.data.interactions import Interactions
from ordrec_cli.errors import OrdrecError, logger, option
from ordrec_cli.io.columns.attributes import (
    described,
    label_names,
    note_new_categories,
    read_column,
)
from ordrec_cli.io.columns.cells import Coded
from ordrec_cli.io.columns.roles import KnownColumns, position_of_name, simplified, usual_names
from ordrec_cli.io.columns.tables import Problem, Table, load_all_rows, without_totals
from ordrec_cli.io.options import DEFAULTS, ReadOptions
from ordrec_cli.io.readers.schema import Schema
from ordrec_cli.io.sources import movie_titles
from ordrec_cli.io.sources.files import open_source
from ordrec_cli.io.sources.frames import open_frame
from ordrec_cli.io.sources.layout import first_numbered
from ordrec_cli.io.sources.source import Source

log = logger(__name__)

Side = Literal["user", "item"]
SIDES: tuple[Side, Side] = ("user", "item")
MAX_COLUMNS = 2_000
_is_row_counter = re.compile(r"|index|unnamed\d+|level0|indexlevel0|row|rownumber").fullmatch


@dataclass(frozen=True)
class _SideHeader:
    """How a side table's header and id column are told."""

    side: Side
    id_name: str  # of the column in the ratings, simplified, or the empty text
    known: IdMap
    attributes: Collection[str]  # the simplified names of an earlier table's columns
    least_width = 2

    def is_header(self, cells: Sequence[str]) -> bool:
        names = {"id", self.id_name or "id", *usual_names(self.side), *self.attributes}
        named = label_names(cells) or names.intersection(map(simplified, cells))
        return bool(named) and self.accepts_header(cells, above_numbers=False)

    def accepts_header(self, cells: Sequence[str], above_numbers: bool) -> bool:
        """Attributes are often all words, so a first row is a header unless it holds an id."""
        if self.id_name and self.id_name in map(simplified, cells):
            return True
        numbered = re.search(r"\d", cells[0]) and not _is_row_counter(simplified(cells[0]))
        return not numbered and self.known.find(cells[:1])[0] == UNKNOWN

    def id_position(self, table: Table) -> int:
        """The column with the ratings' own name, or else the one whose values match their ids."""
        names = table.source.names or []
        plain = [simplified(name) for name in names]
        if self.id_name and self.id_name in plain:
            return plain.index(self.id_name)
        if not names or first_numbered(names) is not None:
            return first_numbered(names) or 0
        usual = [name for name in usual_names(self.side) if name.endswith(("id", self.side))]
        named = [plain.index(name) for name in (*usual, "id") if name in plain]
        counters = [n for n, name in enumerate(plain) if _is_row_counter(name)]
        labels = [names.index(name) for name in label_names(names)]
        free = [n for n, name in enumerate(plain) if name not in self.attributes]
        # A row counter matches whole numbers by chance, but a saved index may well hold the ids.
        others = [n for n in free if n not in counters or not (named or _counts_rows(table, n))]
        likely = [n for n in named if n in free] or [n for n in others if n not in labels][:1]
        matches = {n: self._matches(table, n) for n in likely}
        if not named and likely and _counts_rows(table, likely[0]):
            # Ids may run from 1 too, so only a column that matches more of them takes its place.
            rival = max(others, key=lambda n: self._matches(table, n))
            if self._matches(table, rival) > max(matches[likely[0]], len(table.cells[rival]) / 2):
                return rival
        if not any(matches.values()):
            found = {n: self._matches(table, n) for n in (*others, *([] if named else counters))}
            matches |= {
                n: count
                for n, count in found.items()
                if 2 * count > len(table.cells[n]) and not (self.attributes and n in counters)
            }
        best = max(matches.values(), default=0)
        return next((n for n, count in matches.items() if count >= 0.8 * best), 0)

    def _matches(self, table: Table, position: int) -> int:
        return int(np.count_nonzero(self.known.find(table.cells[position].coded.texts) != UNKNOWN))


def _counts_rows(table: Table, position: int) -> bool:
    numbers = table.cells[position].numbers()
    return bool(np.isin(numbers[:1], (0, 1)).all() and (np.diff(numbers) == 1).all())


def with_side_table(
    rows: Interactions,
    source: Any,
    side: Side,
    options: ReadOptions = DEFAULTS,
) -> Interactions:
    """The ratings with a side table, beside any attributes that stood in the ratings themselves."""
    rated, own = (
        (rows.user_ids, rows.user_table) if side == "user" else (rows.item_ids, rows.item_table)
    )
    table, lines = read_side_table(source, side, options, columns=rows.rules.columns, known=rated)
    rows = replace(rows, summary=(*rows.summary, *lines, describe_match(table, rated, side)))
    table = _joined(own, table, side)
    return replace(rows, user_table=table) if side == "user" else replace(rows, item_table=table)


def read_side_table(
    source: Any,
    side: Side,
    options: ReadOptions = DEFAULTS,
    *,
    columns: KnownColumns = (),
    known: IdMap | None = None,
    earlier: SideTable | None = None,
) -> tuple[SideTable, list[str]]:
    """Read a file or a data frame of users or items. Returns it, and lines that say what was read.

    `columns` are those of the ratings, and `known` holds their ids. An `earlier` table settles the
    names and kinds of its columns. Of the options, `encoding` and `skip_bad_rows` count.
    """
    own, id_name = earlier.columns if earlier else {}, dict(columns).get(side)
    id_name = simplified(id_name) if isinstance(id_name, str) else ""
    header = _SideHeader(side, id_name, known or IdMap([]), {*map(simplified, own)})
    table = _load(source, header, options.encoding)
    key = header.id_position(table)
    keys = table.cells[key]
    table = without_totals(table, lambda row: header.known.find([keys.text(row)])[0] != UNKNOWN)
    names = _renamed(_attribute_names(table.source, side, key), own)
    coded = table.cells[key].coded
    blanks = [""] if "-" in header.known.ids else ["", "-"]  # as in a row of units
    gaps = np.array([text in blanks for text in coded.texts], bool)[coded.codes]
    no_id = Problem(gaps, lambda _: f"the {side} is empty")
    rows, skipped = table.usable_rows([no_id], options.skip_bad_rows)
    table.require_rows(int(rows.sum()), f"{side}s")
    cells = table.ids(key, side, known).take(rows).strings()
    ids = Coded.of(np.arange(len(cells)), cells)  # numbered in the table's own order

    def locate(row: int) -> str:
        return table.locate(np.flatnonzero(rows)[row])

    attributes, labels = {}, label_names(names.values())
    for n, name in names.items():
        kind: Kind | None = "label" if name in labels else None
        texts = own[name].texts if name in own else ()
        if name in own and own[name].present().any():
            kind = own[name].kind
        attributes[name] = read_column(name, [(table.cells[n], rows)], locate, kind, texts)
    found = one_row_per_id(ids, attributes, side, locate, f"Keep one row for each {side}.")
    summary = [table.summary({side: key}), *skipped]
    if repeats := len(ids.codes) - len(ids.texts):
        summary.append(f"Merged {repeats:,} row(s) that repeat an id and agree with its first.")
    if attributes:
        summary.append(f"{side.title()} attributes: {described(found.columns)}.")
    return found, summary


def add_table(
    stored: SideTable | None,
    source: Any,
    side: Side,
    schema: Schema,
    learned: Mapping[str, Collection[str]],
    encoding: str,
) -> SideTable:
    """A model's table with the ids and columns of another. A filled cell of that one wins.

    `learned` names the columns that the model learned from, each with any categories that it has.
    """
    options, known = ReadOptions(encoding=encoding), schema.known(side)
    new, lines = read_side_table(
        source, side, options, columns=schema.columns, known=known, earlier=stored
    )
    # Without a stored table, only the rated ids could say what the attributes mean.
    lines.append(describe_match(new, schema.ids[side][0], side, all_may_be_new=stored is not None))
    log.info("\n".join(lines))
    if stored is None:
        return new
    if lacking := [repr(name) for name in learned if name not in new.columns]:
        log.warning(
            f"The model learned from {' and '.join(lacking)}, which {option(f'{side}s')} lacks, so "
            f"that is empty for its new {side}s. Name the columns as in training."
        )
    for name in learned.keys() & new.columns.keys():
        note_new_categories(name, new.columns[name], set(learned[name]))
    ids = stored.ids.extended(new.ids.ids)
    merged = _columns_for(ids, stored)
    for name, column in _columns_for(ids, new).items():
        merged[name] = merged[name].overlaid(column, name) if name in merged else column
    return SideTable(ids, merged)


def _columns_for(ids: IdMap, table: SideTable) -> dict[str, Column]:
    rows = table.ids.numbers(ids.ids)
    return {name: column.take_or_empty(rows) for name, column in table.columns.items()}


def _load(table: Any, header: _SideHeader, encoding: str) -> Table:
    name = f"{header.side}s"
    if not isinstance(table, str | PathLike):
        table = open_frame(table, name, with_index=True)
    elif movie_titles.is_titles_file(path := Path(table)):
        table = movie_titles.read_titles(path.read_bytes(), str(path))
    with open_source(table, name, header, ReadOptions(encoding=encoding)) as source:
        if not source.width:
            raise OrdrecError(f"{source.name} is empty.")
        if source.width > MAX_COLUMNS:
            raise OrdrecError(
                f"{source.name} has {source.width:,} columns, and a table of {name} has at most "
                f"{MAX_COLUMNS:,}. Give one row for each {header.side}, with its id and attributes."
            )
        return load_all_rows(source, range(source.width))


def _renamed(names: Mapping[int, str], earlier: Mapping[str, Column]) -> dict[int, str]:
    """In an earlier table's spelling. `name` may stand for `title`."""
    found, own = dict(names), list(earlier)
    labels, own_labels = label_names(names.values()), [n for n in own if earlier[n].kind == "label"]
    for n, name in names.items():
        position = position_of_name(name, own)
        twins = [own[position]] if position is not None else own_labels * (name in labels)
        found[n] = next((twin for twin in twins if twin not in found.values()), name)
    return found


def _attribute_names(source: Source, side: Side, key: int) -> dict[int, str]:
    """By position. Under a header, row counters and padding are left out."""
    if source.names is None:
        usual = {1: "title", 2: "genres"} if side == "item" else {}
        return {n: usual.get(n, f"column {n + 1}") for n in range(1, source.width)}
    names = {
        n: name
        for n, name in enumerate(source.names)
        if n != key and name and not (n < key and _is_row_counter(simplified(name)))
    }
    for name in names.values():
        if (count := source.names.count(name)) > 1:
            raise OrdrecError(f"{source.name} has {count} columns named {name!r}. Rename one.")
    return names


def one_row_per_id(
    ids: Coded, columns: Mapping[str, Column], side: Side, locate: Callable[[int], str], remedy: str
) -> SideTable:
    """Each id's one value in each column. An empty cell gives way to a filled one."""
    merged = {}
    for name, column in columns.items():
        rows = np.flatnonzero(column.present())
        first_rows = np.full(len(ids.texts), len(ids.codes))
        np.minimum.at(first_rows, ids.codes[rows], rows)
        merged[name] = column.take_or_empty(np.where(first_rows < len(ids.codes), first_rows, -1))
        for row in rows[column.values[rows] != merged[name].values[ids.codes[rows]]][:1]:
            earlier = first_rows[ids.codes[row]]
            here, there = column.take(np.array([row, earlier])).cells().tolist()
            raise OrdrecError(
                f"{locate(row)}: {side} {ids.texts[ids.codes[row]]!r} has {here!r} in the column "
                f"{name!r}, but {there!r} in {locate(earlier)}. {remedy}"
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
    ids = second.ids.extended(first.ids.ids)
    return SideTable(ids, _columns_for(ids, first) | _columns_for(ids, second))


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
