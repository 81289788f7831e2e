"""Bringing a trained model up to date with new ratings, users and items."""

from dataclasses import dataclass, replace
from functools import reduce
from math import ceil

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.events import SPLITS
from ordrec_cli.data.histories import Histories
from ordrec_cli.data.ids import UNKNOWN, IdMap
from ordrec_cli.data.merging import (
    check_comparable_times,
    find,
    merged,
    renumbered_events,
    with_batch,
)
from ordrec_cli.data.query import Query
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.errors import OrdrecError, logger, option
from ordrec_cli.models.none import NoRatings
from ordrec_cli.models.protocols import Finishes, Settles, Updatable, WarmStart
from ordrec_cli.rankers.base import Change
from ordrec_cli.system import machine
from ordrec_cli.system.files import with_inputs
from ordrec_cli.system.progress import Progress
from ordrec_cli.trained import TrainedModel
from ordrec_cli.training.checks import training_memory
from ordrec_cli.training.columns import left_out
from ordrec_cli.training.epochs import Run, run_epochs, training_set
from ordrec_cli.training.level_weights import learn_weights

log = logger(__name__)

# A tenth of new ratings repeats three tenths of the epochs. After ten updates on MovieLens-small,
# OrdRec's validation RMSE is 0.864, or 0.873 with 1 here. A new fit's is 0.863.
EPOCHS_PER_SHARE = 3
LEAST_PACE = 0.25  # where that is less than the epochs that are run, their rates are lowered
# Up to this many ratings, every update fits the ranker again. Past it, only one does in each
# STALE_SHARE of added ratings, and the others may refit just the items that changed much. A pass
# over all ratings is most of an update's time: `benchmarks/updating.py time` measures both kinds.
FEW_RATINGS, STALE_SHARE = 1_000_000, 0.05
CHANGED_ITEM_SHARE = 0.2  # of an item's ratings


@dataclass(frozen=True)
class Update:
    trained: TrainedModel
    new_ratings: int  # or events
    changed_ratings: int
    epochs: int  # that were run
    refitted: bool  # from the beginning, and not from the stored parameters
    forgotten_users: int = 0  # these two come from a store
    item_changes: int = 0


def update(
    trained: TrainedModel,
    later: Dataset,
    threads: int,
    progress: Progress,
    check_times: bool = True,
) -> Update:
    """Take in the train split of `later`, which is on the model's scale.

    The result's train split is all that it has learned from, and its others are still held out.
    """
    _check_histories(trained)
    users, items = trained.users.extended(later.users.ids), trained.items.extended(later.items.ids)
    before = trained.histories.padded(len(users))
    given = _renumbered(later.train, later, users, items)
    events = None if before.events is None else renumbered_events(later, users, items)
    later = replace(later, users=users, items=items, train=given, events=events)
    if check_times:
        check_comparable_times(before, later)
    histories, new = with_batch(before, later, trained.fitted)
    known, same = np.zeros((2, len(new)), bool)
    for old in (before.splits[name] for name in trained.fitted):
        places, found = find(old, new)
        known |= found
        same[found] = old.levels[places[found]] == new.levels[found]
    tables = trained.user_table, trained.item_table
    train, validation, test = (histories.splits[name] for name in SPLITS)
    data = Dataset(users, items, trained.scale, train, validation, test, trained.origin, *tables)
    result, run = _train(trained, data, new.where(~same), threads, progress)
    result = result.changed(
        histories=histories,
        source=with_inputs(trained.source, later.source),
        left_out=trained.left_out if run.repeated else _still_left_out(result, data),
        added=merged((trained.added or Ratings.empty(0)).padded(len(users)), new),
    )
    if trained.ranker:
        change = Change(before, new, _changed_items(trained, result, new.where(~same)))
        result = _with_rankers(result, trained, change, threads, progress)
    changed = int(np.sum(known & ~same))
    count = int(np.sum(~known)) if events is None else len(events)
    return Update(result, count, changed, run.epoch, refitted=not run.repeated)


def _train(
    trained: TrainedModel, data: Dataset, new: Ratings, threads: int, progress: Progress
) -> tuple[TrainedModel, Run]:
    """Run some of the epochs again: the more of them, the larger the share of new ratings."""
    earlier, epochs = trained.model, trained.training.epochs
    settings = earlier.settings.model_copy(update={"epochs": epochs})
    needed = training_memory(data, settings, "train", "train" if trained.ranker else None, threads)
    machine.check_memory(needed, f"Updating {earlier.title}")
    seen = training_set(data, "train", settings.uses)
    seen = replace(seen, validation=Query.of(Ratings.empty(0)))
    model = type(earlier).start(settings, seen)
    wanted = EPOCHS_PER_SHARE * len(new) / len(data.train) * epochs
    count = min(epochs, max(earlier.settings.least_update_epochs, ceil(wanted)))
    # Evenly spaced and ending with the last, so that the rates fall as they did in training
    repeated = tuple((step + 1) * epochs // count - 1 for step in range(count))
    rated = np.flatnonzero(trained.user_support), np.flatnonzero(trained.item_support)
    start = WarmStart(epochs, repeated, *rated, new, min(max(wanted / count, LEAST_PACE), 1))
    if count == epochs:
        repeated = ()
    elif not (isinstance(model, Updatable) and model.warm_start(earlier, start, seen, threads)):
        count, repeated = epochs, ()
        log.warning(
            f"This {earlier.title} model cannot start from its stored parameters, so it is trained "
            "again on all the ratings, with the same settings."
        )
    run = Run(model, trained.training.metric, count, exact=True, repeated=repeated)

    def observe(run: Run) -> None:
        progress(f"Epoch {run.epoch} of {run.limit}", run.epoch, run.limit)

    if not isinstance(model, NoRatings):
        run_epochs(run, seen.validation, data.validation, threads, observe)
    if repeated and isinstance(model, Settles):
        model.settle(earlier, start, threads)
    if isinstance(model, Finishes):
        model.finish(seen, threads)
    if model.has_distribution:
        model.level_weights = learn_weights(model, data.train, threads)
    return replace(
        trained,
        model=model,
        users=data.users,
        items=data.items,
        item_support=np.append(seen.item_counts, 0),
    ), run


def _still_left_out(trained: TrainedModel, data: Dataset) -> dict[str, str]:
    """The reasons about attributes are found anew. Unused times and context are never read."""
    sides = ("user ", "item ")
    kept = {name: why for name, why in trained.left_out.items() if not name.startswith(sides)}
    return kept | left_out(trained, data)


def _with_rankers(
    result: TrainedModel, earlier: TrainedModel, change: Change, threads: int, progress: Progress
) -> TrainedModel:
    assert earlier.ranker
    if not result.histories.whole and result.histories.splits["train"].columns.times is not None:
        log.info(
            "The new ratings count as later than all the others. To order them by their "
            f"times, name the model's data with {option('data')}."
        )
    result = replace(result, fitted_ranker=None, whole_support=None)
    ranker = earlier.fitted_ranker or earlier.ranker
    ranker = ranker.updated(result.ranker_data(threads, progress, result.fitted), change)
    if result.holds_out:
        result = result.with_fitted_ranker(ranker)
        change = change if earlier.fitted_ranker else replace(change, items=None)
        ranker = earlier.ranker.updated(result.ranker_data(threads, progress), change)
    return replace(result, ranker=ranker)


def _changed_items(before: TrainedModel, after: TrainedModel, new: Ratings) -> Array | None:
    """A mask of the items whose ratings changed much, or None if it is time to refit all."""
    steps = {int(one.added_share / STALE_SHARE) for one in (before, after)}
    support = after.item_support[:-1]
    if len(steps) > 1 or support.sum() <= FEW_RATINGS:
        return None
    return np.asarray(new.item_counts(len(support)) > CHANGED_ITEM_SHARE * support)


def _renumbered(given: Ratings, data: Dataset, users: IdMap, items: IdMap) -> Ratings:
    """Those of a data set's ratings that are of these users and items."""
    who = users.numbers(data.users.ids)[given.users]
    what = items.numbers(data.items.ids)[given.items]
    kept = (who != UNKNOWN) & (what != UNKNOWN)
    columns = given.columns.take(kept)
    return Ratings.group(who[kept], what[kept], given.levels[kept], len(users), columns)


def completed_histories(trained: TrainedModel, first: Dataset) -> Histories:
    """With the levels, times and context of `first`, the data that the model was first trained on.

    That may hold more than the model learned from, but not less.
    """
    columns, histories = first.train.columns, trained.histories
    lacks_times = trained.model.shape.features.now is not None and columns.times is None
    if lacks_times or not set(trained.context) <= columns.context.keys():
        raise OrdrecError(
            f"The model uses times or context that {option('data')} lacks. Give the data file that "
            "it was first trained on."
        )
    splits = Histories.of(first, trained.context).splits
    if first.fingerprint == trained.data_fingerprint and trained.added is None:
        return Histories(splits, histories.seen)
    known = reduce(Ratings.joined, splits.values())
    known = replace(known, levels=trained.scale.positions(first.scale.labels)[known.levels])
    known = _renumbered(known, first, trained.users, trained.items)
    if added := trained.added:
        if columns.times is None:  # or the earlier ratings would share one unknown moment
            added = replace(added, columns=replace(added.columns, times=None))
        known = merged(known, added)
    rated = []
    for name, pairs in histories.splits.items():
        splits[name] = known.where(find(pairs, known)[1])
        if not (lacking := len(pairs) - len(splits[name])):
            rated.append(name)
        elif name in trained.fitted:
            raise OrdrecError(
                f"{option('data')} lacks {lacking:,} of the {len(pairs):,} ratings that the model "
                "learned from. Give the data that it was first trained on."
            )
    rated = rated if len(rated) == len(SPLITS) else [*trained.fitted]
    return Histories(histories.splits | {n: splits[n] for n in rated}, histories.seen, (*rated,))


def _check_histories(trained: TrainedModel) -> None:
    if not trained.histories.rated:
        reason = "it has no ranker, which is what stores them"
    elif trained.model.shape.features.groupings and not trained.histories.whole:
        reason = "it does not store their times and context, which it uses"
    else:
        return
    noted = f" Its data is no longer at {trained.data_paths[0]}." if trained.data_paths else ""
    raise OrdrecError(
        f"An update needs the ratings that the model was first trained on, and {reason}.{noted} "
        f"Name that data with {option('data')}."
    )
