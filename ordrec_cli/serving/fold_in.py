"""Taking in new users without changing what the model knows of items."""

from dataclasses import replace
from functools import reduce

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import NO_COLUMNS
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.duplicates import check_comparable_times
from ordrec_cli.data.histories import Histories
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.merging import find, merged, renumbered_events, with_batch, without
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.errors import OrdrecError, logger, option
from ordrec_cli.models.features.attributes import encode
from ordrec_cli.models.protocols import FoldsIn, UsesFeatures
from ordrec_cli.trained import TrainedModel

log = logger(__name__)


def teaches(trained: TrainedModel, items: Array) -> Array:
    """Whether a rating of each item says anything: it has ratings, or attributes that are used."""
    support = np.append(trained.ranker_item_support, 0)
    placed = bool(trained.ranker or trained.model.shape.features.item_attributes)
    return np.asarray((support[items] > 0) | trained.described_items[items] & placed)


def lacks_history(trained: TrainedModel, later: Dataset) -> bool:
    """Whether the model learned from ratings of these users that it does not store whole."""
    if trained.histories.whole and trained.histories.rated:
        return False
    return bool(trained.user_support[trained.users.numbers(later.users.ids)].any())


def fold_in(
    trained: TrainedModel, later: Dataset, keep_history: bool, threads: int
) -> TrainedModel:
    """A model of the users of `later` alone, whose train split holds their ratings.

    As in training, the rating model does not learn from what was held out.
    """
    later, ids = _in_catalogue(later, trained), later.users
    past = replace(
        trained.histories.of_users(trained.users.numbers(ids.ids)),
        seen=trained.histories.seen.only(ids),
    )
    old = reduce(Ratings.joined, (past.splits[name] for name in trained.fitted))
    if not (keep_history and past.rated):
        if keep_history and len(lost := without(old, later.train)):
            raise OrdrecError(
                f"The model learned from other ratings of the user {ids.ids[lost.users[0]]!r}, but "
                "has no ranker to store them, and its data file cannot be found. Give all "
                f"of their ratings, or use these alone with {option('keep_history', False)}."
            )
        splits = {name: without(one, later.train) for name, one in past.splits.items()}
        splits |= dict.fromkeys(trained.fitted, Ratings.empty(len(ids))) | {"train": later.train}
        seen = past.seen.joined(later.seen).plus(ids, trained.items, old.users, old.items)
        histories, learned = Histories(splits, seen, ("train",), True, later.events), later.train
    else:
        check_comparable_times(past, later)
        histories, new = with_batch(past, later, trained.fitted)
        learned = merged(old if past.whole else replace(old, columns=NO_COLUMNS), new)
        train = histories.splits["train"]
        if past.events is None and new.columns.times is None and train.columns.times is not None:
            train.columns.times[find(train, new)[0]] = np.inf  # none of them is the later

    model, features = trained.model, trained.model.shape.features
    if not features.item_attributes:
        learned = learned.where(trained.item_support[learned.items] > 0)
    if isinstance(model, UsesFeatures):
        described = encode(features.user_attributes, trained.user_table, ids.ids)
        model = model.fold_in_described(learned, described, trained.training.epochs, threads)
    elif isinstance(model, FoldsIn):
        model = model.fold_in(learned, trained.training.epochs, threads)
    else:
        raise OrdrecError(f"{model.title} cannot take in new users. Train it again with them.")
    folded = replace(
        trained,
        model=model,
        users=ids,
        histories=histories,
        training=replace(trained.training, fit_on="train"),
        data_fingerprint="",
        sample=trained.sample.only(ids),
        user_table=None,
        added=None,
        data_paths=(),
    )
    # These have the same items, and are slow to work out.
    vars(folded).update(catalogue=trained.catalogue, described_items=trained.described_items)
    return folded


def renamed(folded: TrainedModel, user: str) -> TrainedModel:
    """A model of one folded-in user, who gets this id."""
    ids, histories = IdMap([user]), folded.histories
    if histories.seen:
        histories = replace(histories, seen=replace(histories.seen, users=ids))
    twin = replace(folded, users=ids, histories=histories)
    vars(twin).update(catalogue=folded.catalogue, described_items=folded.described_items)
    return twin


def _in_catalogue(later: Dataset, trained: TrainedModel) -> Dataset:
    """In the model's items. A rating that teaches nothing still keeps its item off the lists."""
    given = later.train
    users, items = given.users, trained.items.numbers(later.items.ids)[given.items]
    usable = teaches(trained, items)
    if not usable.all():
        log.warning(f"Passed over {np.sum(~usable):,} rating(s) of items new to the model.")
    levels, columns = given.levels[usable], given.columns.only(trained.context).take(usable)
    events = None
    if trained.histories.events is not None:
        events = renumbered_events(later, later.users, trained.items)
        events = events.where(teaches(trained, events.items))
    return replace(
        later,
        events=events,
        items=trained.items,
        train=Ratings.group(users[usable], items[usable], levels, given.user_count, columns),
        seen=later.seen.plus(later.users, later.items, users[~usable], given.items[~usable]),
    )
