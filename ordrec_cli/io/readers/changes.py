"""Events and item changes that arrive one by one: checking them, and making tables of them.

Checking is strict, since the sender can still put a mistake right. Making tables never fails, since
what was stored may meet a later model with another scale or other columns.
"""

import math
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from ordrec_cli.data.arrays import Array, pair_keys
from ordrec_cli.data.changes import Cell, Event, ItemChange
from ordrec_cli.data.columns import LIST_SEPARATOR, MISSING, Column, Kind, RatingColumns, SideTable
from ordrec_cli.data.dataset import Dataset, ReadRules
from ordrec_cli.data.duplicates import PLAIN_NUMBERS
from ordrec_cli.data.events import MOMENT, Events
from ordrec_cli.data.histories import Histories
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.data.scale import Scale
from ordrec_cli.data.seen import NOTHING_SEEN
from ordrec_cli.errors import OrdrecError, logger
from ordrec_cli.io.columns.attributes import label_names
from ordrec_cli.io.columns.cells import Cells
from ordrec_cli.io.columns.ids import as_text
from ordrec_cli.io.columns.levels import levels_of
from ordrec_cli.io.columns.roles import position_of_name
from ordrec_cli.io.columns.times import read_times
from ordrec_cli.io.readers.side_tables import MAX_COLUMNS
from ordrec_cli.io.sources.arrow import cell_text
from ordrec_cli.io.sources.frames import to_arrow

log = logger(__name__)

MAX_TEXT = 1000  # characters of an id, a level, a time or an attribute
MAX_NUMBER = 1e18  # in size, so that sums of squares stay finite
MAX_TIME = 4.2e9  # the year 2103
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def checked_text(value: object, name: str) -> str:
    """As a table's reader would spell it."""
    text = cell_text(value)
    if len(text) > MAX_TEXT:
        raise OrdrecError(f"The {name} has more than {MAX_TEXT:,} characters.")
    if _UNSTORABLE.search(text):
        raise OrdrecError(f"The {name} holds a null character, or is not valid Unicode.")
    if not (text := as_text([text], f"{name} ids")[0]):
        raise OrdrecError(f"The {name} is missing or empty.")
    return text


@dataclass(frozen=True)
class EventReader:
    """Reads events as a model's own data was read."""

    scale: Scale
    rules: ReadRules
    usual_level: str | None  # a log's commonest, or None for ratings
    latest: float | None  # of the model's times, if it has any

    @classmethod
    def of(cls, histories: Histories, scale: Scale, rules: ReadRules) -> Self:
        events, usual = histories.events, None
        times = [one.columns.times for one in histories.splits.values() if histories.whole]
        if events is not None:
            times, usual = [events.times], scale.labels[events.usual_level]
        ends = [np.max(t, initial=0, where=np.isfinite(t)) for t in times if t is not None]
        if rules.duplicates == "error":  # a user may change their mind
            rules = replace(rules, duplicates="latest")
        return cls(scale, rules, usual, float(max(ends)) if ends else None)

    def checked(self, given: Sequence[Mapping[str, Any]], user: str | None = None) -> list[Event]:
        """Events as they arrive now or, with a `user`, that user's history."""
        now = time.time()
        step = MOMENT * (self.usual_level is not None)  # in a log, one follows the other
        levels = self._levels([one.get("level") for one in given])
        return [
            Event(
                checked_text(one.get("user"), "user") if user is None else user,
                checked_text(one.get("item"), "item"),
                level,
                self._time(one.get("time")),
                now + step * n if user is None else None,
            )
            for n, (one, level) in enumerate(zip(given, levels, strict=True))
        ]

    def _levels(self, given: Sequence[object]) -> Sequence[str | None]:
        labels = self.scale.labels
        if len(labels) == 1:
            return labels * len(given)
        if self.usual_level is None and None in given:
            raise OrdrecError(f"Each rating needs a level, which is one of {', '.join(labels)}.")
        texts = [checked_text(self.usual_level if x is None else x, "level") for x in given]
        levels, unrated = levels_of(texts, self.scale, self.rules)
        return [None if no else labels[n] for n, no in zip(levels, unrated, strict=True)]

    def _time(self, given: object) -> float | None:
        if given is None:
            return None
        text = checked_text(given, "time")
        times = read_times(Cells(to_arrow([text], "time")))
        if not abs(seconds := float(times.seconds[0])) < MAX_TIME or times.warnings:
            raise OrdrecError(
                f"The time {text[:40]!r} is not clear. Write it as 2020-04-03T12:00:00Z, or in "
                "seconds since 1970."
            )
        if not self._comparable(seconds):
            own = "dates" if seconds < PLAIN_NUMBERS else "plain numbers"
            raise OrdrecError(
                f"The time {text[:40]!r} cannot be put in order with the model's, which are {own}. "
                "Write it alike, or leave it out."
            )
        return seconds

    def _comparable(self, seconds: float) -> bool:
        return not self.latest or (seconds < PLAIN_NUMBERS) == (self.latest < PLAIN_NUMBERS)

    def dataset(self, events: Sequence[Event]) -> Dataset:
        """With all of them in train, as `update` and `fold_in` take it."""
        named = {one.level for one in events} - {None}
        found = {name: self._position(name) for name in named if name}
        if strange := [name for name in found if found[name] is None]:
            log.warning(f"Passed over the events whose level the model lacks: {min(strange)!r}.")
        users, who = _numbered(one.user for one in events)
        items, what = _numbered(one.item for one in events)
        rated = np.array([found.get(one.level or "") is not None for one in events], bool)
        seen = NOTHING_SEEN.plus(users, items, who[~rated], what[~rated])
        if not rated.all():  # so that they bring no new ids
            events = [one for one, kept in zip(events, rated, strict=True) if kept]
            return replace(self.dataset(events), seen=seen)
        levels = np.array([found[one.level or ""] for one in events], np.uint8)
        times, empty = self._times(events), Ratings.empty(len(users))
        data = Dataset(users, items, self.scale, empty, empty, empty, rules=self.rules)
        if self.usual_level is not None:
            return data.with_events(Events.group(who, len(users), what, levels, 0 * levels, times))
        keys, merits = pair_keys(who, what), levels * (self.rules.duplicates == "highest")
        order = np.lexsort([*([] if times is None else [times]), merits, keys])
        last = order[np.diff(keys[order], append=-1) != 0]
        columns = RatingColumns(times).take(last)
        return replace(
            data, train=Ratings.group(who[last], what[last], levels[last], len(users), columns)
        )

    def _position(self, label: str) -> int | None:
        return 0 if len(self.scale) == 1 else self.scale.level_named(label)

    def _times(self, events: Sequence[Event]) -> Array | None:
        """An event without a time has that of its arrival, and follows all of the model's own."""
        if self.latest is None or all(one.time is one.received is None for one in events):
            return None
        times, now, latest = np.zeros(len(events)), time.time(), self.latest
        for n, one in enumerate(events):
            if one.time is not None and self._comparable(one.time):
                times[n] = one.time
                latest = max(latest, one.time) if latest < PLAIN_NUMBERS else latest
            elif self.latest < PLAIN_NUMBERS or (one.received or now) < self.latest:
                times[n] = latest = latest + MOMENT
            else:
                times[n] = one.received or now + MOMENT * n
        return times


def _numbered(ids: Iterable[str]) -> tuple[IdMap, Array]:
    numbers: dict[str, int] = {}
    codes = np.fromiter((numbers.setdefault(one, len(numbers)) for one in ids), np.int32)
    return IdMap([*numbers]), codes


def checked_attributes(given: Mapping[str, object], table: SideTable | None) -> dict[str, Cell]:
    """Under the table's own names, with a number wherever it holds numbers."""
    columns, cells = table.columns if table else {}, dict[str, Cell]()
    if len(columns.keys() | given.keys()) > MAX_COLUMNS:
        raise OrdrecError(f"Items have at most {MAX_COLUMNS:,} attributes.")
    for key, value in given.items():
        name = _column_name(checked_text(key, "attribute's name"), columns)
        if isinstance(value, Mapping):
            raise OrdrecError(f"The attribute {name!r} is a number, a text or a list of texts.")
        if isinstance(value, list | tuple):
            value = LIST_SEPARATOR.join(checked_text(one, f"entry of {name!r}") for one in value)
        if not cell_text(value).strip():
            cells[name] = None
            continue
        cells[name] = text = checked_text(value, f"attribute {name!r}")
        if name in columns and columns[name].present().any():
            is_number = columns[name].kind == "number"
        else:
            is_number = isinstance(value, Real) and not isinstance(value, bool)
        if is_number:
            cells[name] = number = _number(text)
            if not abs(number) <= MAX_NUMBER:
                raise OrdrecError(
                    f"The column {name!r} holds numbers within ±{MAX_NUMBER:g}, not {text[:40]!r}."
                )
    return cells


def _number(text: str) -> float:
    try:
        return float({"true": "1", "false": "0"}.get(text.lower(), text))
    except ValueError:
        return math.nan


def _column_name(name: str, columns: Mapping[str, Column]) -> str:
    position = None if name in columns else position_of_name(name, [*columns])
    return name if position is None else [*columns][position]


def changed_table(table: SideTable | None, changes: Iterable[ItemChange]) -> SideTable:
    """The items' table after these changes, which may add items and columns."""
    table, named = table or SideTable(IdMap([]), {}), dict[str, None]()
    by_column: dict[str, dict[str, Cell]] = {}
    for item, attributes in changes:
        named[item] = None
        for name, cell in attributes.items():
            by_column.setdefault(_column_name(name, table.columns), {})[item] = cell
    ids, columns = table.ids.extended(named), dict(table.columns)
    if len(ids) > len(table.ids):
        rows = np.append(np.arange(len(table.ids)), np.full(len(ids) - len(table.ids), MISSING))
        columns = {name: one.take_or_empty(rows) for name, one in columns.items()}
    for name, cells in by_column.items():
        filled = {item: cell for item, cell in cells.items() if cell is not None}
        rows = np.full(len(ids), MISSING)
        rows[ids.numbers(filled)] = np.arange(len(filled))
        is_title = name in label_names([*columns, name])
        new = _column([*filled.values()], is_title).take_or_empty(rows)
        if name in columns:
            rows = np.arange(len(ids))
            rows[ids.numbers(cells.keys() - filled.keys())] = MISSING
            new = columns[name].overlaid(new, name).take_or_empty(rows)
        columns[name] = new
    return SideTable(ids, columns)


def _column(cells: Sequence[str | float], is_title: bool) -> Column:
    if not is_title and not any(isinstance(one, str) for one in cells):
        return Column("number", np.array(cells, float))
    texts, codes = _numbered(map(cell_text, cells))
    kind: Kind = "list" if any(LIST_SEPARATOR in one for one in texts.ids) else "category"
    return Column("label" if is_title else kind, codes, tuple(texts.ids))
