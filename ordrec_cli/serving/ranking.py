"""From a request to lists. `recommend`, `eval` and `reproduce` all get theirs from `ranked`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, get_args

import numpy as np

from ordrec_cli.data.arrays import Array, pair_keys
from ordrec_cli.data.events import SPLITS, Events
from ordrec_cli.data.histories import LeaveOut
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.models.liking import Predictor, default_liked
from ordrec_cli.models.none import NoRatings
from ordrec_cli.rankers.base import BLOCK_FLOATS, Exclusions, Scored, Scorer, Users
from ordrec_cli.rankers.by_rating import ByRating
from ordrec_cli.serving.exposure import corrected
from ordrec_cli.serving.rules import NO_RULES, Rules, listed
from ordrec_cli.trained import TrainedModel

Rank = Literal["best", "expected", "learned", "safe", "daring"]
RANKS, LEAVE_OUTS = get_args(Rank), get_args(LeaveOut)


@dataclass(frozen=True, eq=False)
class Request:
    """Who asks, and the rules for their lists."""

    users: Array  # ids
    top: int
    rank: Rank
    allowed: Array  # by item
    liked: int | None = None  # the lowest level that counts as liked; None for the usual one
    # The items that may, and may not, be listed for each user, by row of `users`
    only: Ratings | None = None
    never: Ratings | None = None
    leave_out: LeaveOut | None = None  # which of their own items; None for the model's rule
    rules: Rules = NO_RULES

    def __post_init__(self) -> None:
        if self.rank not in RANKS:
            raise OrdrecError(f"rank is one of {', '.join(RANKS)}, not {self.rank}.")
        if self.leave_out not in (None, *LEAVE_OUTS):
            raise OrdrecError(f"leave_out is rated, liked, none or trained, not {self.leave_out}.")
        if self.top < 1:
            raise OrdrecError(f"top must be at least 1, not {self.top}.")


@dataclass(frozen=True)
class Ranked:
    """Parallel arrays: a block of users' lists, one after another."""

    rows: Array  # of the request's users
    ranks: Array  # from 1
    items: Array
    scores: Array  # what was ranked by
    prediction: Prediction | None = None  # if there is a rating model
    liked: Array | None = None  # the probability of that


def default_rank(trained: TrainedModel) -> Rank:
    if trained.ranker:
        return "best"
    return "expected" if trained.scale.numeric or not trained.model.has_distribution else "learned"


def scorer_of(trained: TrainedModel, rank: Rank, threads: int) -> Scorer:
    if rank != "best" and isinstance(trained.model, NoRatings):
        raise trained.model.refusal(f"rank by {rank}")
    if rank != "best":
        return ByRating(_predictor(trained, threads), rank)
    if not trained.ranker:
        raise OrdrecError(
            f"{option('rank', 'best')} needs a ranker, and this model has none. "
            "Train it again, which adds one by default."
        )
    return trained.ranker


def ranked(trained: TrainedModel, request: Request, threads: int) -> Iterator[Ranked]:
    """The lists, a block of users at a time: always at least one block, which may be empty."""
    scorer, data = scorer_of(trained, request.rank, threads), trained.ranker_data(threads)
    numbers, count = trained.users.numbers(request.users), len(trained.items)
    top, predictor = min(request.top, count), _predictor(trained, threads)
    depth = request.rules.depth(top, count)
    size = max(1, BLOCK_FLOATS // scorer.floats_per_user(depth, count, len(trained.scale)))
    level = default_liked(trained.scale) if request.liked is None else request.liked

    def best(rows: Array, allowed: Array, top: int) -> Scored:
        users = data.block(numbers[rows], level)
        return scorer.best(users, _exclusions(trained, request, rows, users, allowed), top)

    for first in range(0, max(len(numbers), 1), size):
        block = np.arange(first, min(first + size, len(numbers)))
        rows, ranks, items, scores = listed(best, block, request.allowed, top, request.rules)
        rows, prediction, liked = first + rows, None, None
        if predictor.has_levels:
            prediction = predictor.predict(numbers[rows], items)
            liked = predictor.liking(prediction, level)
        yield Ranked(rows, ranks, items, scores, prediction, liked)


def _predictor(trained: TrainedModel, threads: int) -> Predictor:
    if not trained.correction:
        return trained.predictor(threads)
    return replace(trained.predictor(threads), correct=partial(corrected, trained, threads=threads))


def _exclusions(
    trained: TrainedModel, request: Request, rows: Array, users: Users, allowed: Array
) -> Exclusions:
    histories, rule = trained.histories, request.leave_out or trained.leave_out
    if rule == "liked" and not histories.rated:
        raise OrdrecError(
            f"{option('leave_out', rule)} needs the users' ratings, which only a model with a "
            "ranker stores. Train it again, which adds one by default."
        )
    never: list[Ratings | Events]
    if (request.rank, rule, users.data.splits, histories.events) == ("best", "rated", SPLITS, None):
        never = [users.events]  # which the ranker reads anyway
    else:
        never = [histories.left_out(SPLITS, users.numbers, rule, users.liked)]
    if request.never is not None:
        never.append(request.never.of_users(rows))
    if histories.seen and rule == "rated":
        seen = pair_keys(*histories.seen.among(request.users[rows], trained.items))
        never.append(Ratings.of_keys(seen, len(rows)))
    only = None if request.only is None else request.only.of_users(rows)
    return Exclusions(allowed, never, only)


def fewest_rows(trained: TrainedModel, users: list[str] | None, top: int, min_support: int) -> int:
    """How long these users' lists are together, at the least, found without ranking anything."""
    names = trained.users.ids if users is None else users
    rated, seen = trained.histories.counts(SPLITS), trained.histories.seen
    rated = rated[trained.users.numbers(names)]
    rated += np.append(seen.pairs.counts, 0)[seen.users.numbers(names)]
    allowed = int(np.count_nonzero(trained.item_support[:-1] >= min_support))
    return int(np.clip(allowed - rated, 0, min(top, allowed)).sum())
