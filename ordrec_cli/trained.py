"""A trained model together with what it knows of its data."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.catalogue import Catalogue
from ordrec_cli.data.columns import NO_COLUMNS, RatingColumns, SideTable
from ordrec_cli.data.dataset import DEFAULT_RULES, Origin, ReadRules
from ordrec_cli.data.events import SPLITS
from ordrec_cli.data.histories import Histories, LeaveOut
from ordrec_cli.data.ids import UNKNOWN, IdMap
from ordrec_cli.data.query import Query
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.data.scale import Scale
from ordrec_cli.data.seen import NOTHING_SEEN, Seen
from ordrec_cli.models.base import Model
from ordrec_cli.models.exposure import Correction
from ordrec_cli.models.features import Features
from ordrec_cli.models.liking import Predictor, query_for
from ordrec_cli.models.protocols import HasDiagnostics, UsesFeatures
from ordrec_cli.rankers.base import Ranker, RankerData
from ordrec_cli.system.files import Version
from ordrec_cli.system.progress import Progress, no_progress

FitOn = Literal["train", "train+validation", "all"]
FITTED_SPLITS: dict[FitOn, tuple[str, ...]] = {
    "train": ("train",),
    "train+validation": ("train", "validation"),
    "all": ("train", "validation", "test"),
}


@dataclass(frozen=True)
class TrainingRecord:
    """How training went."""

    epochs: int  # that the kept parameters have had
    seconds_per_epoch: float  # the median, with shuffling and without validation
    fit_on: FitOn
    metric: str
    # After each epoch of the run on the train split; may be empty
    validation: tuple[float, ...] = field(repr=False)

    @cached_property
    def best_rmse(self) -> float | None:
        return min(self.validation, default=None) if self.metric == "rmse" else None


@dataclass(frozen=True, eq=False, repr=False)
class TrainedModel:
    model: Model[Any]
    users: IdMap
    items: IdMap
    histories: Histories
    item_support: Array  # the ratings that each item was trained on, then a 0 for UNKNOWN
    training: TrainingRecord
    origin: Origin
    data_fingerprint: str
    rules: ReadRules = DEFAULT_RULES
    leave_out: LeaveOut = "rated"  # which of a user's own items a list leaves out by default
    ranker_name: str = ""
    ranker: Ranker | None = None  # for lists: of all the ratings, held out or not
    # Only where ratings are held out: a ranker that never saw them, and each item's whole count
    fitted_ranker: Ranker | None = None
    whole_support: Array | None = None
    correction: Correction | None = None  # for random items, from the pairs of `sample`
    sample: Seen = NOTHING_SEEN
    user_table: SideTable | None = None
    item_table: SideTable | None = None
    left_out: dict[str, str] = field(default_factory=dict)  # why a column taught nothing
    is_extended: bool = False  # whether serving/new_ids.py has taken in the side tables' ids
    added: Ratings | None = None  # what updates have taken in, which the data file lacks
    data_paths: tuple[Path, ...] = ()  # where its own file said that the data file is
    source: Version | None = None  # the file that it, or what it was updated from, was loaded from
    trained_at: str | None = None  # in ISO 8601; files of format 1 and 2 do not say
    updated_at: str | None = None
    positions: dict[str, int] = field(default_factory=dict)  # how far it has read each store

    def __repr__(self) -> str:
        if not self.has_levels:
            return f"{self.title}, {len(self.users):,} users, {len(self.items):,} items"
        return (
            f"{self.model.title}, {self.model.settings.factors} factors, "
            f"{len(self.users):,} users, {len(self.items):,} items, {len(self.scale)} levels"
        )

    @property
    def has_levels(self) -> bool:
        """Whether there is a rating model to predict them."""
        return self.predictor(1).has_levels

    @property
    def title(self) -> str:
        if self.ranker and not self.has_levels:
            return self.ranker.title
        return self.model.title

    @property
    def added_share(self) -> float:
        """The share of the ratings that it learned from which came by updates."""
        return len(self.added or ()) / int(self.item_support.sum())

    @property
    def scale(self) -> Scale:
        return self.model.shape.scale

    @property
    def context(self) -> tuple[str, ...]:
        """The names of the context columns that it learned from."""
        return context_of(self.model.shape.features)

    @property
    def diagnostics(self) -> dict[str, float]:
        return self.model.diagnostics() if isinstance(self.model, HasDiagnostics) else {}

    @property
    def explained(self) -> dict[str, float]:
        return self.model.explained() if isinstance(self.model, UsesFeatures) else {}

    @property
    def fitted(self) -> tuple[str, ...]:
        """The splits that the rating model learned from."""
        return FITTED_SPLITS[self.training.fit_on]

    @property
    def holds_out(self) -> bool:
        """Whether it knows ratings that the rating model did not learn from."""
        splits, events = self.histories.splits, self.histories.events
        if events is not None:
            return bool(events.parts.max(initial=0) >= len(self.fitted))
        return any(len(splits[name]) for name in self.histories.rated if name not in self.fitted)

    @property
    def ranker_splits(self) -> tuple[str, ...]:
        """The splits that make up a user's history for the ranker."""
        is_log = self.histories.events is not None
        return self.histories.rated if self.fitted_ranker or is_log else self.fitted

    @property
    def ranker_item_support(self) -> Array:
        return self.item_support[:-1] if self.whole_support is None else self.whole_support

    def changed(self, **fields: Any) -> Self:
        """Dated now. It gets `added`, if only an empty one, as it no longer matches its data."""
        added = self.added or Ratings.empty(len(self.users))
        return replace(self, **{"added": added, **fields}, updated_at=timestamp())

    def with_fitted_ranker(self, fitted: Ranker) -> Self:
        """From here on, `ranker` is for all the splits."""
        support = sum(one.item_counts(len(self.items)) for one in self.histories.splits.values())
        return replace(self, fitted_ranker=fitted, whole_support=np.asarray(support))

    def without_held_out(self, tested: str = "test") -> Self:
        """The model as it would be had it never learned from the held-out ratings.

        In a log, users' histories still hold all that came before the `tested` split.
        """
        before = SPLITS[: SPLITS.index(tested)] if self.histories.events is not None else ()
        histories = self.histories.only({*self.fitted, *before})
        ranker = self.fitted_ranker or self.ranker
        return replace(
            self, histories=histories, ranker=ranker, fitted_ranker=None, whole_support=None
        )

    def query(self, users: Array, items: Array, columns: RatingColumns = NO_COLUMNS) -> Query:
        return query_for(self.model, users, items, columns)

    def predictor(self, threads: int) -> Predictor:
        return Predictor(self.model, self.training.best_rmse, threads)

    def ranker_data(
        self, threads: int, progress: Progress = no_progress, splits: tuple[str, ...] = ()
    ) -> RankerData:
        return RankerData(
            self.histories,
            splits or self.ranker_splits,
            self.users,
            self.items,
            self.ranker_item_support,
            self.scale,
            self.user_table,
            self.item_table,
            self.described_users,
            self.described_items,
            self.leave_out,
            self.predictor(threads),
            progress,
        )

    @property
    def fitted_pairs(self) -> list[Ratings]:
        return [self.histories.splits[name] for name in self.fitted]

    @cached_property
    def tested(self) -> Self:
        return self.without_held_out()

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.items, self.item_table)

    @cached_property
    def described_users(self) -> Array:
        """Whether the side table has each user, then False for UNKNOWN."""
        return _in_table(self.users, self.user_table)

    @cached_property
    def described_items(self) -> Array:
        return _in_table(self.items, self.item_table)

    @cached_property
    def user_support(self) -> Array:
        """The ratings that each user was trained on, then a 0 for UNKNOWN."""
        return self.histories.counts(self.fitted)

    @cached_property
    def ranker_user_support(self) -> Array:
        """The ratings of each user that the ranker sees, then a 0 for UNKNOWN."""
        return self.histories.counts(self.ranker_splits)


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def context_of(features: Features) -> tuple[str, ...]:
    sources = (grouping.source for grouping in features.groupings)
    return tuple(dict.fromkeys(name for name in sources if name is not None))


def _in_table(ids: IdMap, table: SideTable | None) -> Array:
    if table is None:
        return np.zeros(len(ids) + 1, bool)
    return np.append(table.ids.numbers(ids.ids) != UNKNOWN, False)
