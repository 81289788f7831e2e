"""Ratings and events from tables: checked row by row, then numbered."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import Column, RatingColumns, SideTable
from ordrec_cli.data.dataset import ReadRules
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.interactions import Interactions
from ordrec_cli.data.scale import NO_LEVELS, Scale
from ordrec_cli.data.seen import NOTHING_SEEN, Seen
from ordrec_cli.data.splits import TRAIN
from ordrec_cli.errors import OrdrecError, logger, option
from ordrec_cli.io.columns.actions import may_hold_ratings, scale_of_actions, used_texts
from ordrec_cli.io.columns.attributes import described, label_names, read_column
from ordrec_cli.io.columns.cells import Cells, Coded
from ordrec_cli.io.columns.ids import float_spellings, warn_of_single_ratings, warn_of_spoiled_ids
from ordrec_cli.io.columns.levels import LevelRule, excused
from ordrec_cli.io.columns.roles import KnownColumns, Roles, position_of, simplified
from ordrec_cli.io.columns.tables import Problem, Table, empty, load_table, open_table, unreadable
from ordrec_cli.io.columns.times import Times, read_times, time_span
from ordrec_cli.io.options import ReadOptions, listed
from ordrec_cli.io.readers.schema import NO_SCHEMA, Schema
from ordrec_cli.io.readers.side_tables import SIDES, Side, one_row_per_id
from ordrec_cli.io.sources.source import Source

log = logger(__name__)

NEW_USER = "new"  # the id of a person whose own table names nobody
_EXTRAS = ("context", "user_columns", "item_columns")  # the options that name further columns


@dataclass(frozen=True, eq=False)
class _Loaded:
    """One table, and where its columns are."""

    table: Table
    roles: dict[str, int]
    extras: dict[str, list[int]]  # for each of _EXTRAS
    by_action: bool  # whether its levels are kinds of action

    def without(self, role: str) -> Self:
        return replace(self, roles={name: n for name, n in self.roles.items() if name != role})

    def cells(self, role: str) -> Cells:
        return self.table.cells[self.roles[role]]


@dataclass(frozen=True, eq=False)
class _Checked(_Loaded):
    """With its good rows, and their values and times."""

    rows: Array | slice
    ids: dict[Side, Coded]  # of all its rows
    values: Array  # of the ratings' distinct texts
    codes: Array  # which of those each good row has
    amounts: Array | None
    times: Times | None
    time_problem: str
    summary: str
    dropped: list[str]
    unrated: Array  # the numbers of the rows that name a pair, and say "not rated"


def read_ratings(
    sources: Sequence[tuple[Any, str, int]],
    options: ReadOptions,
    needs_times: bool,
    schema: Schema | None = None,
) -> Interactions:
    """Read files or frames as one table. Each has a name, and the position in SPLITS of its rows.

    Ratings for a trained model come with its `schema`.
    """
    model, is_file = schema or NO_SCHEMA, isinstance(sources[0][0], Path)
    # Rows in memory are always in the usual order, unless their own `columns` says otherwise.
    known = tuple(one for one in model.columns if is_file or isinstance(one[1], str))
    roles = _roles(options, known, model)
    loaded = [_load(source, name, roles, options, model) for source, name, _ in sources]
    graded = "rating" in loaded[0].roles or (options.levels is not None and model.held_out)
    is_log = options.events or not graded or loaded[0].by_action
    for one, (*_, part) in zip(loaded, sources, strict=True):
        optional = is_log and (part != TRAIN or model.held_out)
        _require(one, roles, rating=graded and not optional, time=needs_times and not is_log)
    if is_log and options.context:
        raise OrdrecError(f"A log takes no {option('context')}. Leave it out.")
    rule = _level_rule(loaded, options, is_log) if graded else LevelRule(NO_LEVELS)
    if not graded:
        loaded = [one.without("rating") for one in loaded]
    if not is_log:
        loaded = [one.without("count") for one in loaded]
    roles = replace(roles, required=("user", "item", *["time"] * (needs_times or is_log)))
    untimed = [one.table.name for one in loaded if "time" not in one.roles]
    tables, spelling = list[_Checked](), {side: model.known(side) for side in SIDES}
    for one, (*_, part) in zip(loaded, sources, strict=True):
        if part != TRAIN and not schema:  # a held-out table follows the training table
            spelling = {side: IdMap(_ids(tables, side).texts) for side in SIDES}
        tables.append(
            _check(one, roles, rule, not untimed, options.skip_bad_rows, bool(schema), spelling)
        )
    summary = [line for one in tables for line in (one.summary, *one.dropped)]
    if 0 < len(untimed) < len(tables):
        summary.append(f"No times are kept, since {untimed[0]} has none.")

    scale, levels = _levels(tables, rule)
    ids = {side: _ids(tables, side) for side in SIDES}
    side_tables = {side: _side_table(tables, ids[side], side) for side in SIDES}
    context = _extra_columns(tables, "context", model)
    unrated = [
        Coded.concatenate([one.ids[side].take(one.unrated) for one in tables]) for side in SIDES
    ]

    rule.check_found(scale, levels, tables[0].table.has_header)
    # Held-out ratings and new users come with a known scale, and may well have one rating each.
    if (rule.declared is None or not tables[0].table.has_header) and graded:
        warn_of_single_ratings(ids["user"], "user")
    if rule.declared is None and not tables[0].table.has_header and len(ids["user"].texts) > 1:
        warn_of_single_ratings(ids["item"], "item")
    for side, side_table in side_tables.items():
        warn_of_spoiled_ids(ids[side].texts, side)
        summary += float_spellings(ids[side].texts, side)
        if side_table:
            summary.append(f"{side.title()} attributes: {described(side_table.columns)}.")
    if context:
        summary.append(f"Context: {described(context)}.")
    parts = np.array([part for *_, part in sources], np.uint8)
    table = Interactions(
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
        dropped=tuple(line for one in tables for line in one.dropped),
        rules=ReadRules(events=is_log, columns=_columns_found(tables[0], roles, is_file, options)),
        amounts=_amounts(tables),
    )
    catalogue = len(model.ids["item"][0]) if model.ids and not options.wide else 0
    return replace(table, seen=_seen(table, unrated[0], unrated[1], catalogue))


def _roles(options: ReadOptions, known: KnownColumns, model: Schema) -> Roles:
    """A rating is needed by a model of ratings, and by the options that are about ratings."""
    about = any(map(options.given, ("wide", "step", "missing")))
    if not options.events and (about or model.ids):
        return Roles(("user", "item", "rating"), ("time",), options.columns, known, model.one_user)
    optional = ("rating", "time", "action", "count")
    return Roles(("user", "item"), optional, options.columns, known, model.one_user)


def _require(loaded: _Loaded, roles: Roles, **needed: bool) -> None:
    """Refuse a table that lacks a role, in the words of `Roles.find`."""
    source, names = loaded.table.source, [role for role in needed if needed[role]]
    if not loaded.roles.keys() >= set(names):
        optional = tuple(role for role in roles.optional if role not in names)
        strict = replace(roles, required=(*dict.fromkeys([*roles.required, *names]),))
        replace(strict, optional=optional).find(source.name, source.names, source.width)
        raise OrdrecError(f"{source.name} needs a {names[0]}. Check {option('columns')}.")


def _levels(tables: Sequence[_Checked], rule: LevelRule) -> tuple[Scale, Array]:
    """The rows of a held-out table without levels are what users went on to like."""
    graded = [(one.values, one.codes) for one in tables if "rating" in one.roles]
    if len(graded) == len(tables):
        return rule.levels(graded)
    scale, found = rule.levels(graded) if graded else (rule.declared or NO_LEVELS, np.zeros(0))
    has = np.repeat(["rating" in one.roles for one in tables], [len(one.codes) for one in tables])
    levels = np.full(len(has), len(scale) - 1, np.uint8)
    levels[has] = found
    return scale, levels


def _amounts(tables: Sequence[_Checked]) -> Array | None:
    if all(one.amounts is None for one in tables):
        return None
    parts = [np.ones(len(one.codes)) if one.amounts is None else one.amounts for one in tables]
    return np.concatenate(parts, dtype=np.float32)


def _ids(tables: Sequence[_Checked], side: Side) -> Coded:
    return Coded.concatenate([one.ids[side].take(one.rows) for one in tables])


def _columns_found(
    loaded: _Loaded, roles: Roles, is_file: bool, options: ReadOptions
) -> KnownColumns:
    """Where further tables will have each role."""
    names, found = loaded.table.source.names, loaded.roles
    columns: dict[str, str | int] = {role: "none" for role in roles.chosen if role not in found}
    columns |= {} if "rating" in found else dict.fromkeys(("rating", "action"), "none")
    if not options.wide and (names or (is_file and roles.chosen)):
        columns |= {role: names[n] if names else n + 1 for role, n in found.items()}
    return tuple(columns.items())


def _level_rule(loaded: Sequence[_Loaded], options: ReadOptions, is_log: bool) -> LevelRule:
    if "rating" not in (first := loaded[0]).roles:
        return LevelRule.of(options)
    rule = LevelRule.of(options).following(first.cells("rating"))
    if is_log and not rule.declared:
        cells = [one.cells("rating") for one in loaded if "rating" in one.roles]
        words = {word for one in cells for word in used_texts(one)} - set(rule.missing)
        rule = replace(rule, declared=scale_of_actions([*words]))
    from_goodreads = simplified(first.table.source.column_name(first.roles["rating"])) == "myrating"
    if from_goodreads and rule.declared and "0" not in rule.declared.labels:
        return replace(rule, missing=(*rule.missing, "0"))  # a book that is only on a shelf
    return rule


def _seen(rated: Interactions, users: Coded, items: Coded, catalogue: int) -> Seen:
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


def _load(table: Any, name: str, roles: Roles, options: ReadOptions, schema: Schema) -> _Loaded:
    with open_table(table, name, roles, options) as (source, found):
        extras = _extra_positions(source, found, options, schema)
        for key, positions in extras.items():
            for role in [role for role, position in found.items() if position in positions]:
                if role in roles.required or role in roles.chosen:
                    raise OrdrecError(
                        f"{option(key)} names the column of {source.name} that holds the {role}. "
                        "Leave it out."
                    )
                del found[role]  # only guessed, as when `date` is an item's release date
        action = found.pop("action", None)
        by_action = "rating" not in found and action is not None
        if action is not None:
            found.setdefault("rating", action)
        wanted = [*found.values(), *(position for key in _EXTRAS for position in extras[key])]
        undecided = "rating" not in (*found, *roles.chosen) and not options.events
        others = [n for n in range(source.width) if undecided and n not in wanted]
        loaded = _Loaded(load_table(source, wanted + others), found, extras, by_action)
    for n in [n for n in others if options.levels or may_hold_ratings(loaded.table.cells[n])]:
        raise OrdrecError(
            f"Cannot tell which column of {source.name} holds the rating. It may be "
            f"{source.column_name(n)!r}. Name it as in {option('columns', 'rating=' + str(n + 1))} "
            f"or, for a log without levels, pass {option('events', True)}."
        )
    # Logs often give every row the rating 1.
    given = options.levels is not None or "rating" in roles.required or "rating" not in found
    return loaded if given or not _is_constant(loaded) else loaded.without("rating")


def _is_constant(loaded: _Loaded) -> bool:
    texts = used_texts(loaded.cells("rating"))
    return len(texts) == 1 and (loaded.by_action or texts[0] in ("1", "1.0"))


def _extra_positions(
    source: Source, found: dict[str, int], options: ReadOptions, schema: Schema
) -> dict[str, list[int]]:
    shape = source.name, source.names, source.width
    extras = {
        key: [position_of(column, *shape, key) for column in listed(getattr(options, key))]
        for key in _EXTRAS
    }
    taken = {*extras["context"], *(found[role] for role in found if role != "time")}
    extras["context"] += [n for n in schema.positions(source).values() if n not in taken]
    return extras


def _check(
    loaded: _Loaded,
    roles: Roles,
    rule: LevelRule,
    timed: bool,
    skip: bool,
    for_model: bool,
    known: dict[Side, IdMap],
) -> _Checked:
    table = loaded.table
    unrated, left_out = np.zeros(len(table.defects.rows), bool), list[str]()
    alone = Coded(np.zeros(len(unrated), np.int32), [NEW_USER])
    ids = {
        side: table.ids(loaded.roles[side], side, known[side]) if side in loaded.roles else alone
        for side in SIDES
    }
    no_id = [empty(loaded.cells(side), side) for side in SIDES if side in loaded.roles]
    needed = ["rating", *["time"] * ("time" in roles.required and timed)]
    problems = [
        *no_id,
        *(empty(loaded.cells(role), role) for role in needed if role in loaded.roles),
    ]
    values, codes, amounts = np.zeros(0), alone.codes, None
    if "rating" in loaded.roles:
        unrated, left_out = rule.unrated(table.name, cells := loaded.cells("rating"))
        values, bad_rating = rule.values(table, cells, problems, unrated)
        problems, codes = [*problems, bad_rating], cells.coded.codes
    if "count" in loaded.roles:
        amounts = loaded.cells("count").numbers()
        problems.append(unreadable(loaded.cells("count"), amounts, "count", "is not a number"))
    times = read_times(loaded.cells("time")) if timed else None
    bad_times = [] if times is None else [times.problem(loaded.cells("time"))]
    if "time" in roles.required:
        problems += bad_times
    good, skipped = table.usable_rows(excused(problems, unrated), skip)
    good &= ~unrated
    if amounts is not None and (returns := np.count_nonzero(good & (amounts <= 0))):
        skipped.append(f"Left out {returns:,} row(s) of {table.name} whose count is 0 or less.")
        good &= amounts > 0
    # To a model, it is news enough that a user has seen an item.
    table.require_rows(int(np.count_nonzero(good | unrated & for_model)), "ratings")
    rows = slice(None) if good.all() else good
    found = table.summary(loaded.roles) + ("" if table.has_header else _sample_ids(ids))
    if times is not None:
        times = replace(times, seconds=times.seconds[rows])
        found += f" {time_span(times.seconds, times.dated)}" if good.any() else ""
    return _Checked(
        table,
        loaded.roles,
        loaded.extras,
        loaded.by_action,
        rows,
        ids,
        values,
        codes[rows],
        None if amounts is None else amounts[rows].clip(max=1e30),
        times,
        table.first([Problem(one.rows & good, one.describe) for one in bad_times]),
        found,
        [*skipped, *left_out],
        np.flatnonzero(unrated & table.good_rows(no_id)) if left_out else np.zeros(0, int),
    )


def _joined_times(tables: Sequence[_Checked]) -> Array | None:
    """Every table's times, if they are kept."""
    timed = [(one.table.name, one.times) for one in tables if one.times is not None]
    if not timed:
        return None
    for name, times in timed:
        times.warn(name)
    kinds = {times.dated: name for name, times in timed if not np.isnan(times.seconds).all()}
    if len(kinds) > 1:
        log.warning(
            f"The times in {kinds[True]} are dates and those in {kinds[False]} are plain numbers, "
            "so they cannot be compared. Write them alike."
        )
    seconds = [times.seconds for _, times in timed]
    return np.concatenate(seconds) if seconds[1:] else seconds[0]


def _sample_ids(ids: dict[Side, Coded]) -> str:
    """Without a header, only the ids show whether the columns are the right way round."""
    samples = []
    for side in SIDES:
        first = dict.fromkeys(ids[side].take(slice(1000)).strings())
        samples.append(f"{side}s such as {', '.join(repr(one[:40]) for one in list(first)[:3])}")
    return f" It has no header; this gives {' and '.join(samples)}."


def _extra_columns(
    tables: Sequence[_Checked], key: str, schema: Schema = NO_SCHEMA
) -> dict[str, Column]:
    """The columns that one option names, under their names in the first table."""
    columns, names = {}, [*map(tables[0].table.source.column_name, tables[0].extras[key])]
    for n, name in enumerate(names):
        parts = [(one.table.cells[one.extras[key][n]], one.rows) for one in tables]
        kind, known = schema.kind_of(name)
        if key != "context" and name in label_names(names):
            kind = "label"
        columns[name] = read_column(name, parts, partial(_locate, tables), kind, known)
    return columns


def _locate(tables: Sequence[_Checked], row: int) -> str:
    """The table and line of one of all the good rows."""
    for one in tables:
        if row < len(one.codes):
            break
        row -= len(one.codes)
    return one.table.locate(row if isinstance(one.rows, slice) else np.flatnonzero(one.rows)[row])


def _side_table(tables: Sequence[_Checked], ids: Coded, side: Side) -> SideTable | None:
    """The attributes that stand in the ratings themselves."""
    columns = _extra_columns(tables, f"{side}_columns")
    remedy = (
        f"A column of {option(f'{side}_columns')} has one value for each {side}. "
        f"If it belongs to single ratings, name it in {option('context')}."
    )
    return one_row_per_id(ids, columns, side, partial(_locate, tables), remedy) if columns else None
