"""What to tell the user about times, context and attributes: lacking, left out, or too good."""

import numpy as np

from ordrec_cli.data.arrays import Array, chunks
from ordrec_cli.data.columns import Column, Part
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.ids import UNKNOWN
from ordrec_cli.errors import logger, option
from ordrec_cli.io.readers.schema import warn_of_unreadable_times
from ordrec_cli.models.base import Settings
from ordrec_cli.models.features import Features
from ordrec_cli.models.features.attributes import Attribute
from ordrec_cli.trained import TrainedModel

log = logger(__name__)

SAMPLE = 200_000  # ratings on which a context column is judged
LEAST_FREEDOM = 30  # rows beyond the categories, without which a close fit says nothing


def lacking_parts(data: Dataset) -> dict[Part, str]:
    """The parts that the data does not have, each with the cause and the remedy."""
    lacking: dict[Part, str] = {}
    times = data.train.columns.times
    if times is None or np.isnan(np.fmax.reduce(times, initial=None if len(times) else 0)):
        lacking["time"] = data.time_problem or (
            f"The data has no times. Name their column as in {option('columns', 'time=when')}"
        )
    if not any(table and table.columns for table in (data.user_table, data.item_table)):
        lacking["attributes"] = (
            f"The data has no attributes. Give tables with {option('users')} or {option('items')}"
        )
    if not data.train.columns.context:
        lacking["context"] = f"The data has no context. Name its columns with {option('context')}"
    return lacking


def warn_of_lacking_parts(data: Dataset, settings: Settings) -> None:
    """A default takes whatever there is, so only a part that the user named can be missed."""
    lacking = lacking_parts(data) if settings.uses else {}
    for part in settings.uses if "use" in settings.model_fields_set else ():
        if part in lacking:
            log.warning(f"{option('use', part)} changes nothing. {lacking[part]}.")
    if "time" in settings.uses and "time" not in lacking and data.time_problem:
        warn_of_unreadable_times(data.time_problem)


def left_out(trained: TrainedModel, data: Dataset) -> dict[str, str]:
    """The columns of the parts in use from which the model learns nothing, each with the reason."""
    features, uses, reasons = trained.model.shape.features, trained.model.settings.uses, {}
    if "time" in uses and features.now is None and data.train.columns.times is not None:
        reasons["time"] = "the ratings do not have two different times that can be read"
    groups = [("context", data.train.columns.context, trained.context)] * ("context" in uses)
    for side, table, used in (
        ("user", data.user_table, features.user_attributes),
        ("item", data.item_table, features.item_attributes),
    ):
        if table and "attributes" in uses:
            groups.append((side, table.columns, tuple(one.name for one in used)))
    for group, columns, names in groups:
        reasons |= {f"{group} {n}": _reason(one) for n, one in columns.items() if n not in names}
    return reasons


def _reason(column: Column) -> str:
    if column.kind == "label":
        return "it is a label, which is only shown"
    values = column.values
    present = values[~np.isnan(values) if column.kind == "number" else values >= 0]
    if not len(present):
        return "it is empty"
    if present.min() == present.max():
        return "it has only one value"
    if column.kind != "number" and np.bincount(present).max() == 1:
        return "no value is in two rows, as in free text"
    return "no value that repeats tells the training ratings apart"


def warn_of_giveaways(features: Features, data: Dataset) -> None:
    """A column made from the ratings flatters every figure, and is absent when it is needed."""
    train = data.train
    rows = slice(None, None, 1 + len(train) // SAMPLE)
    levels = train.levels[rows].astype(float)
    suspects = []
    for by in {one.by: None for one in features.groupings}:
        if isinstance(by, Attribute):
            column = train.columns.context[by.name].take(rows)
            # A flag for "liked" leaves about a third of the variance.
            if _residual_variance(by, column, levels, np.ones(len(levels))) < 0.4 * levels.var():
                suspects.append(f"context column {by.name!r}")
    for side, ids, table, attributes in (
        ("user", data.users, data.user_table, features.user_attributes),
        ("item", data.items, data.item_table, features.item_attributes),
    ):
        if not (table and attributes):
            continue
        counts, sums, squares = _moments(data, side)
        places = table.ids.numbers(ids.ids)
        kept = (places != UNKNOWN) & (counts > 0)
        counts, means, squares = counts[kept], sums[kept] / counts[kept], squares[kept]
        within = (squares - counts * means**2).sum() / max(counts.sum() - len(counts), 1)
        # No honest attribute knows the chance in an id's mean rating, whose variance is within/n.
        limit = max(0.5 * within, 0.1 * levels.var())
        for one in attributes:
            column = table.columns[one.name].take(places[kept])
            if _residual_variance(one, column, means, counts) < limit:
                suspects.append(f"{side} attribute {one.name!r}")
    for suspect in suspects:
        log.warning(
            f"The {suspect} nearly gives the ratings away. If it was made from them, or is known "
            "only after rating, the model's figures flatter it: leave the column out."
        )


def _moments(data: Dataset, side: str) -> Array:
    """Rows: the count, the sum and the sum of squares of each user's or item's levels."""
    train = data.train
    entities, count = (train.users, data.users) if side == "user" else (train.items, data.items)
    moments = np.zeros((3, len(count)))
    for rows in chunks(len(train)):
        levels = train.levels[rows].astype(float)
        moments += [np.bincount(entities[rows], levels**power, len(count)) for power in range(3)]
    return moments


def _residual_variance(
    attribute: Attribute, column: Column, values: Array, weights: Array
) -> float:
    """Σ weight·error² for each degree of freedom, about the categories' means or about a line."""
    if attribute.kind == "list":
        return np.inf
    codes = np.unique(attribute.codes(column), return_inverse=True)[1]
    means = np.bincount(codes, weights * values) / np.bincount(codes, weights)
    fits = [(weights * (values - means[codes]) ** 2, len(means))]
    if column.kind == "number":
        rows = np.isfinite(column.values)
        x, y, w = column.values[rows], values[rows], weights[rows]
        if len(x) and 0 < np.ptp(x) < np.inf:
            x = (x - x.min()) / np.ptp(x)
            x, y = x - np.average(x, weights=w), y - np.average(y, weights=w)
            fits.append((w * (y - x * np.sum(w * x * y) / np.sum(w * x * x)) ** 2, 2))
    return min(
        float(errors.sum()) / (len(errors) - used)
        if len(errors) - used >= LEAST_FREEDOM
        else np.inf
        for errors, used in fits
    )
