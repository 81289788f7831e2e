"""Scoring a trained model on one split of a data set."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ordrec_cli.data.arrays import Array, chunks, find_keys, pair_keys
from ordrec_cli.data.columns import SideTable
from ordrec_cli.data.dataset import SPLITS, Dataset
from ordrec_cli.data.ids import UNKNOWN, IdMap
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.query import Query
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.errors import OrdrecError, logger, option
from ordrec_cli.evaluation.lists import LIST_METRICS, list_sums, metric_named, parse_list_metric
from ordrec_cli.evaluation.metrics import METRICS
from ordrec_cli.evaluation.slices import Slices, slice_name, slices_of, support_slices
from ordrec_cli.io.attributes import is_present
from ordrec_cli.models.base import Model
from ordrec_cli.models.liking import liked_level
from ordrec_cli.serving.new_ids import extended
from ordrec_cli.serving.ranking import Rank, Request, default_rank, ranked
from ordrec_cli.system import machine
from ordrec_cli.trained import TrainedModel

log = logger(__name__)

BLOCK_FLOATS = 1 << 21


@dataclass(frozen=True)
class ListSetup:
    rank: Rank
    liked: int  # the lowest level that is a hit
    items: int  # that are ranked


@dataclass(frozen=True)
class Evaluation:
    truth: Ratings  # with levels on the model's scale
    prediction: Prediction  # without the probabilities
    sums: dict[str, Array]  # by metric: [bucket of users, term], from which intervals are made
    # Counts of ratings: whose user, or item, the model never trained on; that it did train on.
    unknown_users: int
    unknown_items: int
    trained_on: int
    lists: ListSetup | None = None  # if a list metric was measured
    by: str | None = None  # what the ratings were sliced by
    slices: list[dict[str, Any]] = field(default_factory=list)  # from `breakdown`

    @property
    def metrics(self) -> dict[str, float | None]:
        return _values(self.sums)

    @property
    def figures(self) -> dict[str, Any]:
        """The metrics, with the slices if there are any."""
        return self.metrics | ({"by": self.by, "slices": self.slices} if self.by else {})


def applicable_metrics(distribution: bool) -> list[str]:
    return [
        name for name, metric in METRICS.items() if distribution or not metric.needs_distribution
    ]


def evaluate(
    trained: TrainedModel,
    data: Dataset,
    metrics: Sequence[str] = (),
    split: str = "test",
    threads: int | None = None,
    liked: str | float | None = None,
    rank: Rank | None = None,
    by: str | None = None,
) -> Evaluation:
    """With no `metrics`, measure every one that the model has, except those of lists."""
    possible = applicable_metrics(trained.model.has_distribution)
    metrics = [*map(metric_key, metrics)] or possible
    for name in [name for name in metrics if name in METRICS and name not in possible]:
        raise OrdrecError(f"{trained.model.title} predicts no distribution, so it has no {name}.")
    of_lists = [name for name in metrics if name not in METRICS]
    first_data = data.fingerprint == trained.data_fingerprint
    own_data = first_data and trained.added is None  # an update may have trained on any pair
    if of_lists or not own_data:
        trained = extended(trained)
    lists = _list_setup(trained, liked, rank) if of_lists else None
    if not lists and (liked is not None or rank):
        raise OrdrecError(
            f"{option('rank' if rank else 'liked')} applies only to the metrics of lists. "
            "Name one, such as ndcg@10."
        )
    # After an update, or a new split, some of a held-out split has been trained on.
    is_split = sum(map(len, data.splits.values())) > len(split_to_score(data, split))
    if not own_data and (split not in trained.fitted if first_data else is_split):
        data = _still_held_out(trained, data, split)
    truth = split_to_score(data, split)
    if own_data:
        users, items = truth.users, truth.items
        trained_on = len(truth) if split in trained.fitted else 0
    else:
        truth, users, items = _translate(trained, data, truth)
        total = sum(map(len, data.splits.values()))
        if total > len(truth) and not first_data:
            log.warning(
                "This is not the data that the model was trained on. Ids are matched by their "
                f"text. Only its {split} split is scored, so {total - len(truth):,} of its "
                f"{total:,} ratings are left out. To score them all, give the table itself."
            )
        trained_on = int(_among(trained, trained.fitted, users, items).sum())
    if trained_on:
        log.warning(
            f"The model TRAINED ON {trained_on:,} of these {len(truth):,} ratings. "
            "The figures of ratings flatter it, and no list holds an item that its user has rated."
        )
    # Other ratings are tested on the lists that users get, which know the held-out ones.
    if lists and (first_data or _mostly_held_out(trained, users, items)):
        trained = trained.without_held_out()
    query = Query(users, items, truth.columns)
    threads, of_ratings = machine.threads(threads), [name for name in metrics if name in METRICS]

    def measured(asked: Query, given: Ratings) -> tuple[Prediction, dict[str, Array]]:
        rows = trained.query(asked.users, asked.items, asked.columns)
        prediction, sums = measure(trained.model, rows, given, of_ratings, threads)
        if lists:
            sums |= _measure_lists(trained, data.users, asked, given, of_lists, lists, threads)
        return prediction, sums

    slices = []
    if by is not None:
        by, masks = _slices(trained, data, split, query, by)
        slices = breakdown(
            masks, truth, metrics, lambda mask: measured(query.take(mask), truth.where(mask))[1]
        )
    prediction, sums = measured(query, truth)
    return Evaluation(
        truth,
        prediction,
        {name: sums[name] for name in metrics},
        unknown_users=int(np.sum(trained.user_support[users] == 0)),
        unknown_items=int(np.sum(trained.item_support[items] == 0)),
        trained_on=trained_on,
        lists=lists,
        by=by,
        slices=slices,
    )


def _still_held_out(trained: TrainedModel, data: Dataset, split: str) -> Dataset:
    """The data, less the ratings of one split that the model has trained on."""
    truth = split_to_score(data, split)
    _, users, items = _translate(trained, data, truth)
    kept = ~_among(trained, trained.fitted, users, items)
    if kept.all() or not kept.any():
        return data
    log.warning(
        f"The model TRAINED ON {np.sum(~kept):,} of these {len(truth):,} ratings, which are "
        "left out."
    )
    train, validation, test = (data.splits | {split: truth.where(kept)}).values()
    return replace(data, train=train, validation=validation, test=test)


def split_to_score(data: Dataset, split: str) -> Ratings:
    if split not in data.splits:
        raise OrdrecError(f"The split is one of {', '.join(data.splits)}, not {split}.")
    if not len(data.splits[split]):
        raise OrdrecError(
            f"The {split} split is empty. Choose another with {option('split')}, "
            "or split the data again."
        )
    return data.splits[split]


def breakdown(
    slices: Slices,
    truth: Ratings,
    metrics: Sequence[str],
    sums_of: Callable[[Array], Mapping[str, Array]],
) -> list[dict[str, Any]]:
    """Each slice's label, counts and metrics. `sums_of` measures the ratings that a mask keeps."""
    users = truth.users
    return [
        {"slice": label, "ratings": int(mask.sum()), "users": len(np.unique(users[mask]))}
        | dict.fromkeys(metrics)
        | (_values(sums_of(mask)) if mask.any() else {})
        for label, mask in slices.items()
    ]


def _values(sums: Mapping[str, Array]) -> dict[str, float | None]:
    return {name: metric_named(name).value(one.sum(axis=0)) for name, one in sums.items()}


def _slices(
    trained: TrainedModel, data: Dataset, split: str, query: Query, by: str
) -> tuple[str, Slices]:
    """Support is what the model trained on, which other data does not show."""
    data = replace(
        data,
        user_table=_joined(data.users, trained.user_table, data.user_table),
        item_table=_joined(data.items, trained.item_table, data.item_table),
    )
    by = slice_name(data, by)
    if by == "user-support":
        return by, support_slices(trained.user_support[query.users])
    if by == "item-support":
        return by, support_slices(trained.item_support[query.items])
    return by, slices_of(data, split, (), by)


def _joined(ids: IdMap, *tables: SideTable | None) -> SideTable:
    """Every column of the tables. Of two with one name, the one that describes more ids counts."""
    aligned = [
        (name, column.take_or_empty(rows))
        for table, rows in [(table, table.ids.numbers(ids.ids)) for table in tables[::-1] if table]
        for name, column in table.columns.items()
    ]
    columns = dict(aligned)  # which settles their order
    columns |= sorted(aligned, key=lambda pair: np.count_nonzero(is_present(pair[1])))
    return SideTable(ids, columns)


def metric_key(name: str) -> str:
    """The metric's key: a list metric's name as it was given, and any other in lower case."""
    if parse_list_metric(name := str(name)):
        return name
    if name.lower() not in METRICS:
        raise OrdrecError(
            f"There is no metric {name!r}. Choose from {', '.join(METRICS)} or, for lists of K "
            f"items, {', '.join(f'{kind}@K' for kind in LIST_METRICS)}. K is a whole number from "
            "1, as in ndcg@10."
        )
    return name.lower()


def _list_setup(trained: TrainedModel, liked: str | float | None, rank: Rank | None) -> ListSetup:
    scale = trained.scale
    level = liked_level(scale, liked)
    return ListSetup(rank or default_rank(trained), level, len(trained.items))


def _measure_lists(
    trained: TrainedModel,
    ids: IdMap,
    query: Query,
    truth: Ratings,
    metrics: Sequence[str],
    setup: ListSetup,
    threads: int,
) -> dict[str, Array]:
    """Score the lists that `recommend` gives. `ids` are those of the users of `truth`."""
    count = len(trained.items)
    # Items that the model lacks get numbers past its catalogue, where they can only be missed.
    items = np.where(query.items == UNKNOWN, count + truth.items, query.items)
    held_out = Ratings.group(truth.users, items, truth.levels, truth.user_count)
    users = np.flatnonzero(truth.counts)
    top = min(count, max(parsed[1] for parsed in map(parse_list_metric, metrics) if parsed))
    request = Request(ids.array[users], top, setup.rank, np.ones(count, bool), setup.liked)
    blocks = ((users[one.rows], one.ranks, one.items) for one in ranked(trained, request, threads))
    support = trained.item_support[:-1]
    return list_sums(blocks, metrics, held_out, trained.scale, setup.liked, support)


def measure(
    model: Model[Any], query: Query, truth: Ratings, metrics: Sequence[str], threads: int
) -> tuple[Prediction, dict[str, Array]]:
    """The prediction and each metric's sums. Only a block of probabilities is ever held."""
    scale = model.shape.scale
    sums: dict[str, Any] = dict.fromkeys(metrics, 0)
    whole, size = Prediction(np.empty(len(query)), np.empty(len(query))), BLOCK_FLOATS // len(scale)
    for first in range(0, len(query), size):
        rows = slice(first, first + size)
        part = model.predict(query.take(rows), threads)
        whole.expected[rows], whole.score[rows] = part.expected, part.score
        known = Ratings(
            (truth.offsets - first).clip(0, size), truth.items[rows], truth.levels[rows]
        )
        for name in sums:
            if METRICS[name].needs_distribution:  # these add up rating by rating
                sums[name] += METRICS[name].sums(known, part, scale)
    for name in sums:
        if not METRICS[name].needs_distribution:
            sums[name] = METRICS[name].sums(truth, whole, scale)
    return whole, sums


def _translate(
    trained: TrainedModel, data: Dataset, truth: Ratings
) -> tuple[Ratings, Array, Array]:
    """Another data set's ratings in the model's numbering of levels, users and items."""
    labels = trained.scale.labels
    levels = [labels.index(label) if label in labels else UNKNOWN for label in data.scale.labels]
    if UNKNOWN in levels or levels != sorted(levels):
        raise OrdrecError(
            f"The model's levels are {', '.join(labels)}, but the data's are "
            f"{', '.join(data.scale.labels)}. Is this the data that it was made for?"
        )
    users = trained.users.numbers(data.users.ids)[truth.users]
    items = trained.items.numbers(data.items.ids)[truth.items]
    if (items == UNKNOWN).all():
        raise OrdrecError(
            "The model knows none of these items. Is this the data that it was made for?"
        )
    return (
        replace(truth, levels=np.array(levels, np.uint8)[truth.levels]),
        users,
        items,
    )


def _mostly_held_out(trained: TrainedModel, users: Array, items: Array) -> bool:
    """Whether most of the pairs that the model could have held out are ones that it did."""
    held_out = [name for name in SPLITS if name not in trained.fitted]
    possible = (trained.histories.counts(SPLITS)[users] > 0) & (items != UNKNOWN)
    return bool(2 * _among(trained, held_out, users, items).sum() > possible.sum())


def _among(trained: TrainedModel, splits: Sequence[str], users: Array, items: Array) -> Array:
    """Whether each pair of these users and items is in those splits of the histories."""
    keys = np.where((users != UNKNOWN) & (items != UNKNOWN), pair_keys(users, items), -1)
    order, found = np.argsort(keys), np.zeros(len(keys), bool)
    keys = keys[order]
    for pairs in (trained.histories.splits[name] for name in splits):
        for chunk in chunks(len(pairs)):
            rows = np.arange(chunk.start, chunk.stop)
            raters = np.searchsorted(pairs.offsets, rows, side="right") - 1
            places, hit = find_keys(keys, pair_keys(raters, pairs.items[chunk]))
            found[order[places[hit]]] = True
    return found
