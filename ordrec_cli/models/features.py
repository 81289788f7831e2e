"""What a model learns from beside the ratings: attributes, times and context."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import MISSING, PARTS, Part
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.ids import UNKNOWN
from ordrec_cli.data.query import Query
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.models.attributes import Attribute, attributes_of

Owner = Literal["user", "item"] | None
NO_GROUP = -1  # the key of a pair whose time, context or owner is not known

_DAY = 86_400
PERIODS = {
    "minute": 60,
    "ten minutes": 600,
    "day": _DAY,
    "month": 30 * _DAY,
    "quarter": 91 * _DAY,
    "year": 365 * _DAY,
}
_TIME_GROUPINGS: dict[Owner, tuple[str, ...]] = {  # finest first
    "user": ("minute", "ten minutes", "day", "month", "year"),
    None: ("day", "quarter"),
    "item": ("quarter",),
}
LEAST_SPLIT = 1.01  # a grouping with under this many times the groups of another repeats it
SAMPLED_RATINGS = 1 << 20  # about as many are enough to count groups on


def _as_parts(value: Any) -> Any:
    """From "time,attributes", "none" or a list, in one order so that equal settings are equal."""
    names = value.split(",") if isinstance(value, str) else () if value is None else value
    if not isinstance(names, Collection):
        return value
    names = [str(name).strip().lower() for name in names]
    if names != ["none"] and not set(names) <= set(PARTS):
        raise ValueError(f"it should be none, or some of {', '.join(PARTS)}")
    return tuple(part for part in PARTS if part in names)


Use = Annotated[tuple[Part, ...], BeforeValidator(_as_parts)]  # the type of the setting `use`


@dataclass(frozen=True)
class Grouping:
    """A way to group ratings: by a period of time or a context column, perhaps with an owner."""

    owner: Owner
    by: str | Attribute  # a key of PERIODS, or a context column

    @property
    def title(self) -> str:
        by = self.by if isinstance(self.by, str) else self.by.title
        return f"{self.owner} and {by}" if self.owner else by

    @property
    def source(self) -> str | None:
        """The context column that it needs, or None if it needs the time."""
        return None if isinstance(self.by, str) else self.by.name

    def keys(self, query: Query) -> Array:
        """Each pair's group, as the owner's number · 2³² + the period or category."""
        times, context = query.columns.times, query.columns.context
        if isinstance(self.by, Attribute) and self.by.name in context:
            groups = self.by.codes(context[self.by.name]).astype(np.int64)
        elif isinstance(self.by, str) and times is not None:
            periods = (np.floor(times / PERIODS[self.by]) + 2**31).clip(0, 2**32 - 1)
            groups = np.where(np.isnan(periods), MISSING, periods).astype(np.int64)
        else:
            return np.full(len(query), NO_GROUP)
        owners = {"user": query.users, "item": query.items, None: np.zeros(1)}[self.owner]
        keys = owners.astype(np.int64) << 32 | groups
        return np.where((groups == MISSING) | (owners == UNKNOWN), NO_GROUP, keys)


def _distinct(owner: Owner, splits: Sequence[str | Attribute], ratings: Ratings) -> list[Grouping]:
    """An owner's groupings, finest first, less those that nothing could be learned about.

    One that repeats a coarser one only costs time, as minutes do when times are whole days. One
    that repeats the owner is its bias, and one with a group for each rating is the noise.
    """
    pairs, step = Query.of(ratings), 1 + len(ratings) // SAMPLED_RATINGS
    if step > 1:  # an owner's ratings stay together
        owners = {"user": pairs.users, "item": pairs.items, None: None}[owner]
        rows = slice(None, None, step) if owners is None else np.flatnonzero(owners % step == 0)
        pairs = pairs.take(rows)
    kept: list[Grouping] = []
    coarser = 0
    for by in reversed(splits):
        keys = np.sort(Grouping(owner, by).keys(pairs))
        keys = keys[keys != NO_GROUP]
        groups, owned = (1 + int(np.count_nonzero(np.diff(one))) for one in (keys, keys >> 32))
        if LEAST_SPLIT * max(coarser, owned) < groups < len(keys) / LEAST_SPLIT:
            kept, coarser = [Grouping(owner, by), *kept], groups
    return kept


@dataclass(frozen=True)
class Features:
    """All that is needed to encode attributes, times and context as they were in training."""

    user_attributes: tuple[Attribute, ...] = ()
    item_attributes: tuple[Attribute, ...] = ()
    groupings: tuple[Grouping, ...] = ()
    now: float | None = None  # the latest time in training

    @property
    def titles(self) -> list[str]:
        """Of each attribute and grouping. A title that two would share names its side."""
        sides = ["user "] * len(self.user_attributes) + ["item "] * len(self.item_attributes)
        titles = [one.title for one in self.user_attributes + self.item_attributes]
        titles += [grouping.title for grouping in self.groupings]
        return [
            side * (titles.count(title) > 1) + title
            for side, title in zip_longest(sides, titles, fillvalue="")
        ]

    @classmethod
    def of(cls, data: Dataset, ratings: Ratings, use: Collection[Part]) -> Self:
        """The parts in `use` that the fitted ratings have. It never looks at a level."""
        users = items = now = None
        groupings: list[Grouping] = []
        if "attributes" in use:
            users = attributes_of(data.user_table, data.users, ratings.counts)
            items = attributes_of(data.item_table, data.items, ratings.item_counts(len(data.items)))
        times = ratings.columns.times
        if "time" in use and times is not None and np.fmin.reduce(times) < np.fmax.reduce(times):
            for owner, periods in _TIME_GROUPINGS.items():
                groupings += _distinct(owner, periods, ratings)
            now = float(np.fmax.reduce(times))
        for name, column in ratings.columns.context.items() if "context" in use else ():
            whole = replace(column, kind="category") if column.kind == "list" else column
            if attribute := Attribute.of(name, whole):
                for owner in (None, "user", "item"):
                    groupings += _distinct(owner, [attribute], ratings)
        return cls(users or (), items or (), tuple(groupings), now)


NO_FEATURES = Features()
