"""From a request to lists. `recommend`, `eval` and `reproduce` all get theirs from `ranked`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, get_args

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import NO_COLUMNS
from ordrec_cli.data.dataset import SPLITS
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.rankers.base import BLOCK_FLOATS, Scorer, in_list_order
from ordrec_cli.rankers.by_rating import ByRating
from ordrec_cli.trained import TrainedModel

Rank = Literal["best", "expected", "learned", "safe", "daring"]


@dataclass(frozen=True, eq=False)
class Request:
    """Who asks, and the rules for their lists. No list holds an item from its user's history."""

    users: Array  # ids
    top: int
    rank: Rank
    allowed: Array  # by item
    liked: int | None = None  # the lowest level that counts as liked; None for the usual one
    # The items that may, and may not, be listed for each user, by row of `users`
    only: Ratings | None = None
    never: Ratings | None = None

    def __post_init__(self) -> None:
        if self.rank not in get_args(Rank):
            raise OrdrecError(f"rank is one of {', '.join(get_args(Rank))}, not {self.rank}.")
        if self.top < 1:
            raise OrdrecError(f"top must be at least 1, not {self.top}.")


@dataclass(frozen=True)
class Ranked:
    """Parallel arrays: a block of users' lists, one after another."""

    rows: Array  # of the request's users
    ranks: Array  # from 1
    items: Array
    scores: Array  # what was ranked by
    prediction: Prediction
    liked: Array  # the probability of that


def default_rank(trained: TrainedModel) -> Rank:
    if trained.ranker:
        return "best"
    return "expected" if trained.scale.numeric or not trained.model.has_distribution else "learned"


def scorer_of(trained: TrainedModel, rank: Rank, threads: int) -> Scorer:
    if rank != "best":
        return ByRating(trained.predictor(threads), rank)
    if not trained.ranker:
        raise OrdrecError(
            f"{option('rank', 'best')} needs a choice model, and this model has none. "
            "Train it again, which adds one by default."
        )
    return trained.ranker


def ranked(trained: TrainedModel, request: Request, threads: int) -> Iterator[Ranked]:
    """The lists, a block of users at a time: always at least one block, which may be empty."""
    scorer, data = scorer_of(trained, request.rank, threads), trained.ranker_data(threads)
    numbers, count = trained.users.numbers(request.users), len(trained.items)
    top, predictor = min(request.top, count), data.predictor
    floats = max(count, scorer.pairs_predicted(top, count) * (4 + len(trained.scale)))
    size = max(1, BLOCK_FLOATS // floats)
    for first in range(0, max(len(numbers), 1), size):
        users = data.block(numbers[first : first + size], request.liked)
        exclude = partial(_exclude, trained, request, first + np.arange(len(users)), users.numbers)
        rows, items, scores = scorer.best(users, exclude, top)
        order, ranks = in_list_order(rows, items, scores)
        kept, ranks = order[ranks <= top], ranks[ranks <= top]
        prediction = predictor.predict(users.numbers[rows[kept]], items[kept])
        liked = predictor.liking(prediction, users.liked)
        yield Ranked(first + rows[kept], ranks, items[kept], scores[kept], prediction, liked)


def _exclude(
    trained: TrainedModel, request: Request, rows: Array, users: Array, scores: Array
) -> None:
    if request.only is not None:
        own = request.only.of_users(rows)
        kept = scores[own.users, own.items]
        scores.fill(-np.inf)
        scores[own.users, own.items] = kept
    if request.never is not None:
        own = request.never.of_users(rows)
        scores[own.users, own.items] = -np.inf
    scores[:, np.flatnonzero(~request.allowed)] = -np.inf
    for split in trained.histories.splits.values():
        rated = replace(split, columns=NO_COLUMNS).of_users(users)
        scores[rated.users, rated.items] = -np.inf
    if seen := trained.histories.seen:
        scores[seen.among(request.users[rows], trained.items)] = -np.inf


def fewest_rows(trained: TrainedModel, users: list[str] | None, top: int, min_support: int) -> int:
    """How long these users' lists are together, at the least, found without ranking anything."""
    names = trained.users.ids if users is None else users
    rated, seen = trained.histories.counts(SPLITS), trained.histories.seen
    rated = rated[trained.users.numbers(names)]
    rated += np.append(seen.pairs.counts, 0)[seen.users.numbers(names)]
    allowed = int(np.count_nonzero(trained.item_support[:-1] >= min_support))
    return int(np.clip(allowed - rated, 0, min(top, allowed)).sum())
