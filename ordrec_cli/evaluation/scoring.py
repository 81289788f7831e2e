"""Measuring a trained model's predictions and lists on one split of a data set."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.histories import LeaveOut
from ordrec_cli.data.ids import UNKNOWN, IdMap
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.query import Query
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.evaluation.lists import list_sums, parse_list_metric
from ordrec_cli.evaluation.matching import is_own_data, match, tests_held_out, without_sample
from ordrec_cli.evaluation.metrics import METRICS, auc_sums, liking_score
from ordrec_cli.evaluation.names import applicable_metrics, liked_for, metric_key
from ordrec_cli.evaluation.result import Evaluation, ListSetup, breakdown
from ordrec_cli.evaluation.slices import model_slices
from ordrec_cli.models.base import Model
from ordrec_cli.models.exposure import Exposure
from ordrec_cli.models.liking import default_liked, liked_level
from ordrec_cli.models.none import NoRatings
from ordrec_cli.serving.exposure import exposure_for, predict
from ordrec_cli.serving.new_ids import extended
from ordrec_cli.serving.ranking import Rank, Request, default_rank, ranked
from ordrec_cli.system import machine
from ordrec_cli.trained import TrainedModel

BLOCK_FLOATS = 1 << 21
LOG_METRICS = ("ndcg@10", "recall@10", "hit@10", "mrr@10")


def evaluate(
    trained: TrainedModel,
    data: Dataset,
    metrics: Sequence[str] = (),
    split: str = "test",
    threads: int | None = None,
    liked: str | float | None = None,
    rank: Rank | None = None,
    by: str | None = None,
    leave_out: LeaveOut | None = None,
    exposure: Exposure | None = None,
) -> Evaluation:
    """With no `metrics`, measure all that the model has, but those of lists only for a log."""
    is_log = data.events is not None or trained.histories.events is not None
    if split not in data.splits:
        raise OrdrecError(f"The split is one of {', '.join(data.splits)}, not {split}.")
    metrics = [*map(metric_key, metrics)] or _usual_metrics(trained, data, split, is_log)
    of_ratings = [name for name in metrics if name in METRICS]
    of_lists = [name for name in metrics if name not in METRICS]
    if of_ratings and isinstance(trained.model, NoRatings):
        raise trained.model.refusal(f"be measured by {of_ratings[0]}")
    for name in sorted(set(of_ratings) - set(applicable_metrics(trained.model.has_distribution))):
        raise OrdrecError(f"{trained.model.title} predicts no distribution, so it has no {name}.")
    level = liked_for(metrics, trained.scale, liked)
    if is_log and of_ratings and of_lists:  # only lists are measured on the pairs that repeat
        for_auc = liked if "auc" in metrics else None
        rated = evaluate(
            trained, data, of_ratings, split, threads, for_auc, by=by, exposure=exposure
        )
        listed = evaluate(trained, data, of_lists, split, threads, liked, rank, by, leave_out)
        sums, more = rated.sums | listed.sums, {one["slice"]: one for one in rated.slices}
        rows = [dict.fromkeys(metrics) | more.get(one["slice"], {}) | one for one in listed.slices]
        sums = {name: sums[name] for name in metrics}
        return replace(listed, sums=sums, liked=rated.liked, slices=rows)
    if of_lists or not is_own_data(trained, data):
        trained = extended(trained)
    lists = _list_setup(trained, of_lists, liked, rank, leave_out)
    matched, threads = match(trained, data, split, is_log and bool(lists)), machine.threads(threads)
    matched = without_sample(trained, matched, split)
    query, truth = matched.query, matched.truth
    # Other ratings are tested on the lists that users get, which know the held-out ones.
    if lists and tests_held_out(trained, matched):
        trained = trained.without_held_out(split)

    predicting = partial(predict, trained, exposure=exposure_for(trained, exposure))

    def measured(asked: Query, given: Ratings) -> tuple[Prediction, dict[str, Array]]:
        prediction, sums = Prediction(np.zeros(0), np.zeros(0)), dict[str, Array]()
        if not isinstance(trained.model, NoRatings):
            prediction, sums = measure(
                trained.model, asked, given, of_ratings, threads, predicting, level
            )
        if lists:
            sums |= _measure_lists(trained, data.users, asked, given, of_lists, lists, threads)
        return prediction, sums

    slices = []
    if by is not None:
        by, masks = model_slices(trained, matched.data, split, query, by)
        slices = breakdown(
            masks, truth, metrics, lambda mask: measured(query.take(mask), truth.where(mask))[1]
        )
    prediction, sums = measured(query, truth)
    return Evaluation(
        truth,
        prediction,
        {name: sums[name] for name in metrics},
        unknown_users=int(np.sum(trained.user_support[query.users] == 0)),
        unknown_items=int(np.sum(trained.item_support[query.items] == 0)),
        trained_on=matched.trained_on,
        lists=lists,
        liked=level if "auc" in metrics else None,
        by=by,
        slices=slices,
    )


def _usual_metrics(trained: TrainedModel, data: Dataset, split: str, is_log: bool) -> list[str]:
    of_ratings = applicable_metrics(trained.model.has_distribution)
    if not is_log and not isinstance(trained.model, NoRatings):
        return of_ratings
    levels = data.splits[split].levels
    varied = len(levels) and levels.min() < levels.max() and trained.has_levels
    return [*LOG_METRICS, *(of_ratings if varied else ())]


def measure(
    model: Model[Any],
    query: Query,
    truth: Ratings,
    metrics: Sequence[str],
    threads: int,
    predicting: Callable[[Query, int], Prediction] | None = None,
    liked: int | None = None,
) -> tuple[Prediction, dict[str, Array]]:
    """The prediction and each metric's sums. Only a block of probabilities is ever held."""
    scale = model.shape.scale
    sums: dict[str, Any] = dict.fromkeys(metrics, 0)
    whole, size = Prediction(np.empty(len(query)), np.empty(len(query))), BLOCK_FLOATS // len(scale)
    liked = default_liked(scale) if liked is None else liked
    liking = np.empty(len(query) if "auc" in sums else 0)
    for first in range(0, len(query), size):
        rows = slice(first, first + size)
        part = (predicting or model.predict)(query.take(rows), threads)
        whole.expected[rows], whole.score[rows] = part.expected, part.score
        if "auc" in sums:
            liking[rows] = liking_score(part, liked)
        known = Ratings(
            (truth.offsets - first).clip(0, size), truth.items[rows], truth.levels[rows]
        )
        for name in sums:
            if METRICS[name].needs_distribution:  # these add up rating by rating
                sums[name] += METRICS[name].sums(known, part, scale)
    for name in sums:
        if name == "auc":
            sums[name] = auc_sums(truth, liking, liked)
        elif not METRICS[name].needs_distribution:
            sums[name] = METRICS[name].sums(truth, whole, scale)
    return whole, sums


def _list_setup(
    trained: TrainedModel,
    metrics: Sequence[str],
    liked: str | float | None,
    rank: Rank | None,
    leave_out: LeaveOut | None,
) -> ListSetup | None:
    if metrics:
        level = liked_level(trained.scale, liked)
        return ListSetup(
            rank or default_rank(trained), level, len(trained.items), leave_out or trained.leave_out
        )
    given = {"rank": rank, "leave_out": leave_out}
    for name in [name for name, value in given.items() if value is not None]:
        raise OrdrecError(
            f"{option(name)} applies only to the metrics of lists. Name one, such as ndcg@10."
        )
    return None


def _measure_lists(
    trained: TrainedModel,
    ids: IdMap,
    query: Query,
    truth: Ratings,
    metrics: Sequence[str],
    setup: ListSetup,
    threads: int,
) -> dict[str, Array]:
    """Score the lists that `recommend` gives. `ids` are those of the users of `truth`."""
    count = len(trained.items)
    # Items that the model lacks get numbers past its catalogue, where they can only be missed.
    items = np.where(query.items == UNKNOWN, count + truth.items, query.items)
    held_out = Ratings.group(truth.users, items, truth.levels, truth.user_count)
    users = np.flatnonzero(truth.counts)
    top = min(count, max(parsed[1] for parsed in map(parse_list_metric, metrics) if parsed))
    request = Request(
        ids.array[users],
        top,
        setup.rank or default_rank(trained),
        np.ones(count, bool),
        setup.liked,
        leave_out=setup.leave_out,
    )
    blocks = ((users[one.rows], one.ranks, one.items) for one in ranked(trained, request, threads))
    support = trained.item_support[:-1]
    return list_sums(blocks, metrics, held_out, trained.scale, setup.liked, support)
