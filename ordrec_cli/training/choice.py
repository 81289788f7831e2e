"""Fitting the choice model, and choosing its settings by NDCG@10 on held-out ratings."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy.sparse import hstack

from ordrec_cli.data.arrays import Array, chunks, pair_keys
from ordrec_cli.data.dataset import SPLITS, Dataset
from ordrec_cli.data.histories import Histories
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.models import Settings, resolve_settings
from ordrec_cli.models.attributes import attributes_of, encode
from ordrec_cli.models.choice import ChoiceModel, ChoiceSettings, pair_weights, recency_of
from ordrec_cli.models.trained import TrainedModel
from ordrec_cli.serving.best import Liking, best_items, in_list_order
from ordrec_cli.serving.liking import default_liked, liked_probability
from ordrec_cli.system.blas import one_blas_thread
from ordrec_cli.training.spectrum import leading_eigenvectors, with_items_placed

Progress = Callable[[str, int, int], None]  # what is happening, steps done, steps in all

GRIDS: dict[str, list[float | None]] = {
    "half_life": [None, 30, 10, 3, 1],
    "trend": [0, 0.25, 0.5, 1, 2],
    "liking": [0, 0.5, 1, 2, 4, 8],
    "penalty": [300 * 2.0**power for power in range(-6, 14)],
    "affinity": [0, 1, 3, 10],
    "popularity": [0.01, 0.3, 1, 3, 10],
}
NEED_TIMES = ("half_life", "trend")
STAND_IN = {"model": "ordrec", "factors": 15, "max_epochs": 20}  # quick to train
MAX_TAGS = 64
DEPTH = 10
SEARCH_USERS, SEARCH_PAIRS = (400, 4000), 30_000_000  # users × items, within those bounds on users
BLOCK_FLOATS = 1 << 22
TREND_HALF_LIFE = 1 / 16  # as a share of all ratings, in the order of their times
TREND_PRIOR = 2  # ratings at an even pace, which shrink a rare item's trend towards 1


def fit_choice(
    trained: TrainedModel,
    splits: tuple[str, ...],
    threads: int,
    progress: Progress,
    earlier: ChoiceModel | None = None,
    placed: Array | None = None,
) -> ChoiceModel:
    """A choice model of these splits, with the default settings or those of an `earlier` one.

    With `placed`, a mask of items, the others keep their places among its eigenvectors.
    """
    ratings = trained.histories.joined(splits)
    items, recency = len(trained.items), recency_of(ratings)
    liked = earlier.liked if earlier else default_liked(trained.scale)
    start = earlier.eigenvectors if earlier else None
    random, report = trained.model.random(4), partial(progress, "Fitting the choice model")
    with one_blas_thread():
        if earlier and placed is not None:
            values, vectors = with_items_placed(earlier, ratings, recency, placed, threads)
        else:
            values, vectors = leading_eigenvectors(
                ratings, recency, items, liked, random, threads, report, start
            )
    popularity, trends = _item_statistics(ratings, items, liked)
    support = ratings.item_counts(items)
    return ChoiceModel(
        earlier.settings if earlier else ChoiceSettings(),
        liked,
        vectors.astype(np.float16),
        values,
        popularity,
        trends,
        _tags(trained, support),
        support,
        splits,
    )


def _tags(trained: TrainedModel, support: Array) -> Array:
    """The commonest categories of the items, with rarer ones weighing more, as unit rows."""
    table, ids = trained.item_table, trained.items
    attributes = [one for one in attributes_of(table, ids, support) if one.texts]
    if not attributes:
        return np.zeros((len(ids), 0), np.float16)
    matrix = hstack(encode(attributes, table, ids.ids).matrices, format="csc")
    counts = np.diff(matrix.indptr)
    kept = np.argsort(-counts, kind="stable")[:MAX_TAGS]
    tags = (matrix[:, kept].toarray() > 0) * np.sqrt(np.log(len(ids) / counts[kept]), dtype="f4")
    return np.asarray(tags / np.linalg.norm(tags, axis=1, keepdims=True).clip(1e-6), np.float16)


def _item_statistics(ratings: Ratings, items: int, liked: int) -> tuple[Array, Array]:
    """Popularity and trends. A rating that is not a like counts a little, to order the rest."""
    likes, totals, recent = np.zeros((3, items))
    times = ratings.columns.times
    sample = np.zeros(0) if times is None else times[:: 1 + len(times) // 4096]
    sample = np.sort(sample[~np.isnan(sample)])
    for rows in chunks(len(ratings)):
        weights = pair_weights(ratings.levels[rows], liked)
        likes += np.bincount(ratings.items[rows], weights == 1, items)
        totals += np.bincount(ratings.items[rows], weights, items)
        if times is not None and len(sample):
            later = 1 - np.searchsorted(sample, np.nan_to_num(times[rows]), "right") / len(sample)
            weights = weights * np.exp2(-later / TREND_HALF_LIFE)
        recent += np.bincount(ratings.items[rows], weights, items)
    trends = (recent * totals.sum() / recent.sum() + TREND_PRIOR) / (totals + TREND_PRIOR)
    return (likes + 1e-3 * (totals + 1)) / np.count_nonzero(ratings.counts), trends


def later_trends(earlier: ChoiceModel, old: Ratings, new: Ratings, items: int) -> Array:
    """The trends once `new` has followed the `old` ratings, whose times are not known."""
    before, added = np.zeros((2, items))
    for totals, ratings in ((before, old), (added, new)):
        for rows in chunks(len(ratings)):
            weights = pair_weights(ratings.levels[rows], earlier.liked)
            totals += np.bincount(ratings.items[rows], weights, items)
    trends = np.pad(earlier.trends, (0, items - len(earlier.trends)), constant_values=1)
    recent = np.maximum(trends * (before + TREND_PRIOR) - TREND_PRIOR, 0)
    left = np.exp2(-len(new) / (len(new) + len(old)) / TREND_HALF_LIFE)
    shares = left * recent / recent.sum() + (1 - left) * added / added.sum()
    totals = before + added
    return np.asarray((shares * totals.sum() + TREND_PRIOR) / (totals + TREND_PRIOR))


def with_choice(
    trained: TrainedModel,
    data: Dataset,
    fit: Callable[[Dataset, Settings], TrainedModel],
    threads: int,
    progress: Progress,
) -> TrainedModel:
    """Add a choice model of the splits that `trained` was fitted on. `fit` trains any model."""
    if not len(data.validation):
        data = _with_validation(data, trained)
    only_train = trained.fitted == ("train",) and len(data.train) == trained.item_support.sum()
    # A model that has seen the validation ratings would make a high γ look better than it is.
    seed = trained.model.settings.seed
    unbiased = trained
    if not only_train and len(data.validation):
        unbiased = fit(data, resolve_settings(STAND_IN | {"seed": seed}))
    choice = fit_choice(unbiased, unbiased.fitted, threads, progress)
    settings = _search(choice, unbiased, data.validation, threads, progress)
    if unbiased is not trained:
        del choice, unbiased
        choice = fit_choice(trained, trained.fitted, threads, progress)
    return replace(trained, choice=choice.with_settings(settings))


def with_held_out_choice(trained: TrainedModel, threads: int, progress: Progress) -> TrainedModel:
    """Let lists use the held-out ratings too. The first choice model stays for testing."""
    choice = trained.choice
    if not choice or not trained.holds_out:
        return trained
    whole = fit_choice(trained, SPLITS, threads, progress).with_settings(choice.settings)
    return replace(trained, choice=whole, fitted_choice=choice)


def _search(
    choice: ChoiceModel, trained: TrainedModel, held_out: Ratings, threads: int, progress: Progress
) -> ChoiceSettings:
    """One setting at a time, on a sample of the users who like a held-out item."""
    held_out, items = held_out.where(held_out.levels >= choice.liked), len(trained.items)
    count = int(np.clip(SEARCH_PAIRS // items, *SEARCH_USERS))
    users = np.sort(trained.model.random(5).permutation(np.flatnonzero(held_out.counts))[:count])
    # Settings share most candidates, so P(liked) is kept. Pages never touched take no memory.
    known = np.zeros((len(users), items), np.float32)

    def liking(block: Array, places: Array, items: Array) -> Array:
        new = known[block[places], items] == 0
        prediction = trained.predict_now(users[block[places[new]]], items[new], threads)
        found = liked_probability(prediction, trained.scale, choice.liked, trained.history)
        known[block[places[new]], items[new]] = found
        return np.asarray(known[block[places], items])

    @cache
    def ndcg(settings: ChoiceSettings) -> Array:
        tried, size = choice.with_settings(settings), max(16, BLOCK_FLOATS // items)
        blocks = np.split(np.arange(len(users)), range(size, len(users), size))
        return np.concatenate(
            [
                _ndcg(tried, trained.histories, users[b], partial(liking, b), held_out)
                for b in blocks
            ]
        )

    times = trained.histories.splits["train"].columns.times
    timed = times is not None and not np.isnan(times).all()
    names = [name for name in GRIDS if name not in NEED_TIMES or timed]
    if not choice.tags.size:
        names.remove("affinity")
    settings = choice.settings
    for done, name in enumerate(names if len(users) else ()):
        progress("Choosing the choice model's settings", done, len(names))
        settings = _climb(settings, name, ndcg)
    return settings


def _ndcg(
    choice: ChoiceModel, histories: Histories, users: Array, liking: Liking, liked: Ratings
) -> Array:
    """Each user's NDCG, where the hits are the pairs of `liked`."""
    seen, liked = histories.joined(choice.splits, users), liked.of_users(users)

    def exclude(choices: Array) -> None:
        choices[seen.users, seen.items] = -np.inf

    places, items, scores = best_items(
        choice, choice.user_vectors(histories, users), liking, exclude, DEPTH
    )
    order, ranks = in_list_order(places, items, scores)
    places, items = places[order], items[order]
    hit = (ranks <= DEPTH) & np.isin(pair_keys(places, items), liked.pair_keys())
    discounts = 1 / np.log2(2 + np.arange(DEPTH))
    gains = np.bincount(places[hit], discounts[ranks[hit] - 1], len(users))
    return np.asarray(gains / np.cumsum(discounts)[np.minimum(liked.counts, DEPTH) - 1])


def _climb(
    settings: ChoiceSettings, name: str, scores: Callable[[ChoiceSettings], Array]
) -> ChoiceSettings:
    """Walk up one setting's grid, or else down, for as long as the users' mean score rises.

    The value changes only for a gain of more than its standard error. Each step to a lower γ needs
    two, since it also lists more items that users dislike, which the score does not count.
    """

    def beats(new: ChoiceSettings, old: ChoiceSettings, errors: int) -> bool:
        gains = scores(new) - scores(old)
        return bool(gains.mean() > errors * gains.std() / np.sqrt(len(gains)))

    grid = [settings.model_copy(update={name: value}) for value in GRIDS[name]]
    best = start = grid.index(settings)
    for step in (1, -1):
        while 0 <= best + step < len(grid):
            new, old = grid[best + step], grid[best]
            if not beats(new, old, 2 if new.liking < old.liking else 0):
                break
            best += step
        if best != start:
            break
    return grid[best] if beats(grid[best], settings, 1) else settings


def _with_validation(data: Dataset, trained: TrainedModel) -> Dataset:
    """Each user's newest fifth of the train split or, without times, a random fifth, held out."""
    train, recency = data.train, recency_of(data.train)
    if recency.any():
        held = recency < (train.counts // 5)[train.users]
    else:
        held = trained.model.random(6).random(len(train), np.float32) < 0.2
        held[0] = False  # something must be left to fit
    return replace(data, train=train.where(~held), validation=train.where(held))
