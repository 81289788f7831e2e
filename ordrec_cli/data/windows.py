"""Successive tests in time, each trained on all that came before it."""

from dataclasses import replace
from functools import reduce

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.events import SPLITS
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.errors import OrdrecError, option

MAX_WINDOWS = 100


def window_of(data: Dataset, windows: int, number: int) -> Dataset:
    """Window `number`, counted from 1. The data's own split has no effect on it.

    The newest rows are cut by time into `windows` + 1 periods. A window tests one of them and
    validates on the one before. Later rows are dropped, with the items that only they have. Users
    keep their numbers, so that a user's windows can be pooled.
    """
    if (log := data.events) is not None:
        parts = _parts(log.times, windows, number)
        log = replace(log, parts=parts).where(parts < len(SPLITS))
        # Ties go by an item's number, so no later event may have a say in that.
        items, firsts = np.unique(log.items[np.argsort(log.parts, kind="stable")], True)
        items = items[np.argsort(firsts)]
        window = data.with_events(replace(log, items=_renumbered(log.items, items)))
    else:
        ratings = reduce(Ratings.joined, data.splits.values())
        parts = _parts(ratings.columns.times, windows, number)
        items = np.unique(ratings.items[parts < len(SPLITS)])
        train, validation, test = (
            replace(one, items=_renumbered(one.items, items))
            for one in (ratings.where(parts == part) for part in range(len(SPLITS)))
        )
        window = replace(data, train=train, validation=validation, test=test)
    sizes = ", ".join(f"{np.sum(parts == part):,} {name}" for part, name in enumerate(SPLITS))
    summary = (*data.origin.summary[:-1], f"Split (window {number} of {windows}): {sizes}.")
    origin = replace(data.origin, summary=summary)
    return replace(window, items=IdMap([*data.items.array[items]]), origin=origin)


def _parts(times: Array | None, windows: int, number: int) -> Array:
    """Each row's position in SPLITS, or one past them. Rows with equal times stay together."""
    asked = option("windows", windows)
    if times is None:
        raise OrdrecError(f"{asked} needs times, and this data has none. Give its time column.")
    if unknown := np.count_nonzero(np.isnan(times)):
        raise OrdrecError(f"{asked} needs times, and {unknown:,} rows have none that can be read.")
    share = min(0.1, 0.5 / (windows + 1))  # of a period, so that half is always left to train on
    starts = np.quantile(times, 1 - share * np.arange(windows + 1, 0, -1), method="higher")
    if (np.diff(starts, prepend=times.min()) <= 0).any():
        raise OrdrecError(
            f"So many rows have the same time that {asked} would leave a period empty. "
            "Ask for fewer windows, or give finer times."
        )
    return np.searchsorted(starts[number - 1 : number + 2], times, "right").astype(np.uint8)


def _renumbered(items: Array, kept: Array) -> Array:
    numbers = np.zeros(kept.max() + 1, np.int32)
    numbers[kept] = np.arange(len(kept))
    return np.asarray(numbers[items])
