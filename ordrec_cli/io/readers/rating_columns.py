"""Finding the columns of tables of ratings or events, and which of the two they hold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ordrec_cli._kernels.limits import MAX_LEVELS
from ordrec_cli.data.scale import NO_LEVELS
from ordrec_cli.data.splits import TRAIN
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.io.columns.actions import (
    are_actions,
    are_times,
    has_empty,
    may_hold_ratings,
    scale_of_actions,
    used_texts,
)
from ordrec_cli.io.columns.cells import Cells
from ordrec_cli.io.columns.levels import LevelRule
from ordrec_cli.io.columns.roles import KnownColumns, Roles, position_of, simplified
from ordrec_cli.io.columns.tables import Table, load_table, open_table
from ordrec_cli.io.options import ReadOptions, listed
from ordrec_cli.io.readers.schema import Schema
from ordrec_cli.io.sources.source import Source

_EXTRAS = ("context", "user_columns", "item_columns")  # the options that name further columns
_ONES = ("1", "1.0", "true")  # what logs often give every row as its rating


@dataclass(frozen=True, eq=False)
class Loaded:
    """One table, and where its columns are. A log's kinds of action have the role of the rating."""

    table: Table
    part: int  # the position in SPLITS of its rows
    roles: dict[str, int]
    extras: dict[str, list[int]]  # for each of _EXTRAS
    has_actions: bool  # whether a column is named for them

    def without(self, role: str) -> Self:
        return replace(self, roles={name: n for name, n in self.roles.items() if name != role})

    def cells(self, role: str) -> Cells:
        return self.table.cells[self.roles[role]]


def roles_for(options: ReadOptions, model: Schema, is_file: bool) -> Roles:
    """Only a wide table, and one for a model of ratings, cannot turn out to be a log."""
    # Rows in memory are always in the usual order, unless their own `columns` says otherwise.
    known = tuple(one for one in model.columns if is_file or isinstance(one[1], str))
    required, optional = ("user", "item"), ("rating", "time", "action", "count")
    if not options.events and (options.wide or model.ids):
        return Roles((*required, "rating"), ("time",), options.columns, known, model.one_user)
    return Roles(required, optional, options.columns, known, model.one_user)


def load_tables(
    sources: Sequence[tuple[Any, str, int]], roles: Roles, options: ReadOptions, model: Schema
) -> tuple[list[Loaded], LevelRule, bool]:
    """The tables with only the roles that count, the rule for levels, and whether it is a log."""
    tables = [_load(*source, roles, options, model) for source in sources]
    rule, is_log = _levels_and_kind(tables, roles, options, model)
    if is_log and options.context:
        raise OrdrecError(f"A log takes no {option('context')}. Leave it out.")
    if rule.declared == NO_LEVELS:
        return [one.without("rating") for one in tables], rule, is_log
    for one in tables:
        if not is_log:
            require(one, roles, "rating")
        elif "rating" not in one.roles and one.part == TRAIN and model.unstated_level is None:
            raise OrdrecError(
                f"This log has levels, so {one.table.name} needs a column of actions or ratings. "
                f"Add one, or name it as in {option('columns', 'action=3')}."
            )
    return tables if is_log else [one.without("count") for one in tables], rule, is_log


def require(loaded: Loaded, roles: Roles, role: str) -> None:
    if role not in loaded.roles:
        source, stricter = loaded.table.source, (*dict.fromkeys([*roles.required, role]),)
        raise replace(roles, required=stricter).lacking(
            [role], source.name, source.names, source.width
        )


def columns_found(
    loaded: Loaded, roles: Roles, is_file: bool, options: ReadOptions
) -> KnownColumns:
    """Where further tables will have each role."""
    names, found = loaded.table.source.names, loaded.roles
    columns: dict[str, str | int] = {role: "none" for role in roles.chosen if role not in found}
    if not options.wide and (names or (is_file and roles.chosen)):
        columns |= {} if names else {"rating": "none"}  # or it would take another's position
        columns |= {role: names[n] if names else n + 1 for role, n in found.items()}
    return tuple(columns.items())


def _levels_and_kind(
    tables: Sequence[Loaded], roles: Roles, options: ReadOptions, model: Schema
) -> tuple[LevelRule, bool]:
    rule, own = LevelRule.of(options), [one for one in tables if one.part == TRAIN]
    is_log = options.events or any(one.has_actions for one in own)
    first = next((one for one in own if "rating" in one.roles), None)
    if (model.ids and not rule.declared) or not (first or _expects_levels(roles, options)):
        return LevelRule(NO_LEVELS), True
    if first is None:
        return rule, is_log
    rule = rule.following(first.cells("rating"))
    if rule.declared:
        source = first.table.source
        from_goodreads = simplified(source.column_name(first.roles["rating"])) == "myrating"
        if from_goodreads and "0" not in rule.declared.labels:
            rule = replace(rule, missing=(*rule.missing, "0"))  # a book that is only on a shelf
        return rule, is_log
    if "rating" in roles.required:
        return rule, is_log
    cells = [one.cells("rating") for one in tables if "rating" in one.roles]
    unrated = {code.casefold() for code in rule.missing}
    words = [word for one in cells for word in used_texts(one) if word.casefold() not in unrated]
    distinct, is_log = {word.casefold() for word in words}, is_log or are_actions(words)
    all_ones = distinct <= set(_ONES) and not any(map(has_empty, cells))  # empty may mean "no"
    says_nothing = len(distinct) == 1 and (is_log or all_ones)
    if says_nothing and not _expects_levels(roles, options):
        return LevelRule(NO_LEVELS), True
    return replace(rule, declared=scale_of_actions(words)), is_log


def _expects_levels(roles: Roles, options: ReadOptions) -> bool:
    return "rating" in roles.required or any(map(options.given, ("levels", "step", "missing")))


def _load(
    given: Any, name: str, part: int, roles: Roles, options: ReadOptions, model: Schema
) -> Loaded:
    with open_table(given, name, roles, options) as (source, found):
        extras = _extra_positions(source, found, options, model)
        for key, positions in extras.items():
            for role in [role for role, position in found.items() if position in positions]:
                if role in (*roles.required, *roles.chosen, "rating"):
                    raise OrdrecError(
                        f"{option(key)} names the column of {source.name} that holds the {role}. "
                        "Leave it out."
                    )
                del found[role]  # only guessed, as when `date` is an item's release date
        if has_actions := "action" in found and ("rating" not in found or "action" in roles.chosen):
            found["rating"] = found["action"]
        found = {role: found[role] for role in roles.required + roles.optional if role in found}
        found.pop("action", None)
        wanted = [*found.values(), *(position for key in _EXTRAS for position in extras[key])]
        decided = "rating" in (*found, *roles.chosen) or options.events or part != TRAIN
        others = [n for n in range(source.width) if not decided and n not in wanted]
        table = load_table(source, wanted + others)
    for n in others:
        if may_hold_ratings(table.cells[n], "count" in found):
            raise OrdrecError(
                f"Cannot tell which column of {source.name} holds the rating. It may be "
                f"{source.column_name(n)!r}. Name it as in {option('columns', f'rating={n + 1}')}, "
                f"or as in {option('columns', f'action={n + 1}')} if it holds a log's actions. For "
                f"a log without levels, pass {option('events', True)}."
            )
    # Without a header, a log's time stands where a rating would.
    guessed = source.names is None and not {"rating", "action", "time"} & roles.chosen.keys()
    if guessed and "rating" in found and "time" not in found:
        third = table.cells[found["rating"]]
        may_be_log = options.events or not _expects_levels(roles, options)
        # Large numbers that lie as close together as levels do may be ratings.
        if may_be_log and are_times(third) and (options.events or not _are_close(third)):
            found["time"] = found.pop("rating")
    return Loaded(table, part, found, extras, has_actions)


def _are_close(cells: Cells) -> bool:
    return bool(0 < np.ptp(cells.numbers()) < MAX_LEVELS)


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
