"""Scoring another tool's predictions in Python."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ordrec_cli.api.arguments import File, as_names
from ordrec_cli.api.reading import read_without_model
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.evaluation.matching import split_to_score
from ordrec_cli.evaluation.outside import evaluate_outside, outside_metrics
from ordrec_cli.evaluation.result import Evaluation
from ordrec_cli.io.options import ReadOptions
from ordrec_cli.io.readers.predictions import read_predictions
from ordrec_cli.trained import FITTED_SPLITS, FitOn

_OF_PREDICTIONS = ("columns", "delimiter", "encoding")


def evaluate_predictions(
    predictions: File | Any,
    data: Dataset | File | Any,
    split: str = "test",
    *,
    metrics: str | Iterable[str] | None = None,
    liked: str | float | None = None,
    by: str | None = None,
    fit_on: FitOn = "train",
    **options: Any,
) -> dict[str, Any]:
    """Measure another tool's predictions, as `ordrec eval --predictions` does.

    Parameters
    ----------
    predictions : path or table in memory
        Columns user, item, prediction and perhaps ``p_<level>`` for each level, with one row for
        each pair of the split, in any order. A further column ``score`` is what FCP ranks by.
    data : Dataset, path or table in memory
        The true ratings. A table is scored whole.
    split, metrics, liked, by
        As for `Recommender.evaluate`, but without the metrics of lists.
    fit_on : {"train", "train+validation", "all"}
        The splits that the tool learned from, which say who is cold and who is warm.
    **options
        ``columns``, ``delimiter`` and ``encoding`` are for the predictions. The other options of
        `load_ratings` are for `data`, if that is a table.

    Returns
    -------
    dict
        As from `Recommender.evaluate`.

    Examples
    --------
    >>> from ordrec_cli import evaluate_predictions
    >>> truth = [("ann", "up", 5), ("ann", "alien", 2)]
    >>> evaluate_predictions([("ann", "alien", 3), ("ann", "up", 4.5)], truth, metrics="mae")
    {'mae': 0.75}
    """
    _, found = score_predictions(
        predictions, data, split, as_names(metrics), by, fit_on, options, liked
    )
    return found.figures


def score_predictions(
    predictions: Any,
    source: Any,
    split: str,
    metrics: Sequence[str],
    by: str | None,
    fit_on: FitOn,
    options: Mapping[str, Any],
    liked: str | float | None = None,
) -> tuple[Dataset, Evaluation]:
    """The data as it was read, and all that was measured."""
    metrics = outside_metrics(metrics)
    data, own = read_truth(source, split, by, fit_on, options)
    prediction = read_predictions(predictions, data, split, own)
    fitted = FITTED_SPLITS[fit_on]
    return data, evaluate_outside(prediction, data, metrics, split, fitted, by, liked)


def read_truth(
    source: Any,
    split: str,
    by: str | None,
    fit_on: FitOn,
    options: Mapping[str, Any],
    repeats: bool = False,
) -> tuple[Dataset, ReadOptions]:
    """The data, and the options that are for the other tool's file. `repeats` is for lists."""
    if fit_on not in FITTED_SPLITS:
        raise OrdrecError(f"{option('fit_on')} is one of {', '.join(FITTED_SPLITS)}.")
    own = {name: value for name, value in options.items() if name in _OF_PREDICTIONS}
    others = {name: value for name, value in options.items() if name not in own}
    data = read_without_model(source, split, others, by)
    if not (repeats and split in data.splits and len(data.outcomes(split))):
        split_to_score(data, split)
    return data, ReadOptions.of(own)
