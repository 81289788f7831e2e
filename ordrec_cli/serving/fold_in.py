"""Taking in new users without changing what the model knows of items."""

import logging
from dataclasses import replace

import numpy as np

from ordrec_cli.data.arrays import Array, offsets_of
from ordrec_cli.data.columns import NO_COLUMNS, RatingColumns
from ordrec_cli.data.ids import UNKNOWN, IdMap
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.io.later_ratings import find, merged
from ordrec_cli.models.attributes import encode
from ordrec_cli.models.choice import ChoiceModel, recency_of
from ordrec_cli.models.trained import TrainedModel

log = logging.getLogger(__name__)


def teaches(trained: TrainedModel, items: Array) -> Array:
    """Whether a rating of each item says anything: it has ratings, or attributes that are used."""
    placed = bool(trained.choice or trained.model.shape.features.item_attributes)
    return np.asarray((trained.item_support[items] > 0) | trained.described_items[items] & placed)


def fold_in(
    trained: TrainedModel,
    ids: IdMap,
    users: Array,
    items: Array,
    levels: Array,
    threads: int,
    columns: RatingColumns = NO_COLUMNS,
    keep_history: bool = False,
) -> TrainedModel:
    """A model of the users in `ids` alone, from ratings in the model's items and levels.

    Its train pairs are those that it learned from. The others only keep items off the lists: in
    validation what is given here or was trained on before, and in test what was held out before.
    """
    if keep_history and not trained.choice:
        raise OrdrecError(
            f"{option('keep_history', True)} needs the users' earlier ratings, which only a model "
            "with a choice model stores. Train it again, or give all of the users' ratings."
        )
    usable = teaches(trained, items)
    if not usable.all():
        log.warning(f"Passed over {np.sum(~usable):,} rating(s) of items new to the model.")
    # An item that had no training ratings teaches nothing, but must not be recommended back.
    learned, untrained = (
        Ratings.group(users[rows], items[rows], levels[rows], len(ids), columns.take(rows))
        for rows in (usable, ~usable & (items != UNKNOWN))
    )
    numbers, recency = trained.users.numbers(ids.ids), recency_of(learned)
    known = np.count_nonzero(numbers != UNKNOWN)
    if keep_history and trained.choice:
        learned, recency = _after_history(learned, recency, trained.choice, numbers)
        if not known:
            log.warning("The model knows none of these users, so it has no history to keep.")
    elif known and trained.choice:
        log.info(
            f"The model already knows {known:,} of these users. What they rated before is not "
            f"listed, but it shapes their lists only with {option('keep_history', True)}."
        )
    taken = learned.pair_keys()
    pairs = {"train": learned}
    for name, earlier in [("validation", trained.learned_pairs), ("test", trained.pairs.values())]:
        keys = [
            untrained.pair_keys(),
            *(_of_users(part, numbers)[0].pair_keys() for part in earlier),
        ]
        fresh = np.setdiff1d(np.concatenate(keys), taken)
        pairs[name], taken = _from_keys(fresh, len(ids)), np.append(taken, fresh)
    model, features = trained.model, trained.model.shape.features
    own = (
        learned
        if features.item_attributes
        else learned.where(trained.item_support[learned.items] > 0)
    )
    described = encode(features.user_attributes, trained.user_table, ids.ids)
    folded = replace(
        trained,
        model=model.fold_in_described(own, described, trained.history.epochs, threads),
        users=ids,
        pairs=pairs,
        history=replace(trained.history, fit_on="train"),
        data_fingerprint="",
        choice=trained.choice and trained.choice.for_users(learned, recency),
        user_table=None,
        added=None,
    )
    # These have the same items, and are slow to work out.
    vars(folded).update(catalogue=trained.catalogue, described_items=trained.described_items)
    return folded


def _after_history(
    new: Ratings, recency: Array, choice: ChoiceModel, numbers: Array
) -> tuple[Ratings, Array]:
    """The stored ratings and the new ones, which are later and win, with the recency of each."""
    old, rows = _of_users(choice.ratings, numbers)
    ages, kept = choice.recency[rows], ~find(new, old)[1]
    # A replaced rating no longer counts among those that are later than another.
    by_age = old.users.astype(np.int64) << 16 | ages
    gone = np.sort(by_age[~kept])
    later_gone = np.searchsorted(gone, by_age) - np.searchsorted(gone, by_age - ages)
    ages = np.minimum(ages - later_gone + new.counts[old.users], np.iinfo(recency.dtype).max)
    both = merged(old, new)  # the model does not store the times and context of the old ones
    is_new, result = find(new, both)[1], np.empty(len(both), recency.dtype)
    result[is_new], result[~is_new] = recency, ages[kept]
    return both, result


def _of_users(ratings: Ratings, numbers: Array) -> tuple[Ratings, Array]:
    """The ratings of these users, of whom an UNKNOWN one has none, and the rows that they had."""
    starts = ratings.offsets[numbers]
    counts = (ratings.offsets[numbers + 1] - starts) * (numbers != UNKNOWN)
    offsets = offsets_of(counts)
    rows = np.repeat(starts - offsets[:-1], counts) + np.arange(offsets[-1])
    return Ratings(offsets, ratings.items[rows], ratings.levels[rows]), rows


def _from_keys(keys: Array, user_count: int) -> Ratings:
    return Ratings.group(*np.divmod(keys, 1 << 32), np.zeros(len(keys), np.uint8), user_count)
