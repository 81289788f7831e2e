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
from ordrec_cli.data.interactions import Interactions
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.data.scale import Scale
from ordrec_cli.data.seen import NOTHING_SEEN
from ordrec_cli.errors import OrdrecError, logger
from ordrec_cli.io.columns.attributes import label_names
from ordrec_cli.io.columns.cells import Cells, trimmed
from ordrec_cli.io.columns.dates import read_iso
from ordrec_cli.io.columns.ids import refuse_inexact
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
_UNIX_SECONDS = re.compile(r"([1-9]|[1-3][0-9])[0-9]{8}(\.[0-9]+)?").fullmatch
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def checked_text(value: object, name: str) -> str:
    """As a table's reader would spell it."""
    text = cell_text(value)
    if len(text) > MAX_TEXT:
        raise OrdrecError(f"The {name} has more than {MAX_TEXT:,} characters.")
    if _UNSTORABLE.search(text):
        raise OrdrecError(f"The {name} holds a null character, or is not valid Unicode.")
    if "e+" in text:
        refuse_inexact([trimmed(text)], f"{name} ids")
    if not (text := trimmed(text)):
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

    def checked(
        self, given: Sequence[Mapping[str, Any]], users: IdMap, items: IdMap, user: str | None
    ) -> list[Event]:
        """Events as they arrive now or, with a `user`, that user's history.

        Their ids are spelled as in the model's `users` and `items`.
        """
        levels, count = self._levels([one.get("level") for one in given]), len(given)
        received: Sequence[float | None]
        if user is None:
            now = time.time()
            step = MOMENT * (self.usual_level is not None)  # in a log, one follows the other
            who = users.spelled([checked_text(one.get("user"), "user") for one in given])
            received = [now + step * n for n in range(count)]
        else:
            who, received = [user] * count, [None] * count
        what = items.spelled([checked_text(one.get("item"), "item") for one in given])
        times = self._given_times([one.get("time") for one in given])
        return [*map(Event._make, zip(who, what, levels, times, received, strict=True))]

    def _levels(self, given: Sequence[object]) -> Sequence[str | None]:
        labels = self.scale.labels
        if len(labels) == 1:
            return labels * len(given)
        if self.usual_level is None and None in given:
            raise OrdrecError(f"Each rating needs a level, which is one of {', '.join(labels)}.")
        texts = [cell_text(self.usual_level if one is None else one) for one in given]
        distinct = {text: checked_text(text, "level") for text in dict.fromkeys(texts)}
        levels, unrated = levels_of([*distinct.values()], self.scale, self.rules)
        found = zip(distinct, levels.tolist(), unrated.tolist(), strict=True)
        named = {text: None if no else labels[n] for text, n, no in found}
        return [named[text] for text in texts]

    def _given_times(self, given: Sequence[object]) -> list[float | None]:
        """Each is read on its own. Unix seconds and ISO 8601 mean the same in any company."""
        if all(one is None for one in given):
            return [None] * len(given)
        texts = [None if one is None else checked_text(one, "time") for one in given]
        known = {one: float(one) for one in texts if one and _UNIX_SECONDS(one)}
        if others := [one for one in dict.fromkeys(texts) if one and one not in known]:
            known.update(zip(others, read_iso(to_arrow(others, "time")).tolist(), strict=True))
        return [None if one is None else self._time(one, known[one]) for one in texts]

    def _time(self, text: str, seconds: float) -> float:
        """`seconds` is NaN if the text is yet to be read."""
        is_doubtful = False
        if math.isnan(seconds):
            times = read_times(Cells(to_arrow([text], "time")))
            seconds, is_doubtful = float(times.seconds[0]), bool(times.warnings)
        if is_doubtful or not abs(seconds) < MAX_TIME:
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

    def rows(self, events: Sequence[Event]) -> Interactions:
        """As `fold_in` takes them. Of a pair's ratings, the rule for duplicates keeps one."""
        named = {one.level for one in events}
        found = {name: self._position(name) if name else None for name in named}
        if strange := [name for name in found if name and found[name] is None]:
            log.warning(f"Passed over the events whose level the model lacks: {min(strange)!r}.")
        seen = NOTHING_SEEN
        if None in found.values():  # these are kept apart, so that they bring no new ids
            unrated = [one for one in events if found[one.level] is None]
            events = [one for one in events if found[one.level] is not None]
            users, who = _numbered([one.user for one in unrated])
            items, what = _numbered([one.item for one in unrated])
            seen = seen.plus(users, items, who, what)
        users, who = _numbered([one.user for one in events])
        items, what = _numbered([one.item for one in events])
        levels = np.array([found[one.level] for one in events], np.uint8)
        columns = RatingColumns(times := self._times(events))
        rows = Interactions(
            users, items, self.scale, who, what, levels, columns, seen=seen, rules=self.rules
        )
        if self.usual_level is not None or len(items) == len(rows):
            return rows
        keys, merits = pair_keys(who, what), levels * (self.rules.duplicates == "highest")
        order = np.lexsort([*([] if times is None else [times]), merits, keys])
        return rows.take(order[np.diff(keys[order], append=-1) != 0])

    def dataset(self, events: Sequence[Event]) -> Dataset:
        """With all of them in train, as `update` takes it."""
        rows = self.rows(events)
        who, what, levels, count = rows.users, rows.items, rows.levels, len(rows.user_ids)
        empty = Ratings.empty(count)
        data = Dataset(
            *(rows.user_ids, rows.item_ids, self.scale, empty, empty, empty),
            seen=rows.seen,
            rules=self.rules,
        )
        if self.usual_level is None:
            return replace(data, train=Ratings.group(who, what, levels, count, rows.columns))
        times = rows.columns.times
        return data.with_events(Events.group(who, count, what, levels, 0 * levels, times))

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
    codes = np.array([numbers.setdefault(one, len(numbers)) for one in ids], np.int32)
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
