"""Ratings from tables: checked row by row, then numbered."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import Column, RatingColumns, SideTable
from ordrec_cli.data.dataset import ReadRules
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.seen import NOTHING_SEEN, Seen
from ordrec_cli.data.table import Table
from ordrec_cli.errors import OrdrecError, logger, option
from ordrec_cli.io.attributes import described, is_label, read_column
from ordrec_cli.io.cells import Cells, Coded
from ordrec_cli.io.circumstances import Wanted
from ordrec_cli.io.database import Database, open_database
from ordrec_cli.io.doubts import warn_of_single_ratings, warn_of_spoiled_ids
from ordrec_cli.io.levels import LevelRule, excused
from ordrec_cli.io.options import OptionsForModel, ReadOptions, listed
from ordrec_cli.io.roles import Roles, position_of
from ordrec_cli.io.side_tables import SIDES, Side, one_row_per_id
from ordrec_cli.io.tables import Problem, RawTable, empty, load_table, open_table
from ordrec_cli.io.times import Times, read_times, time_span

log = logger(__name__)

_EXTRAS = ("context", "user_columns", "item_columns")  # the options that name further columns


@dataclass(frozen=True, eq=False)
class _Loaded:
    """One table, and where its columns are."""

    table: RawTable
    roles: dict[str, int]
    extras: dict[str, list[int]]  # for each of _EXTRAS

    def cells(self, role: str) -> Cells:
        return self.table.cells[self.roles[role]]


@dataclass(frozen=True, eq=False)
class _Checked(_Loaded):
    """With its good rows, and their values and times."""

    rows: Array | slice
    values: Array  # of the ratings' distinct texts
    codes: Array  # which of those each good row has
    times: Times | None
    time_problem: str
    summary: list[str]
    unrated: Array  # the numbers of the rows that name a pair, and say "not rated"


def read_ratings(
    sources: Sequence[tuple[Any, str, int]], options: ReadOptions, needs_times: bool
) -> tuple[Table, dict[Side, str]]:
    """Read files or frames as one table. Each has a name, and the position in SPLITS of its rows.

    Also returns the names of the user and item columns, where there is a header.
    """
    rule, basic = LevelRule.of(options), ("user", "item", "rating")
    for_model, is_file = isinstance(options, OptionsForModel), isinstance(sources[0][0], Path)
    known = options.known_columns if isinstance(options, OptionsForModel) else ()
    # Rows in memory are always in the usual order, unless their own `columns` says otherwise.
    known = tuple(one for one in known if is_file or isinstance(one[1], str))
    roles = Roles(basic, ("time",), options.columns, known)
    if needs_times:
        roles = Roles((*basic, "time"), (), options.columns, known)
    with open_database() as database:
        loaded = [_load(database, source, name, roles, options) for source, name, _ in sources]
        rule = rule.following(loaded[0].cells("rating"))
        untimed = [one.table.name for one in loaded if "time" not in one.roles]
        skip = options.skip_bad_rows
        tables = [_check(one, roles, rule, not untimed, skip, for_model) for one in loaded]
        summary = [line for one in tables for line in one.summary]
        if 0 < len(untimed) < len(tables):
            summary.append(f"No times are kept, since {untimed[0]} has none.")

        scale, levels = rule.levels([(one.values, one.codes) for one in tables])
        ids = {
            side: Coded.concatenate([one.cells(side).coded.take(one.rows) for one in tables])
            for side in SIDES
        }
        side_tables = {side: _side_table(tables, ids[side], side) for side in SIDES}
        context = _extra_columns(tables, "context")
        unrated = [
            Coded.concatenate([one.cells(side).coded.take(one.unrated) for one in tables])
            for side in SIDES
        ]

    rule.check_found(scale, levels, tables[0].table.names is not None)
    # Held-out ratings and new users come with a known scale, and may well have one rating each.
    if rule.declared is None or tables[0].table.names is None:
        warn_of_single_ratings(ids["user"], "user")
    if rule.declared is None and tables[0].table.names is None and len(ids["user"].texts) > 1:
        warn_of_single_ratings(ids["item"], "item")
    for side, side_table in side_tables.items():
        warn_of_spoiled_ids(ids[side].texts, side)
        summary += _float_spellings(ids[side].texts, side)
        if side_table:
            summary.append(f"{side.title()} attributes: {described(side_table.columns)}.")
    if context:
        summary.append(f"Context: {described(context)}.")
    parts = np.array([part for *_, part in sources], np.uint8)
    table = Table(
        IdMap(ids["user"].texts),
        IdMap(ids["item"].texts),
        scale,
        ids["user"].codes,
        ids["item"].codes,
        levels,
        RatingColumns(_joined_times(tables), context),
        parts=np.repeat(parts, [len(one.codes) for one in tables]) if parts.any() else None,
        time_problem=next((one.time_problem for one in tables if one.time_problem), ""),
        user_table=side_tables["user"],
        item_table=side_tables["item"],
        summary=tuple(summary),
    )
    catalogue = (
        options.catalogue if isinstance(options, OptionsForModel) and not options.wide else 0
    )
    table = replace(table, seen=_seen(table, unrated[0], unrated[1], catalogue))
    names, found = tables[0].table.names, tables[0].roles
    columns: dict[str, str | int] = {role: "none" for role in roles.chosen if role not in found}
    if not options.wide and (names or (is_file and roles.chosen)):
        columns |= {role: names[n] if names else n + 1 for role, n in found.items()}
    table = replace(table, rules=ReadRules(columns=tuple(columns.items())))
    return table, {side: names[tables[0].roles[side]] for side in SIDES} if names else {}


def _seen(rated: Table, users: Coded, items: Coded, catalogue: int) -> Seen:
    """The pairs that only say "not rated".

    A table with a row for every user and item, of a `catalogue` if it has fewer, cannot tell what
    its users have seen.
    """
    seen = NOTHING_SEEN.plus(IdMap(users.texts), IdMap(items.texts), users.codes, items.codes)
    seen = seen.without(rated.user_ids, rated.item_ids, rated.users, rated.items)
    if not seen:
        return NOTHING_SEEN
    width = max(catalogue, len(rated.item_ids.extended(items.texts)))
    grid = len(rated.user_ids.extended(users.texts)) * width
    return seen if len(rated) + len(seen) < grid else NOTHING_SEEN


def _load(
    database: Database, source: Any, name: str, roles: Roles, options: ReadOptions
) -> _Loaded:
    opened, found = open_table(database, source, name, roles, options)
    shape = opened.name, opened.names, len(opened.columns)
    extras = {
        key: [position_of(column, *shape, key) for column in listed(getattr(options, key))]
        for key in _EXTRAS
    }
    if isinstance(options, OptionsForModel):
        wanted_context = Wanted(context=options.wanted_context).positions(*shape[1:]).values()
        taken = {*extras["context"], *(found[role] for role in found if role != "time")}
        extras["context"] += [position for position in wanted_context if position not in taken]
    for key, positions in extras.items():
        for role in [role for role, position in found.items() if position in positions]:
            if role in roles.required or role in roles.chosen:
                raise OrdrecError(
                    f"{option(key)} names the column of {opened.name} that holds the {role}. "
                    "Leave it out."
                )
            del found[role]  # only guessed, as when `date` is an item's release date
    wanted = [*found.values(), *(position for key in _EXTRAS for position in extras[key])]
    return _Loaded(load_table(database, opened, wanted), found, extras)


def _check(
    loaded: _Loaded, roles: Roles, rule: LevelRule, timed: bool, skip: bool, for_model: bool
) -> _Checked:
    table = loaded.table
    unrated, left_out = rule.unrated(table, loaded.cells("rating"))
    problems = [empty(loaded.cells(role), role) for role in roles.required]
    values, bad_rating = rule.values(table, loaded.cells("rating"), problems, unrated)
    problems.append(bad_rating)
    times = read_times(loaded.cells("time")) if timed else None
    bad_times = [] if times is None else [_unreadable_times(loaded.cells("time"), times)]
    if "time" in roles.required:
        problems += bad_times
    good, skipped = table.usable_rows(excused(problems, unrated), skip)
    good &= ~unrated
    # To a model, it is news enough that a user has seen an item.
    table.require_rows(int(np.count_nonzero(good | unrated & for_model)), "ratings")
    rows = slice(None) if good.all() else good
    found = table.summary(loaded.roles) + _sample_ids(loaded)
    if times is not None:
        times = replace(times, seconds=times.seconds[rows])
        found += f" {time_span(times.seconds, times.dated)}" if good.any() else ""
    return _Checked(
        table,
        loaded.roles,
        loaded.extras,
        rows,
        values,
        loaded.cells("rating").coded.codes[rows],
        times,
        table.first([Problem(one.rows & good, one.describe) for one in bad_times]),
        [found, *skipped, *left_out],
        np.flatnonzero(unrated & table.good_rows(problems[:2])) if left_out else np.zeros(0, int),
    )


def _unreadable_times(cells: Cells, times: Times) -> Problem:
    return Problem(
        np.isnan(times.seconds), lambda row: f"the time '{cells.text(row)}' {times.reason(row)}"
    )


def _joined_times(tables: Sequence[_Checked]) -> Array | None:
    """Every table's times, if they are kept."""
    timed = [(one.table.name, one.times) for one in tables if one.times is not None]
    if not timed:
        return None
    for name, times in timed:
        for doubt in times.doubts:
            log.warning(f"The times in {name} {doubt}.")
    kinds = {times.dated: name for name, times in timed if not np.isnan(times.seconds).all()}
    if len(kinds) > 1:
        log.warning(
            f"The times in {kinds[True]} are dates and those in {kinds[False]} are plain numbers, "
            "so they cannot be compared. Write them alike."
        )
    seconds = [times.seconds for _, times in timed]
    return np.concatenate(seconds) if seconds[1:] else seconds[0]


def _sample_ids(loaded: _Loaded) -> str:
    """Without a header, only the ids show whether the columns are the right way round."""
    if loaded.table.names is not None:
        return ""
    samples = []
    for side in SIDES:
        first = dict.fromkeys(loaded.cells(side).coded.take(slice(1000)).strings())
        samples.append(f"{side}s such as {', '.join(repr(one[:40]) for one in list(first)[:3])}")
    return f" It has no header; this gives {' and '.join(samples)}."


def _extra_columns(tables: Sequence[_Checked], key: str) -> dict[str, Column]:
    """The columns that one option names, under their names in the first table."""
    columns = {}
    for n, position in enumerate(tables[0].extras[key]):
        name = tables[0].table.column_name(position)
        parts = [(one.table.cells[one.extras[key][n]], one.rows) for one in tables]
        columns[name] = read_column(parts, label=key != "context" and is_label(name))
    return columns


def _side_table(tables: Sequence[_Checked], ids: Coded, side: Side) -> SideTable | None:
    """The attributes that stand in the ratings themselves."""

    def place(row: int) -> str:
        for one in tables:
            if row < len(one.codes):
                break
            row -= len(one.codes)
        row = row if isinstance(one.rows, slice) else np.flatnonzero(one.rows)[row]
        return f"{one.table.name}, {one.table.place(int(row))}"

    columns = _extra_columns(tables, f"{side}_columns")
    remedy = (
        f"A column of {option(f'{side}_columns')} has one value for each {side}. "
        f"If it belongs to single ratings, name it in {option('context')}."
    )
    return one_row_per_id(ids, columns, side, place, remedy) if columns else None


def _float_spellings(ids: Sequence[str], side: Side) -> list[str]:
    """Point out ids such as 196.0, which exports make of 196 in a column with gaps."""
    example = min(filter(re.compile(r"\d+\.0+").fullmatch, ids), default=None)
    if example is None:
        return []
    return [f"Ids are text: {side} {example!r} is not the same as {example.partition('.')[0]!r}."]
