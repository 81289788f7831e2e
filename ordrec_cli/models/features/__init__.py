"""What a model learns from beside the ratings: attributes, times and context."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator

from ordrec_cli.data.columns import PARTS, Part
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.models.features.attributes import Attribute, attributes_of
from ordrec_cli.models.features.groupings import TIME_GROUPINGS, Grouping, distinct_groupings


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
            for entity, periods in TIME_GROUPINGS.items():
                groupings += distinct_groupings(entity, periods, ratings)
            now = float(np.fmax.reduce(times))
        for name, column in ratings.columns.context.items() if "context" in use else ():
            whole = replace(column, kind="category") if column.kind == "list" else column
            if attribute := Attribute.of(name, whole):
                for entity in (None, "user", "item"):
                    groupings += distinct_groupings(entity, [attribute], ratings)
        return cls(users or (), items or (), tuple(groupings), now)


NO_FEATURES = Features()
