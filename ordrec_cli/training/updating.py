"""Bringing a trained model up to date with new ratings, users and items."""

import logging
from dataclasses import dataclass, replace
from functools import reduce
from math import ceil

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import RatingColumns
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.ids import UNKNOWN, IdMap
from ordrec_cli.data.query import Query
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.io.later_ratings import find, merged, without
from ordrec_cli.models.base import WarmStart
from ordrec_cli.models.choice import ChoiceModel
from ordrec_cli.models.trained import FITTED_SPLITS, TrainedModel
from ordrec_cli.system import machine
from ordrec_cli.training.checks import training_memory
from ordrec_cli.training.choice import Progress, fit_choice, later_trends
from ordrec_cli.training.columns import left_out
from ordrec_cli.training.epochs import Run, run_epochs, training_set
from ordrec_cli.training.level_weights import learn_weights
from ordrec_cli.training.spectrum import rank_for

log = logging.getLogger(__name__)

EPOCHS_PER_SHARE = 3  # a tenth of new ratings repeats three tenths of the epochs
LEAST_PACE = 0.25  # where that is less than the epochs that are run, their rates are lowered
# Up to this many ratings, every update finds the choice model's eigenvectors again. Past it, only
# one does in each STALE_SHARE of added ratings, and the others place the items that changed much.
FEW_RATINGS, STALE_SHARE = 1_000_000, 0.05
CHANGED_ITEM_SHARE = 0.2  # of an item's ratings


@dataclass(frozen=True)
class Update:
    trained: TrainedModel
    new_ratings: int
    changed_ratings: int
    epochs: int  # that were run
    refitted: bool  # from the beginning, and not from the stored parameters


def update(
    trained: TrainedModel, later: Dataset, first: Dataset | None, threads: int, progress: Progress
) -> Update:
    """Take in all the splits of `later`. `first` is the data that the model was first trained on.

    The result's train pairs are all that it has learned from, and its other pairs are what is
    still held out.
    """
    users, items = _extended(trained.users, later.users), _extended(trained.items, later.items)
    new = _renumbered(later, trained, users, items)
    old = _earlier_ratings(trained, first).padded(len(users))
    places, found = find(old, new)
    differs = ~found
    differs[found] = old.levels[places[found]] != new.levels[found]
    fresh, changed, news = np.sum(~found), np.sum(differs & found), new.where(differs)
    ratings = _followed(old, new, (places, found))
    del old
    validation, test = (
        Ratings.empty(len(users))
        if name in FITTED_SPLITS[trained.history.fit_on]
        else without(trained.pairs[name].padded(len(users)).without_levels(), new)
        for name in ("validation", "test")
    )
    tables = trained.user_table, trained.item_table
    data = Dataset(users, items, trained.scale, ratings, validation, test, trained.origin, *tables)
    result, run = _train(trained, data, news, threads, progress)
    result = replace(
        result,
        left_out=trained.left_out if run.repeated else _still_left_out(result, data),
        added=merged((trained.added or Ratings.empty(0)).padded(len(users)), new),
    )
    if trained.choice:
        placed = _items_to_place(trained, result, news)
        choice = _choice(trained.choice, result, data, new, placed, threads, progress)
        result = replace(result, choice=choice)
    return Update(result, int(fresh), int(changed), run.epoch, refitted=not run.repeated)


def _train(
    trained: TrainedModel, data: Dataset, new: Ratings, threads: int, progress: Progress
) -> tuple[TrainedModel, Run]:
    """Run some of the epochs again: the more of them, the larger the share of new ratings."""
    earlier, epochs = trained.model, trained.history.epochs
    settings = earlier.settings.model_copy(update={"epochs": epochs})
    machine.check_memory(training_memory(data, settings), f"Updating {earlier.title}")
    seen = training_set(data, "train", settings.uses)
    seen = replace(seen, validation=Query.of(Ratings.empty(0)))
    model = type(earlier).start(settings, seen)
    wanted = EPOCHS_PER_SHARE * len(new) / len(data.train) * epochs
    count = min(epochs, max(earlier.least_update_epochs(), ceil(wanted)))
    # Evenly spaced and ending with the last, so that the rates fall as they did in training
    repeated = tuple((step + 1) * epochs // count - 1 for step in range(count))
    rated = np.flatnonzero(trained.user_support), np.flatnonzero(trained.item_support)
    start = WarmStart(epochs, repeated, *rated, new, min(max(wanted / count, LEAST_PACE), 1))
    if count == epochs:
        repeated = ()
    elif not model.warm_start(earlier, start, seen, threads):
        count, repeated = epochs, ()
        log.warning(
            f"This {earlier.title} model cannot start from its stored parameters, so it is trained "
            "again on all the ratings, with the same settings."
        )
    run = Run(model, trained.history.metric, count, exact=True, repeated=repeated)

    def observe(run: Run) -> None:
        progress(f"Epoch {run.epoch} of {run.limit}", run.epoch, run.limit)

    run_epochs(run, seen.validation, data.validation, threads, observe)
    if repeated:
        model.settle(earlier, start, threads)
    model.finish(seen, threads)
    if model.has_distribution:
        model.level_weights = learn_weights(model, data.train, threads)
    return replace(
        trained,
        model=model,
        users=data.users,
        items=data.items,
        pairs={name: split.without_levels() for name, split in data.splits.items()},
        item_support=np.append(seen.item_counts, 0),
    ), run


def _still_left_out(trained: TrainedModel, data: Dataset) -> dict[str, str]:
    """The reasons about attributes are found anew. Unused times and context are never read."""
    sides = ("user ", "item ")
    kept = {name: why for name, why in trained.left_out.items() if not name.startswith(sides)}
    return kept | left_out(trained, data)


def _items_to_place(before: TrainedModel, after: TrainedModel, new: Ratings) -> Array | None:
    """A mask of the items that need new rows of the eigenvectors, or None if it is time for all."""
    steps = {int(one.added_share / STALE_SHARE) for one in (before, after)}
    support = after.item_support[:-1]
    if len(steps) > 1 or support.sum() <= FEW_RATINGS or rank_for(len(support)) == len(support):
        return None
    return np.asarray(new.item_counts(len(support)) > CHANGED_ITEM_SHARE * support)


def _choice(
    earlier: ChoiceModel,
    trained: TrainedModel,
    data: Dataset,
    new: Ratings,
    placed: Array | None,
    threads: int,
    progress: Progress,
) -> ChoiceModel:
    """Without times on both sides, the new ratings follow the stored order of the others."""
    timed = new.columns.times is not None
    if (timed and data.train.columns.times is not None) or not earlier.recency.any():
        return fit_choice(data.train, trained, threads, progress, earlier, placed)
    remedy = f" To order them by their times, name the model's data with {option('data')}."
    log.info(f"The new ratings count as later than all the others.{remedy * timed}")
    old = _with_times(earlier.ratings, -1.0 - earlier.recency).padded(new.user_count)
    times = np.zeros(len(new)) if new.columns.times is None else new.columns.times
    ratings = merged(old, _with_times(new, np.unique(times, return_inverse=True)[1]))
    choice = fit_choice(ratings, trained, threads, progress, earlier, placed)
    return replace(choice, trends=later_trends(earlier, new, len(trained.items)))


def _followed(old: Ratings, new: Ratings, found: tuple[Array, Array] | None = None) -> Ratings:
    """Times for the new ratings alone would put all the others in one unknown moment."""
    if old.columns.times is None:
        new = replace(new, columns=replace(new.columns, times=None))
    return merged(old, new, found)


def _with_times(ratings: Ratings, times: Array) -> Ratings:
    return replace(ratings, columns=RatingColumns(times))


def _extended(ids: IdMap, later: IdMap) -> IdMap:
    new = later.array[ids.numbers(later.ids) == UNKNOWN].tolist()
    return IdMap([*ids.ids, *new]) if new else ids


def _renumbered(data: Dataset, trained: TrainedModel, users: IdMap, items: IdMap) -> Ratings:
    """All of a data set's ratings of these users and items, on the model's scale."""
    given = reduce(Ratings.joined, data.splits.values())
    who = users.numbers(data.users.ids)[given.users]
    what = items.numbers(data.items.ids)[given.items]
    levels = trained.scale.positions(data.scale.labels)[given.levels]
    kept = (who != UNKNOWN) & (what != UNKNOWN)
    columns = _used_columns(given.columns, trained).take(kept)
    return Ratings.group(who[kept], what[kept], levels[kept], len(users), columns)


def _used_columns(columns: RatingColumns, trained: TrainedModel) -> RatingColumns:
    context = {name: one for name, one in columns.context.items() if name in trained.context}
    return RatingColumns(columns.times if uses_times(trained) else None, context)


def uses_times(trained: TrainedModel) -> bool:
    ordered = trained.choice is not None and trained.choice.recency.any()
    return bool(ordered or trained.model.shape.features.now is not None)


def _earlier_ratings(trained: TrainedModel, first: Dataset | None) -> Ratings:
    """All that the model has learned from, with the levels, and with the columns if it can."""
    if first is None:
        return _stored_ratings(trained)
    columns = first.train.columns
    lacks_times = trained.model.shape.features.now is not None and columns.times is None
    if lacks_times or not set(trained.context) <= columns.context.keys():
        raise OrdrecError(
            f"The model uses times or context that {option('data')} lacks. Give the data file that "
            "it was first trained on."
        )
    same = first.fingerprint == trained.data_fingerprint
    if same:
        fitted = (first.splits[name] for name in FITTED_SPLITS[trained.history.fit_on])
        old = reduce(Ratings.joined, fitted).padded(len(trained.users))
        old = replace(old, columns=_used_columns(old.columns, trained))
    else:
        old = _renumbered(first, trained, trained.users, trained.items)
    if trained.added:
        old = _followed(old, trained.added)
    return old if same else _only_fitted(old, trained)


def _only_fitted(old: Ratings, trained: TrainedModel) -> Ratings:
    """Another file than the model's own may hold more than it learned from, but not less."""
    pairs = reduce(Ratings.joined, trained.fitted_pairs)
    old = old.where(find(pairs, old)[1])
    if lacking := len(pairs) - len(old):
        raise OrdrecError(
            f"{option('data')} lacks {lacking:,} of the {len(pairs):,} ratings that the model "
            "learned from. Give the data that it was first trained on."
        )
    return old


def _stored_ratings(trained: TrainedModel) -> Ratings:
    if trained.choice is None:
        reason = "it has no choice model, which is what stores them"
    elif trained.model.shape.features.groupings:
        reason = "it does not store their times and context, which it uses"
    else:
        return replace(trained.choice.ratings, columns=RatingColumns())
    noted = f" Its data is no longer at {trained.data_paths[-1]}." if trained.data_paths else ""
    raise OrdrecError(
        f"An update needs the ratings that the model was first trained on, and {reason}.{noted} "
        f"Name that data with {option('data')}."
    )
