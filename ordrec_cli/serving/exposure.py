"""Predictions for items that the user did not choose, by a model that has had a random sample."""

from dataclasses import replace
from typing import Any, get_args

import numpy as np

from ordrec_cli.data.arrays import Array, find_keys, pair_keys
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.ids import UNKNOWN
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.query import Query
from ordrec_cli.data.seen import NOTHING_SEEN
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.models.base import Model
from ordrec_cli.models.exposure import Correction, Exposure, Pairs
from ordrec_cli.rankers.base import BLOCK_FLOATS, Exclusions, in_list_order
from ordrec_cli.system.blas import one_blas_thread
from ordrec_cli.trained import TrainedModel

LEAST_SAMPLE = 100
TOP, RANKED = 10, 250  # the top of a list; past RANKED, items are taken in order of popularity


def check_sample(sample: Dataset, data: Dataset, kind: type[Model[Any]]) -> None:
    """Refuse, before any training, a sample from which no correction can be learned."""
    name, ratings, scale = option("sample"), sample.train, data.scale
    if not kind.has_distribution:
        raise OrdrecError(f"{name} corrects a distribution, and {kind.title} predicts none.")
    if len(ratings) < LEAST_SAMPLE:
        raise OrdrecError(
            f"{name} has {len(ratings):,} rating(s), and a correction needs at least "
            f"{LEAST_SAMPLE}. Collect more ratings of random items."
        )
    sides = (data.users, sample.users, ratings.users), (data.items, sample.items, ratings.items)
    for side, (own, ids, numbers) in zip(("user", "item"), sides, strict=True):
        if np.mean(own.numbers(ids.ids)[numbers] == UNKNOWN) > 0.5:
            raise OrdrecError(
                f"Most ratings of {name} have {side}s that the data lacks. They are such as "
                f"{ids.ids[0]!r}, and its own such as {own.ids[0]!r}. Are they spelled alike?"
            )
    # Random items are liked less, but not so much less that nobody uses half of the scale.
    upper = scale.heights > 0.5
    if not upper[ratings.levels].any() and data.train.level_counts(len(scale))[upper].any():
        raise OrdrecError(
            f"The ratings of {name} reach only {scale.labels[ratings.levels.max()]}, and the "
            f"data's {scale.labels[-1]}, so it seems to be on another scale. Give both on one."
        )


def with_correction(trained: TrainedModel, sample: Dataset, threads: int) -> TrainedModel:
    """`sample` has its ratings in train, on the model's scale. Nothing else learns from them."""
    ratings = sample.train
    users = trained.users.numbers(sample.users.ids)[ratings.users]
    items = trained.items.numbers(sample.items.ids)[ratings.items]
    prediction = predict(trained, Query(users, items, ratings.columns), threads, "chosen")
    pairs = described_pairs(trained, users, items, prediction, threads)
    with one_blas_thread():
        correction = Correction.fit(pairs, ratings.levels, trained.scale)
    rated = NOTHING_SEEN.plus(sample.users, sample.items, ratings.users, ratings.items)
    histories = replace(trained.histories, seen=trained.histories.seen.joined(rated))
    return replace(trained, correction=correction, sample=rated, histories=histories)


def exposure_for(trained: TrainedModel, exposure: Exposure | None) -> Exposure:
    """The one that was asked for, or else the model's own."""
    if exposure not in (None, *get_args(Exposure)):
        raise OrdrecError(f"{option('exposure')} is chosen or random, not {exposure!r}.")
    if exposure == "random" and not trained.correction:
        raise OrdrecError(
            f"{option('exposure', 'random')} needs a model that has had ratings of random items. "
            f"Train it again with {option('sample')}."
        )
    return exposure or ("random" if trained.correction else "chosen")


def predict(
    trained: TrainedModel, query: Query, threads: int, exposure: Exposure | None = None
) -> Prediction:
    rows = trained.query(query.users, query.items, query.columns)
    prediction = trained.model.predict(rows, threads)
    if exposure_for(trained, exposure) == "chosen":
        return prediction
    return corrected(trained, query.users, query.items, prediction, threads)


def corrected(
    trained: TrainedModel, users: Array, items: Array, prediction: Prediction, threads: int
) -> Prediction:
    if not trained.correction or not len(users):
        return prediction
    pairs = described_pairs(trained, users, items, prediction, threads)
    return trained.model.from_distribution(trained.correction.apply(pairs, trained.scale))


def described_pairs(
    trained: TrainedModel, users: Array, items: Array, prediction: Prediction, threads: int
) -> Pairs:
    assert prediction.probabilities is not None
    top = min(TOP, max(np.count_nonzero(trained.item_support) / 10, 1))
    depths = np.log(_ranks(trained.tested, users, items, threads) / top).clip(0)
    return Pairs(prediction.probabilities, depths, trained.item_support[items])


def _ranks(trained: TrainedModel, users: Array, items: Array, threads: int) -> Array:
    """Of each item in its user's whole list. An item that the user did choose counts as first."""
    support, ranker = trained.item_support, trained.ranker
    allowed = support[:-1] > 0  # so that a table of further items changes no rank
    count = int(allowed.sum())
    ranks = np.maximum(len(support) - np.searchsorted(np.sort(support), support[items]), 1)
    ranks, top = ranks.clip(1, count).astype(float), min(RANKED, count)
    data, (askers, rows) = trained.ranker_data(threads), np.unique(users, return_inverse=True)
    keys, size = pair_keys(rows, items.clip(0)), BLOCK_FLOATS
    if ranker:
        ranks = top + ranks * (1 - top / count)
        size = max(1, size // ranker.floats_per_user(top, len(allowed), len(trained.scale)))
    order = np.argsort(keys)
    order = order[items[order] != UNKNOWN]
    keys = keys[order]
    for first in range(0, len(askers), size):
        block = data.block(askers[first : first + size])
        had = trained.histories.left_out(data.splits, block.numbers, trained.leave_out, block.liked)
        own = had.pair_keys()
        listed, places = own, np.ones(len(own))
        if ranker:
            who, what, scores = ranker.best(block, Exclusions(allowed, [had]), top)
            best, found = in_list_order(who, what, scores)
            best, found = best[found <= top], found[found <= top]
            listed, places = (
                np.append(own, pair_keys(who[best], what[best])),
                np.append(places, found),
            )
        span = slice(*np.searchsorted(keys, np.array([first, first + size]) << 32))
        by_key = np.argsort(listed)
        positions, hit = find_keys(listed[by_key] + (first << 32), keys[span])
        ranks[order[span][hit]] = places[by_key[positions[hit]]]
    return np.asarray(ranks)
