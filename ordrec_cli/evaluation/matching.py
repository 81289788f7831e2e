"""Matching the ratings to test with a model, which may have been trained on other data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ordrec_cli.data.arrays import Array, chunks, find_keys, pair_keys
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.events import SPLITS
from ordrec_cli.data.ids import UNKNOWN
from ordrec_cli.data.query import Query
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.errors import OrdrecError, logger, option
from ordrec_cli.trained import TrainedModel

log = logger(__name__)


@dataclass(frozen=True)
class Matched:
    """One split's ratings, as a model sees them."""

    data: Dataset  # less what is left out of that split
    first_data: bool  # whether the model was first trained on this data
    truth: Ratings  # in the data's numbering of users and items, on the model's scale
    query: Query  # the same pairs in the model's numbering
    trained_on: int  # how many of them the model has trained on


def is_own_data(trained: TrainedModel, data: Dataset) -> bool:
    """Whether the model knows this data and no more. An update may have trained on any pair."""
    return data.fingerprint == trained.data_fingerprint and trained.added is None


def match(trained: TrainedModel, data: Dataset, split: str, repeats: bool = False) -> Matched:
    """Ids and levels of other data are matched by their text.

    With `repeats`, a pair that the model has trained on counts like any other, as in a log's lists.
    """
    if repeats:
        first_data = data.fingerprint == trained.data_fingerprint
        data = _with_split(data, split, data.outcomes(split))
        truth, users, items = _translate(trained, data, split_to_score(data, split))
        trained_on = len(truth) if first_data and split in trained.fitted else 0
        if not first_data:  # later events repeat some of their users' pairs, but not nearly all
            known = int(_among(trained, trained.fitted, users, items).sum())
            trained_on = known * bool(known > 0.95 * trained.user_support[np.unique(users)].sum())
        if trained_on:
            log.warning("The model TRAINED ON these events, so its lists are not put to a test.")
        return Matched(data, first_data, truth, Query(users, items, truth.columns), trained_on)
    truth = split_to_score(data, split)
    if is_own_data(trained, data):
        found = Matched(
            data, True, truth, Query.of(truth), len(truth) if split in trained.fitted else 0
        )
    else:
        found = _match_other(trained, data, split)
    if found.trained_on:
        log.warning(
            f"The model TRAINED ON {found.trained_on:,} of these {len(found.truth):,} ratings. "
            "The figures of ratings flatter it, and no list holds an item that its user has rated."
        )
    return found


def without_sample(trained: TrainedModel, matched: Matched, split: str) -> Matched:
    """Less the pairs from which the model's correction was learned."""
    if not trained.sample:
        return matched
    data, truth = matched.data, matched.truth
    kept = ~np.isin(
        truth.pair_keys(), pair_keys(*trained.sample.among(data.users.array, data.items))
    )
    if kept.all():
        return matched
    if not kept.any():
        raise OrdrecError("These ratings are the model's own sample, so they cannot test it.")
    log.warning(f"{np.sum(~kept):,} of these ratings are in the model's sample, and are left out.")
    data = _with_split(data, split, data.splits[split].where(kept))
    return replace(matched, data=data, truth=truth.where(kept), query=matched.query.take(kept))


def tests_held_out(trained: TrainedModel, matched: Matched) -> bool:
    """Whether most of these are ratings that the model held out, which lists must not know."""
    if matched.first_data:
        return True
    users, items = matched.query.users, matched.query.items
    held_out = [name for name in SPLITS if name not in trained.fitted]
    if (events := trained.histories.events) is not None:  # later events repeat many by chance
        found = np.isin(pair_keys(users, items), events.in_splits(held_out).pair_keys())
        return bool(found.mean() > 0.95)
    possible = (trained.histories.counts(SPLITS)[users] > 0) & (items != UNKNOWN)
    return bool(2 * _among(trained, held_out, users, items).sum() > possible.sum())


def split_to_score(data: Dataset, split: str) -> Ratings:
    if split not in data.splits:
        raise OrdrecError(f"The split is one of {', '.join(data.splits)}, not {split}.")
    if not len(data.splits[split]):
        raise OrdrecError(
            f"The {split} split is empty. Choose another with {option('split')}, "
            "or split the data again."
        )
    return data.splits[split]


def _with_split(data: Dataset, split: str, ratings: Ratings) -> Dataset:
    train, validation, test = (data.splits | {split: ratings}).values()
    return replace(data, train=train, validation=validation, test=test)


def _match_other(trained: TrainedModel, data: Dataset, split: str) -> Matched:
    first_data = data.fingerprint == trained.data_fingerprint
    truth, users, items = _translate(trained, data, data.splits[split])
    query, seen = Query(users, items, truth.columns), _among(trained, trained.fitted, users, items)
    others = sum(map(len, data.splits.values())) - len(truth)
    # After an update, or a new split, some of a held-out split has been trained on.
    held_out = split not in trained.fitted if first_data else others > 0
    if held_out and seen.any() and not seen.all():
        log.warning(
            f"The model TRAINED ON {seen.sum():,} of these {len(truth):,} ratings, which are "
            "left out."
        )
        data = _with_split(data, split, data.splits[split].where(~seen))
        truth, query, seen = truth.where(~seen), query.take(~seen), seen[~seen]
    if others and not first_data:
        log.warning(
            "This is not the data that the model was trained on. Ids are matched by their "
            f"text. Only its {split} split is scored, so {others:,} of its "
            f"{others + len(truth):,} ratings are left out. To score them all, give the table "
            "itself."
        )
    return Matched(data, first_data, truth, query, int(seen.sum()))


def _translate(
    trained: TrainedModel, data: Dataset, truth: Ratings
) -> tuple[Ratings, Array, Array]:
    """Another data set's ratings in the model's numbering of levels, users and items."""
    labels = trained.scale.labels
    if len(labels) == 1 or len(data.scale) == 1:  # then every event is a hit
        data, truth = (
            replace(data, scale=trained.scale),
            replace(truth, levels=np.full_like(truth.levels, len(labels) - 1)),
        )
    levels = [labels.index(label) if label in labels else UNKNOWN for label in data.scale.labels]
    if UNKNOWN in levels or levels != sorted(levels):
        raise OrdrecError(
            f"The model's levels are {', '.join(labels)}, but the data's are "
            f"{', '.join(data.scale.labels)}. Is this the data that it was made for?"
        )
    users = trained.users.find(data.users.ids)[truth.users]
    items = trained.items.find(data.items.ids)[truth.items]
    if (items == UNKNOWN).all():
        raise OrdrecError(
            "The model knows none of these items. Is this the data that it was made for?"
        )
    return (replace(truth, levels=np.array(levels, np.uint8)[truth.levels]), users, items)


def _among(trained: TrainedModel, splits: Sequence[str], users: Array, items: Array) -> Array:
    """Whether each pair of these users and items is in those splits of the histories."""
    keys = np.where((users != UNKNOWN) & (items != UNKNOWN), pair_keys(users, items), -1)
    order, found = np.argsort(keys), np.zeros(len(keys), bool)
    keys = keys[order]
    for pairs in (trained.histories.splits[name] for name in splits):
        for chunk in chunks(len(pairs)):
            rows = np.arange(chunk.start, chunk.stop)
            raters = np.searchsorted(pairs.offsets, rows, side="right") - 1
            positions, hit = find_keys(keys, pair_keys(raters, pairs.items[chunk]))
            found[order[positions[hit]]] = True
    return found
