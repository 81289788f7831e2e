"""Slices of the held-out ratings: cold against warm, by level, or by any column.

A slice is a label with a mask over one split's ratings. The labels depend on the data set and not
on how it is split, so that every fold has the same. A mask may therefore be empty.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ordrec_cli.data.arrays import Array, count_values
from ordrec_cli.data.columns import LIST_SEPARATOR, MISSING, Column, SideTable
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.query import Query
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.data.scale import Scale
from ordrec_cli.errors import OrdrecError
from ordrec_cli.evaluation.metrics import rating_sums
from ordrec_cli.trained import TrainedModel

Slices = dict[str, Array]

SUPPORTS = ("user-support", "item-support")
BUILT_IN = (*SUPPORTS, "level")
# The support of a user or an item is its number of training ratings. Each bin has its least.
SUPPORT_BINS = {
    "0 (new)": 0,
    "1-4 (cold)": 1,
    "5-19 (warm)": 5,
    "20-99 (warm)": 20,
    "100+ (warm)": 100,
}
MAX_CATEGORIES = 30  # those with the most ratings; the rest share one slice
FEW_NUMBERS = 16  # up to this many distinct numbers, each is a slice: they may well be codes
NUMBER_BINS = 5  # with about equally many ratings, for more numbers than that
OTHER, EMPTY = "(other)", "(missing)"


def slices_of(data: Dataset, split: str, fitted: Sequence[str], by: str) -> Slices:
    """The slices of one split, for a model that was trained on the `fitted` splits.

    `by` is one of BUILT_IN, or the name of a column of context or attributes.
    """
    truth, trained_on = data.splits[split], [data.splits[name] for name in fitted]
    name = slice_name(data, by)
    if name == "user-support":
        return support_slices(rating_counts(data, trained_on, "user")[truth.users])
    if name == "item-support":
        return support_slices(rating_counts(data, trained_on, "item")[truth.items])
    if name == "level":
        return {label: truth.levels == level for level, label in enumerate(data.scale.labels)}
    side, key = _columns(data)[name]
    if side == "context":
        parts = [one.columns.context[key] for one in data.splits.values() if len(one)]
        column = truth.columns.context.get(key, parts[0].take(slice(0)))
        pooled = np.concatenate([part.values for part in parts])
        return _column_slices(column, *np.unique(pooled, return_counts=True))
    ids, table = (data.users, data.user_table) if side == "user" else (data.items, data.item_table)
    assert table is not None
    column = table.columns[key].take_or_empty(table.ids.numbers(ids.ids))
    counts = rating_counts(data, list(data.splits.values()), side)
    rated = column.take(truth.users if side == "user" else truth.items)
    return _column_slices(rated, column.values[counts > 0], counts[counts > 0])


def model_slices(
    trained: TrainedModel, data: Dataset, split: str, query: Query, by: str
) -> tuple[str, Slices]:
    """With `by` as spelled. Support is what the model trained on, and not the data's."""
    data = replace(
        data,
        user_table=_joined(data.users, trained.user_table, data.user_table),
        item_table=_joined(data.items, trained.item_table, data.item_table),
    )
    by = slice_name(data, by)
    if by == "user-support":
        return by, support_slices(trained.user_support[query.users])
    if by == "item-support":
        return by, support_slices(trained.item_support[query.items])
    return by, slices_of(data, split, (), by)


def _joined(ids: IdMap, *tables: SideTable | None) -> SideTable:
    """Every column of the tables. Of two with one name, the one that describes more ids counts."""
    aligned = [
        (name, column.take_or_empty(rows))
        for table, rows in [(table, table.ids.numbers(ids.ids)) for table in tables[::-1] if table]
        for name, column in table.columns.items()
    ]
    columns = dict(aligned)  # which settles their order
    columns |= sorted(aligned, key=lambda pair: np.count_nonzero(pair[1].present()))
    return SideTable(ids, columns)


def slice_name(data: Dataset, by: str) -> str:
    """`by` as the data spells it. Letter case is ignored unless it tells two columns apart."""
    names = [*BUILT_IN, *_columns(data)]
    if by in names:
        return by
    for name in names:
        if _plain(name) == _plain(by):
            return name
    raise OrdrecError(
        f"Cannot slice the ratings by {by!r}. Choose from {', '.join(names)}. Any other column "
        "must first be read with the ratings, as context or as an attribute of users or items."
    )


def support_slices(support: Array) -> Slices:
    """From the support of each rating's user, or of each rating's item."""
    bins = np.searchsorted(list(SUPPORT_BINS.values()), support, side="right") - 1
    return {label: bins == number for number, label in enumerate(SUPPORT_BINS)}


def sums_on(
    mask: Array,
    truth: Ratings,
    prediction: Prediction,
    scale: Scale,
    metrics: Sequence[str],
    liked: int | None = None,
) -> dict[str, Array]:
    """Each metric's [bucket of users, term] on one slice. Every slice has the same buckets.

    FCP, the AUC and the rated-item order compare only ratings that are both in the slice.
    """
    probabilities = None if prediction.probabilities is None else prediction.probabilities[mask]
    part = Prediction(prediction.expected[mask], prediction.score[mask], probabilities)
    kept = Ratings(truth.offsets, truth.items, truth.levels).where(mask)
    return rating_sums(kept, part, scale, metrics, liked)


def _plain(name: str) -> str:
    return name.strip().casefold().replace("_", "-")


def _columns(data: Dataset) -> dict[str, tuple[str, str]]:
    """Whose each column is, and its name there. A name that is taken becomes, say, `item.age`."""
    sides = {
        "context": max(data.splits.values(), key=len).columns.context,
        "user": data.user_table.columns if data.user_table else {},
        "item": data.item_table.columns if data.item_table else {},
    }
    every = [*BUILT_IN, *(name for columns in sides.values() for name in columns)]
    return {
        f"{side}.{name}" if every.count(name) > 1 else name: (side, name)
        for side, columns in sides.items()
        for name in columns
    }


def rating_counts(data: Dataset, splits: Sequence[Ratings], side: str) -> Array:
    """How many ratings each user, or each item, has in these splits."""
    size = len(data.users if side == "user" else data.items)
    counts = (one.counts if side == "user" else count_values(one.items, size) for one in splits)
    return sum(counts, np.zeros(size, np.int64))


def _column_slices(column: Column, values: Array, counts: Array) -> Slices:
    """`column` has a cell for each measured rating. The whole data has `counts` of `values`."""
    if column.kind != "number":
        return _category_slices(column, values, counts)
    present = ~np.isnan(values)
    distinct, inverse = np.unique(values[present], return_inverse=True)
    starts = np.arange(len(distinct))
    if len(distinct) > FEW_NUMBERS:
        totals = np.cumsum(np.bincount(inverse, counts[present]))
        ends = np.searchsorted(totals, totals[-1] * np.arange(1, NUMBER_BINS) / NUMBER_BINS) + 1
        starts = np.unique([0, *ends[ends < len(distinct)]])
    found = {}
    for start, end in pairwise([*starts, len(distinct)]):
        low, high = distinct[[start, end - 1]].tolist()
        label = " to ".join(dict.fromkeys(repr(one).removesuffix(".0") for one in (low, high)))
        found[label] = (low <= column.values) & (column.values <= high)
    return found if present.all() else found | {EMPTY: np.isnan(column.values)}


def _category_slices(column: Column, codes: Array, counts: Array) -> Slices:
    """The largest category is first. A list puts a rating in the slice of each of its entries."""
    members: dict[str, list[int]] = {}  # the codes of the cells that have each category
    for code in np.unique(codes[codes != MISSING]).tolist():
        text = column.texts[code]
        for entry in set(text.split(LIST_SEPARATOR) if column.kind == "list" else [text]) - {""}:
            members.setdefault(entry, []).append(code)
    totals = np.bincount(codes % (len(column.texts) + 1), counts).tolist()
    ranked = sorted(members, key=lambda one: (-sum(totals[code] for code in members[one]), one))
    groups = {entry: members[entry] for entry in ranked[:MAX_CATEGORIES]}
    rest = [code for entry in ranked[MAX_CATEGORIES:] for code in members[entry]]
    empty = np.setdiff1d(codes, [code for held in members.values() for code in held]).tolist()
    for label, held in ((OTHER, rest), (EMPTY, empty)):
        if held:
            groups[label] = groups.get(label, []) + held
    return {label: np.isin(column.values, held) for label, held in groups.items()}
