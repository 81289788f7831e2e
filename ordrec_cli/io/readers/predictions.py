"""Another tool's predictions, matched with the ratings of one split."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ordrec_cli.data.arrays import Array, find_keys, pair_keys
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.ids import UNKNOWN, IdMap
from ordrec_cli.data.prediction import Prediction, weighted
from ordrec_cli.data.scale import MAX_RATING, Scale
from ordrec_cli.errors import OrdrecError, logger, option
from ordrec_cli.io.columns.cells import Cells, Coded
from ordrec_cli.io.columns.levels import LevelRule
from ordrec_cli.io.columns.roles import Roles, named_ids
from ordrec_cli.io.columns.tables import (
    Problem,
    Table,
    empty,
    load_table,
    open_table,
    unreadable,
)
from ordrec_cli.io.formulas import unescaped
from ordrec_cli.io.options import DEFAULTS, ReadOptions
from ordrec_cli.io.sources.layout import first_numbered
from ordrec_cli.io.sources.source import Source

log = logger(__name__)

EXAMPLES = 3  # pairs that a message names, of each kind
ROUNDING = 0.005  # of a probability that is written with two decimals
LEAST_PROBABILITY = 1e-15  # stands for 0, whose logarithm would make the NLL infinite


def read_predictions(
    source: Any, data: Dataset, split: str = "test", options: ReadOptions = DEFAULTS
) -> Prediction:
    """From a file or a table in memory, in the order of the split's ratings.

    The columns are user, item, prediction and perhaps `p_<level>` for each level. A further column
    `score` is what the predictions are ranked by. Each pair of the split must be there once, and
    no other pair.
    """
    scale, roles = (
        data.scale,
        Roles(
            ("user", "item", "prediction"),
            ("score",),
            options.columns,
            named_ids(data.rules.columns),
        ),
    )
    with open_table(source, "predictions", roles, options) as (opened, found):
        found = _without_guesses(opened, found, roles)
        by_level = _probability_columns(opened, scale)
        table = load_table(opened, [*found.values(), *by_level.values()])
    cells = {role: table.cells[position] for role, position in found.items()}
    problems = [empty(column, role) for role, column in cells.items()]
    expected, named = _points(cells["prediction"], scale, problems)
    score = _numbers(cells["score"], "score", problems) if "score" in cells else None
    probabilities = _probabilities(table, by_level, scale, problems) if by_level else None
    table.refuse(problems)
    table.require_rows(len(expected), "predictions")
    order = _match(
        table.name, table.ids(found["user"], "user"), table.ids(found["item"], "item"), data, split
    )
    levels = data.splits[split].levels
    if score is not None and np.array_equal(score[order], scale.points[levels]):
        score = None  # some data sets call the true rating a score
    if named:
        expected = _unrounded(expected, score, probabilities, scale)
    prediction = Prediction(
        expected[order],
        (expected if score is None else score)[order],
        None if probabilities is None else probabilities[order],
    )
    _review(table.name, prediction, levels, scale)
    return prediction


def _without_guesses(opened: Source, found: dict[str, int], roles: Roles) -> dict[str, int]:
    """Of four columns with no names, the third is as often the true rating as the prediction."""
    unnamed = opened.names is None or first_numbered(opened.names) is not None
    if not unnamed or "score" not in found or "score" in roles.chosen:
        return found
    if "prediction" not in roles.chosen:
        raise OrdrecError(
            f"Cannot tell which column of {opened.name} holds the prediction, since they have no "
            f"names. Give its position, as in {option('columns', 'prediction=4')}."
        )
    return {role: found[role] for role in roles.required}


def _probability_columns(opened: Source, scale: Scale) -> dict[int, int]:
    """The position of each level's column, for the levels that have one."""
    found: dict[int, int] = {}
    strangers = []
    for position, name in enumerate(opened.names or ()):
        if not (match := re.fullmatch(r"(?is)p[_ ](.+)", name.strip())):
            continue
        try:
            level = int(scale.positions([match[1]])[0])
        except OrdrecError:
            strangers.append(name)
            continue
        if found.setdefault(level, position) != position:
            raise OrdrecError(
                f"{opened.name} has two columns for the level {scale.labels[level]}. Keep one."
            )
    if strangers:
        message = (
            f"The column {strangers[0]!r} of {opened.name} names none of the data's levels, "
            f"which are {', '.join(scale.labels)}."
        )
        if found:
            raise OrdrecError(f"{message} Rename it, or leave it out.")
        log.warning(f"{message} No probabilities are read.")
    return found


def _numbers(cells: Cells, role: str, problems: list[Problem]) -> Array:
    numbers = cells.numbers()
    numbers = np.where(np.abs(numbers) <= MAX_RATING, numbers, np.nan)
    problems.append(unreadable(cells, numbers, role, f"is not a number within ±{MAX_RATING:g}"))
    return numbers


def _points(cells: Cells, scale: Scale, problems: list[Problem]) -> tuple[Array, bool]:
    """The predictions, and whether they are levels' names. Those count as positions from 1."""
    if scale.numeric:
        return _numbers(cells, "prediction", problems), False
    positions = LevelRule(scale).distinct_values(cells)[cells.coded.codes]
    if np.isnan(positions).sum() > np.isnan(cells.numbers()).sum():
        return _numbers(cells, "prediction", problems), False
    reason = f"is not one of {', '.join(scale.labels)}"
    problems.append(unreadable(cells, positions, "prediction", reason))
    return positions, True


def _unrounded(
    positions: Array, score: Array | None, probabilities: Array | None, scale: Scale
) -> Array:
    """The expected position behind a level's name, where the other columns tell it."""
    if probabilities is not None:
        return weighted(probabilities, scale.points).clip(1, len(scale))
    if score is not None and np.array_equal(np.rint(score.clip(1, len(scale))), positions):
        return score.clip(1, len(scale))
    return positions


def _probabilities(
    table: Table, levels: Mapping[int, int], scale: Scale, problems: list[Problem]
) -> Array:
    """[row, level]. A level without a column has none, as when a tool never saw that level."""
    columns = {}
    for level, position in levels.items():
        numbers, name = table.cells[position].numbers(), table.source.column_name(position)
        columns[level] = np.where((numbers >= 0) & (numbers <= 1 + 1e-6), numbers, np.nan)
        reason = f"in {name} is not a number from 0 to 1"
        problems.append(unreadable(table.cells[position], columns[level], "probability", reason))
    zeros = np.zeros(len(numbers))
    found = np.stack([columns.get(level, zeros) for level in range(len(scale))], axis=1)
    totals = found.sum(axis=1)
    absent = [f"p_{label}" for level, label in enumerate(scale.labels) if level not in levels]
    hint = f" (there is no column {', '.join(absent)})" if absent else ""
    off = np.abs(totals - 1) > min(ROUNDING * len(scale), 0.1)
    problems.append(Problem(off, lambda n: f"the probabilities sum to {totals[n]:g}, not 1{hint}"))
    rounded = ~off & (np.abs(totals - 1) > 1e-6)
    found[rounded] /= totals[rounded, None]
    found[found == 0] = LEAST_PROBABILITY
    return found


def _match(name: str, users: Coded, items: Coded, data: Dataset, split: str) -> Array:
    """The table's row for each rating of the split."""
    truth = data.splits[split]
    who, what = id_numbers(data.users, users), id_numbers(data.items, items)
    keys = np.where((who == UNKNOWN) | (what == UNKNOWN), -1, pair_keys(who, what))
    positions, found = find_keys(truth.pair_keys(), keys)
    counts = np.bincount(positions[found], minlength=len(truth))
    if found.all() and (counts == 1).all():
        order = np.empty(len(truth), np.int64)
        order[positions] = np.arange(len(truth))
        return order

    def of_split(row: int) -> tuple[str, str]:
        return data.users.ids[truth.users[row]], data.items.ids[truth.items[row]]

    def of_table(row: int) -> tuple[str, str]:
        return users.texts[users.codes[row]], items.texts[items.codes[row]]

    sentences = [
        f"{name} does not match the {split} split, which has {len(truth):,} pairs.",
        _listed("Missing", counts == 0, of_split),
        _listed("Repeated", counts > 1, of_split),
        _listed("Extra", ~found, of_table),
    ]
    for other, ratings in data.splits.items():
        if count := np.count_nonzero(find_keys(ratings.pair_keys(), keys[~found])[1]):
            sentences.append(f"The {other} split has {count:,} of the extra pairs.")
    sentences.append(
        "Predict each pair of the split once, with the ids spelled as in the data. "
        "`ordrec split` writes the pairs."
    )
    raise OrdrecError(" ".join(filter(None, sentences)))


def id_numbers(ids: IdMap, cells: Coded) -> Array:
    """A tool may write 196 as 196.0, or keep our apostrophes. An exact match comes first."""
    exact, plain = ids.numbers(cells.texts), ids.find(unescaped(cells.texts))
    return np.asarray(np.where(exact == UNKNOWN, plain, exact)[cells.codes])


def _listed(kind: str, rows: Array, pair: Callable[[int], tuple[str, str]]) -> str:
    first = [pair(row) for row in np.flatnonzero(rows)[:EXAMPLES]]
    shown = "; ".join(f"user {user[:40]!r}, item {item[:40]!r}" for user, item in first)
    count = int(np.count_nonzero(rows))
    return f"{kind}: {count:,} ({shown}{'; …' * (count > EXAMPLES)})." if count else ""


def _review(name: str, prediction: Prediction, levels: Array, scale: Scale) -> None:
    """Warn of what can be scored, but may not be what was meant."""
    expected, points = prediction.expected, scale.points
    if count := np.count_nonzero((expected < points[0]) | (expected > points[-1])):
        log.warning(
            f"{count:,} predictions in {name} lie outside {points[0]:g} to {points[-1]:g}. They "
            "are scored as they are, whereas ordrec's own models keep theirs within the scale."
        )
    if np.array_equal(expected, points[levels]):
        log.warning(
            f"Every prediction in {name} equals the true rating. If that is the wrong column, "
            f"name the right one with {option('columns')}."
        )
    if prediction.probabilities is not None:
        given = prediction.probabilities[np.arange(len(levels)), levels]
        if count := np.count_nonzero(given == LEAST_PROBABILITY):
            log.warning(
                f"{name} gives {count:,} true ratings the probability 0. The NLL would be "
                f"infinite, so it counts them as {LEAST_PROBABILITY:g}. Were they rounded?"
            )
