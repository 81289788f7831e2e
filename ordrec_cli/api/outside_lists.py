"""Scoring another tool's lists in Python."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, get_args

from ordrec_cli.api.arguments import File, as_names
from ordrec_cli.api.predictions import read_truth
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.histories import LeaveOut
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.evaluation.outside_lists import evaluate_outside_lists, metrics_of_lists
from ordrec_cli.evaluation.result import Evaluation
from ordrec_cli.io.readers.ranked_lists import read_lists
from ordrec_cli.models.liking import liked_level
from ordrec_cli.trained import FITTED_SPLITS, FitOn


def evaluate_lists(
    lists: File | Any,
    data: Dataset | File | Any,
    split: str = "test",
    *,
    metrics: str | Iterable[str] | None = None,
    liked: str | float | None = None,
    leave_out: LeaveOut = "none",
    fit_on: FitOn = "train",
    **options: Any,
) -> dict[str, Any]:
    """Measure another tool's lists, as `ordrec eval --lists` does.

    Parameters
    ----------
    lists : path or table in memory
        Columns user, item and rank, where a user's lowest rank is the best. A tested user who has
        no list gets no hits.
    data : Dataset, path or table in memory
        The held-out ratings or events. A table is scored whole.
    split, metrics, liked
        As for `Recommender.evaluate`, but with only the metrics of lists.
    leave_out : {"none", "liked", "rated"}
        Which of a user's own items to take off the lists first.
    fit_on : {"train", "train+validation", "all"}
        The splits that the tool learned from.
    **options
        ``columns``, ``delimiter`` and ``encoding`` are for the lists. The other options of
        `load_ratings` are for `data`, if that is a table.

    Returns
    -------
    dict
        As from `Recommender.evaluate`.

    Examples
    --------
    >>> from ordrec_cli import evaluate_lists
    >>> truth = [("ann", "up", 5), ("ann", "alien", 2)]
    >>> evaluate_lists([("ann", "alien", 1), ("ann", "up", 2)], truth, metrics="mrr@2")
    {'mrr@2': 0.5}
    """
    names = as_names(metrics)
    return score_lists(lists, data, split, names, liked, leave_out, fit_on, options)[1].figures


def score_lists(
    lists: Any,
    source: Any,
    split: str,
    metrics: Sequence[str],
    liked: str | float | None,
    leave_out: LeaveOut,
    fit_on: FitOn,
    options: Mapping[str, Any],
) -> tuple[Dataset, Evaluation]:
    """The data as it was read, and all that was measured."""
    if leave_out not in get_args(LeaveOut):
        raise OrdrecError(f"{option('leave_out')} is one of {', '.join(get_args(LeaveOut))}.")
    metrics = metrics_of_lists(metrics)
    data, own = read_truth(source, split, None, fit_on, options, repeats=True)
    level, found = liked_level(data.scale, liked), read_lists(lists, data, split, own)
    fitted = FITTED_SPLITS[fit_on]
    return data, evaluate_outside_lists(found, data, metrics, split, fitted, level, leave_out)
