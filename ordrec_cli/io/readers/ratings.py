"""Ratings or events from several tables, joined and numbered."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import Column, RatingColumns, SideTable
from ordrec_cli.data.dataset import ReadRules
from ordrec_cli.data.events import MOMENT
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.interactions import Interactions
from ordrec_cli.data.scale import NO_LEVELS, Scale
from ordrec_cli.data.seen import NOTHING_SEEN, Seen
from ordrec_cli.data.splits import TRAIN
from ordrec_cli.errors import logger, option
from ordrec_cli.io.columns.attributes import described, label_names, read_column
from ordrec_cli.io.columns.cells import Coded
from ordrec_cli.io.columns.ids import float_spellings, warn_of_single_ratings, warn_of_spoiled_ids
from ordrec_cli.io.columns.levels import LevelRule
from ordrec_cli.io.options import ReadOptions
from ordrec_cli.io.readers.rating_columns import columns_found, load_tables, require, roles_for
from ordrec_cli.io.readers.rating_rows import Checked, check_rows
from ordrec_cli.io.readers.schema import NO_SCHEMA, Schema
from ordrec_cli.io.readers.side_tables import SIDES, Side, one_row_per_id
from ordrec_cli.io.sources.files import is_stream

log = logger(__name__)


def read_ratings(
    sources: Sequence[tuple[Any, str, int]],
    options: ReadOptions,
    needs_times: bool,
    schema: Schema | None = None,
) -> Interactions:
    """Read files or frames as one table. Each has a name, and the position in SPLITS of its rows.

    Ratings for a trained model come with its `schema`.
    """
    model, first = schema or NO_SCHEMA, sources[0][0]
    is_file = isinstance(first, Path) or is_stream(first)
    roles = roles_for(options, model, is_file)
    loaded, rule, is_log = load_tables(sources, roles, options, model)
    for one in loaded if needs_times and not is_log else ():
        require(one, roles, "time")
    columns = columns_found(loaded[0], roles, is_file, options)
    # A log's held-out rows need no times, since they come after the others.
    ordered = [one for one in loaded if one.part == TRAIN or not is_log]
    untimed = [one.table.name for one in ordered if "time" not in one.roles]
    loses_times = untimed and any("time" in one.roles for one in loaded)
    loaded = [one.without("time") if untimed else one for one in loaded]
    tables, spelling = list[Checked](), {side: model.known(side) for side in SIDES}
    for one in loaded:
        if one.part != TRAIN and not schema:  # a held-out table follows the training table
            spelling = {side: IdMap(_ids(tables, side).texts) for side in SIDES}
        strict, skip = needs_times or is_log, options.skip_bad_rows
        tables.append(check_rows(one, rule, strict, skip, bool(schema), spelling))
    summary = [line for one in tables for line in (one.summary, *one.dropped)]
    if loses_times:
        summary.append(f"No times are kept, since {untimed[0]} has none.")

    scale, levels = _levels(tables, rule, model.unstated_level)
    ids = {side: _ids(tables, side) for side in SIDES}
    side_tables = {side: _side_table(tables, ids[side], side) for side in SIDES}
    context = _extra_columns(tables, "context", model)
    unrated = [
        Coded.concatenate([one.ids[side].take(one.unrated) for one in tables]) for side in SIDES
    ]

    rule.check_found(scale, levels, tables[0].table.has_header)
    # Held-out ratings and new users come with a known scale, and may well have one rating each.
    if (rule.declared is None or not tables[0].table.has_header) and len(scale) > 1:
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
    parts = np.array([one.part for one in tables], np.uint8)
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
        rules=ReadRules(events=is_log, columns=columns),
        amounts=_amounts(tables),
    )
    catalogue = len(model.ids["item"][0]) if model.ids and not options.wide else 0
    return replace(table, seen=_seen(table, unrated[0], unrated[1], catalogue))


def _levels(
    tables: Sequence[Checked], rule: LevelRule, unstated: int | None
) -> tuple[Scale, Array]:
    """The rows of a table without levels have the `unstated` one, or else the highest."""
    graded = [(one.values, one.codes) for one in tables if "rating" in one.roles]
    if len(graded) == len(tables):
        return rule.levels(graded)
    scale, found = rule.levels(graded) if graded else (rule.declared or NO_LEVELS, np.zeros(0))
    has = np.repeat(["rating" in one.roles for one in tables], [len(one.codes) for one in tables])
    levels = np.full(len(has), len(scale) - 1 if unstated is None else unstated, np.uint8)
    levels[has] = found
    return scale, levels


def _amounts(tables: Sequence[Checked]) -> Array | None:
    if all(one.amounts is None for one in tables):
        return None
    parts = [np.ones(len(one.codes)) if one.amounts is None else one.amounts for one in tables]
    return np.concatenate(parts, dtype=np.float32)


def _ids(tables: Sequence[Checked], side: Side) -> Coded:
    return Coded.concatenate([one.ids[side].take(one.rows) for one in tables])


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


def _joined_times(tables: Sequence[Checked]) -> Array | None:
    """Every table's times, if they are kept."""
    timed = [(one.table.name, one.times) for one in tables if one.times is not None]
    if not timed:
        return None
    for name, times in timed:
        times.warn(name)
    compared = timed if timed[1:] else ()
    kinds = {times.dated: name for name, times in compared if not np.isnan(times.seconds).all()}
    if len(kinds) > 1:
        log.warning(
            f"The times in {kinds[True]} are dates and those in {kinds[False]} are plain numbers, "
            "so they cannot be compared. Write them alike."
        )
    seconds = list[Array]()
    for one in tables:
        if one.times is None:  # a log's held-out table is then one basket for each user
            latest = max(float(earlier.max()) for earlier in seconds)
            seconds.append(np.full(len(one.codes), latest + MOMENT))
        else:
            seconds.append(one.times.seconds)
    return np.concatenate(seconds) if seconds[1:] else seconds[0]


def _extra_columns(
    tables: Sequence[Checked], key: str, schema: Schema = NO_SCHEMA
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


def _locate(tables: Sequence[Checked], row: int) -> str:
    """The table and line of one of all the good rows."""
    for one in tables:
        if row < len(one.codes):
            break
        row -= len(one.codes)
    return one.table.locate(row if isinstance(one.rows, slice) else np.flatnonzero(one.rows)[row])


def _side_table(tables: Sequence[Checked], ids: Coded, side: Side) -> SideTable | None:
    """The attributes that stand in the ratings themselves."""
    columns = _extra_columns(tables, f"{side}_columns")
    remedy = (
        f"A column of {option(f'{side}_columns')} has one value for each {side}. "
        f"If it belongs to single ratings, name it in {option('context')}."
    )
    return one_row_per_id(ids, columns, side, partial(_locate, tables), remedy) if columns else None
