"""Taking in new users without changing what the model knows of items."""

from dataclasses import replace
from functools import reduce

import numpy as np

from ordrec_cli.data.arrays import Array, pair_keys
from ordrec_cli.data.columns import NO_COLUMNS, RatingColumns
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.events import Events
from ordrec_cli.data.histories import Histories
from ordrec_cli.data.ids import UNKNOWN, IdMap
from ordrec_cli.data.interactions import Interactions
from ordrec_cli.data.merging import check_comparable_times, find, merged, with_batch, without
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.errors import OrdrecError, logger, option
from ordrec_cli.models.features.attributes import encode
from ordrec_cli.trained import TrainedModel

log = logger(__name__)

NOBODY = IdMap([""])  # no table can hold an empty id


def teaches(trained: TrainedModel, items: Array) -> Array:
    """Whether a rating of each item says anything: it has ratings, or attributes that are used."""
    says = trained.ranker_item_support[items] > 0
    if trained.ranker or trained.model.shape.features.item_attributes:
        says |= trained.described_items[items]
    return np.asarray(says & (items != UNKNOWN))


def lacks_history(trained: TrainedModel, users: IdMap) -> bool:
    """Whether the model learned from ratings of these users that it does not store whole."""
    if trained.histories.whole and trained.histories.rated:
        return False
    return bool(trained.user_support[trained.users.numbers(users.ids)].any())


def rows_of(data: Dataset, trained: TrainedModel) -> Interactions:
    """A data set's train split, or for the model of a log its events, as `fold_in` takes them."""
    given: Ratings | Events = data.train
    columns, amounts = data.train.columns.only(trained.context), None
    if trained.histories.events is not None:
        given = data.events if data.events is not None else Events.of_ratings(data.train)
        columns, amounts = RatingColumns(given.times), given.amounts
    return Interactions(
        *(data.users, data.items, data.scale, given.users, given.items, given.levels, columns),
        time_problem=data.time_problem,
        seen=data.seen,
        rules=data.rules,
        amounts=amounts,
    )


def fold_in(
    trained: TrainedModel, rows: Interactions, keep_history: bool, is_stranger: bool, threads: int
) -> TrainedModel:
    """A model of the users of `rows` alone, whose train split holds their ratings.

    Only a log may repeat a pair. A stranger is one user, who has nothing to do with any of the
    same id. As in training, the rating model does not learn from what was held out.
    """
    later, ids = _in_catalogue(rows, trained), rows.user_ids
    known_as = NOBODY if is_stranger else ids
    past = trained.histories.of_users(trained.users.numbers(known_as.ids))
    if (seen := past.seen.only(known_as)) is not past.seen:
        past = replace(past, seen=seen)
    old = reduce(Ratings.joined, (past.splits[name] for name in trained.fitted))
    if not (keep_history and past.rated):
        later = later if later.events is None else later.with_events(later.events)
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
    if hasattr(model, "fold_in_described"):  # `isinstance` of a protocol is slow
        described = encode(features.user_attributes, trained.user_table, known_as.ids)
        model = model.fold_in_described(learned, described, trained.training.epochs, threads)
    elif hasattr(model, "fold_in"):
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
        sample=trained.sample.only(known_as),
        user_table=None,
        added=None,
        data_paths=(),
    )
    # These have the same items, and are slow to work out.
    vars(folded).update(catalogue=trained.catalogue, described_items=trained.described_items)
    return folded


def _in_catalogue(rows: Interactions, trained: TrainedModel) -> Dataset:
    """In the model's items. A rating that teaches nothing still keeps its item off the lists.

    A log gets only its events, since its pairs depend on the earlier events too.
    """
    ids, seen = rows.user_ids, rows.seen
    items = trained.items.numbers(rows.item_ids.ids)[rows.items]
    if not (usable := teaches(trained, items)).all():
        log.warning(f"Passed over {np.sum(~usable):,} rating(s) of items new to the model.")
        seen = seen.plus(ids, rows.item_ids, rows.users[~usable], rows.items[~usable])
        rows, items = rows.take(usable), items[usable]
    train = empty = Ratings.empty(len(ids))
    users, levels, events = rows.users, rows.levels, None
    if trained.histories.events is None:
        order = pair_keys(users, items).argsort()
        offsets = users[order].searchsorted(np.arange(len(ids) + 1))
        train = Ratings(offsets, items[order], levels[order], rows.columns.take(order))
    else:
        parts, times = np.zeros(len(rows), np.uint8), rows.columns.times
        events = Events.group(users, len(ids), items, levels, parts, times, rows.amounts)
    return Dataset(
        *(ids, trained.items, rows.scale, train, empty, empty, trained.origin),
        time_problem=rows.time_problem,
        seen=seen,
        rules=rows.rules,
        events=events,
    )
