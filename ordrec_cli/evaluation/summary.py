"""The counts that describe a data set: the paper's Table 1 and Figure 1."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ordrec_cli.data.columns import LIST_SEPARATOR, MISSING, Column, SideTable
from ordrec_cli.data.dataset import Dataset, Origin
from ordrec_cli.data.ids import IdMap
from ordrec_cli.evaluation.metrics import ordered_pairs


@dataclass(frozen=True)
class Statistics:
    users: int
    items: int
    levels: list[float | str]
    ratings: dict[str, int]
    ordered_test_pairs: int
    level_counts: list[int]  # in the train split
    numeric: bool
    fingerprint: str
    origin: Origin
    is_log: bool = False  # `ratings` then counts events


def describe(data: Dataset) -> Statistics:
    log = data.events
    return Statistics(
        users=len(data.users),
        items=len(data.items),
        levels=list(data.scale.values or data.scale.labels),
        ratings={
            name: len(split if log is None else log.in_splits([name]))
            for name, split in data.splits.items()
        },
        ordered_test_pairs=ordered_pairs(data.test),
        level_counts=data.train.level_counts(len(data.scale)).tolist(),
        numeric=data.scale.numeric,
        fingerprint=data.fingerprint,
        origin=data.origin,
        is_log=log is not None,
    )


def describe_columns(data: Dataset) -> dict[str, Any]:
    """What the data holds beside its ratings. Whatever it lacks is None or empty."""
    parts = [split.columns for split in data.splits.values() if len(split)]
    return {
        "times": _describe_times(data),
        "context": {
            name: _describe_column([part.context[name] for part in parts])
            for name in (parts[0].context if parts else ())
        },
        "user_table": data.user_table and _describe_table(data.user_table, data.users),
        "item_table": data.item_table and _describe_table(data.item_table, data.items),
    }


def _describe_times(data: Dataset) -> dict[str, Any] | None:
    found = [split.columns.times for split in data.splits.values() if len(split)]
    times = [array for array in found if array is not None]
    if not times:
        return None
    unreadable = sum(int(np.count_nonzero(np.isnan(array))) for array in times)
    return {
        "first": _date(np.fmin.reduce([np.fmin.reduce(array) for array in times])),
        "last": _date(np.fmax.reduce([np.fmax.reduce(array) for array in times])),
        "unreadable": unreadable,
        "problem": data.time_problem if unreadable else None,
    }


def _date(seconds: float) -> str | None:
    """In UTC. NumPy, unlike datetime, writes years past 9999."""
    if not abs(float(seconds)) < 2**62:
        return None
    return f"{np.datetime64(int(seconds // 1), 's')}Z"


def _describe_table(table: SideTable, rated: IdMap) -> dict[str, Any]:
    matched = len(set(table.ids.ids).intersection(rated.ids))
    return {
        "rows": len(table.ids),
        "matched": matched,
        "without_ratings": len(table.ids) - matched,
        "without_row": len(rated) - matched,
        "columns": {name: _describe_column([column]) for name, column in table.columns.items()},
    }


def _describe_column(parts: Sequence[Column]) -> dict[str, Any]:
    kind, texts = parts[0].kind, parts[0].texts
    empty = (np.isnan(p.values) if kind == "number" else p.values == MISSING for p in parts)
    facts = {"kind": kind, "empty": sum(int(np.count_nonzero(mask)) for mask in empty)}
    if kind == "list":
        texts = tuple({entry for text in texts for entry in text.split(LIST_SEPARATOR)})
    return facts | ({"categories": len(texts)} if kind in ("category", "list") else {})
