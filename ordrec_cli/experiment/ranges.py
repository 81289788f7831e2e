"""The values that an Optuna search may give each setting. A dot in a key stands for nesting."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from ordrec_cli.experiment.ranker_rows import RankerRow
from ordrec_cli.models import model_class, resolve_settings
from ordrec_cli.models.base import Settings
from ordrec_cli.system.settings import Checked, merged, nested

MAX_CHOICES = 100
# By default, a rate and a penalty may be this many times smaller or larger than at the start.
RATIOS = {"rate": 4, "penalty": 8}
Values = dict[str, Any]


class Range(Checked):
    """Either `choices`, or the numbers from `low` to `high`."""

    low: float | None = None
    high: float | None = None
    log: bool | None = None  # by default, on a log scale if `low` is above zero
    choices: tuple[Any, ...] = Field(default=(), max_length=MAX_CHOICES)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.choices and (self.low, self.high, self.log) == (None, None, None):
            return self
        if self.choices or self.low is None or self.high is None:
            raise ValueError("it should be a list of choices, or have both a low and a high")
        if self.low > self.high or (self.log and self.low <= 0):
            raise ValueError("low should be at most high, and above zero on a log scale")
        return self


def _flattened(ranges: Any) -> Any:
    """Nested keys as dotted ones, and a list or a single value as choices."""
    if not isinstance(ranges, Mapping):
        return ranges
    flat: Values = {}
    for key, value in ranges.items():
        if not isinstance(value, Mapping | Range):
            flat[key] = {"choices": value if isinstance(value, list | tuple) else [value]}
        elif isinstance(value, Range) or not value or value.keys() & Range.model_fields.keys():
            flat[key] = value
        else:
            flat |= {f"{key}.{inner}": one for inner, one in _flattened(value).items()}
    return flat


Ranges = Annotated[dict[str, Range], BeforeValidator(_flattened)]


def flat_values(settings: Settings) -> Values:
    if isinstance(settings, RankerRow):
        return settings.values
    values = settings.model_dump()
    return values | {
        f"{key}.{inner}": value
        for key, group in values.items()
        if isinstance(group, dict)
        for inner, value in group.items()
    }


def with_values(settings: Settings, values: Values) -> Settings:
    if isinstance(settings, RankerRow):
        return settings.with_values(values)
    layers = (nested(key.split("."), value) for key, value in values.items())
    return resolve_settings(merged(settings.model_dump(), *layers), "ranges")


def searchable(settings: Settings) -> list[str]:
    """The keys that can have a range. Trials with another metric could not be compared."""
    if isinstance(settings, RankerRow):
        return list(settings.values)
    kind, fixed = model_class(settings.model), {"model", "metric"}
    fixed |= {"epochs"} if kind.chooses_epochs else {"max_epochs", "patience"}
    if not settings.factors:  # a baseline stays one
        fixed.add("factors")
    return [key for key in flat_values(settings) if key not in fixed]


def grid_names(settings: Settings) -> list[str]:
    """What the grid search takes in turn: types of parameter, or a ranker's settings."""
    return list(settings.ranges if isinstance(settings, RankerRow) else settings.rates)


def default_ranges(settings: Settings) -> dict[str, Range]:
    """Around each rate and penalty, and what the model declares. A given size is kept."""
    start, ranges = flat_values(settings), {}
    for name in settings.rates:
        for part, ratio in RATIOS.items():
            if value := start[f"{name}.{part}"]:
                ranges[f"{name}.{part}"] = Range(low=value / ratio, high=min(value * ratio, 1000))
    declared = settings.ranges if isinstance(settings, RankerRow) else settings.search_ranges
    for key, (low, high) in declared.items():
        if key != "factors" or key not in settings.model_fields_set:
            ranges[key] = Range(low=min(low, start[key]), high=max(high, start[key]))
    return ranges


class Space:
    """The ranges that apply to one model, with every choice and end checked as a setting."""

    def __init__(self, settings: Settings, given: Mapping[str, Range], add_defaults: bool) -> None:
        ranges = default_ranges(settings) if add_defaults or not given else {}
        ranges, keys = ranges | dict(given), searchable(settings)
        self.settings = settings
        self.ranges = {key: ranges[key] for key in keys if key in ranges}
        # The choices, or the two ends, in the setting's own type
        self.listed = {
            key: [
                flat_values(with_values(settings, {key: value}))[key]
                for value in one.choices or (one.low, one.high)
            ]
            for key, one in self.ranges.items()
        }

    def is_whole(self, key: str) -> bool:
        return isinstance(self.listed[key][0], int)

    @property
    def size(self) -> float:
        """How many combinations there are."""

        def count(key: str) -> float:
            values = self.listed[key]
            if self.ranges[key].choices:
                return len(values)
            return values[1] - values[0] + 1 if self.is_whole(key) else math.inf

        return math.prod(map(count, self.ranges))

    def nearest(self, key: str, value: Any) -> Any:
        """The value if its range allows it, and otherwise the nearer end or the first choice."""
        values = self.listed[key]
        if self.ranges[key].choices or value is None:
            return value if value in values else values[0]
        return min(max(value, values[0]), values[1])

    @property
    def largest(self) -> Settings:
        """With the most factors and every part of `use`, to judge the memory and what to read."""
        values = {}
        if "factors" in self.listed:
            values["factors"] = max(self.listed["factors"])
        if "use" in self.listed:
            values["use"] = [part for parts in self.listed["use"] for part in parts]
        return with_values(self.settings, values) if values else self.settings
