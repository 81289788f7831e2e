"""A trained model together with what it knows of its data."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.catalogue import Catalogue
from ordrec_cli.data.columns import NO_COLUMNS, RatingColumns, SideTable
from ordrec_cli.data.dataset import DEFAULT_RULES, Origin, ReadRules
from ordrec_cli.data.histories import Histories
from ordrec_cli.data.ids import UNKNOWN, IdMap
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.query import Query
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.data.scale import Scale
from ordrec_cli.models.base import Model
from ordrec_cli.models.choice import ChoiceModel
from ordrec_cli.models.features import Features
from ordrec_cli.system.files import Version

FitOn = Literal["train", "train+validation", "all"]
FITTED_SPLITS: dict[FitOn, tuple[str, ...]] = {
    "train": ("train",),
    "train+validation": ("train", "validation"),
    "all": ("train", "validation", "test"),
}


@dataclass(frozen=True)
class History:
    """How training went."""

    epochs: int  # that the kept parameters have had
    seconds_per_epoch: float  # the median, with shuffling and without validation
    fit_on: FitOn
    metric: str
    # After each epoch of the run on the train split; may be empty
    validation: tuple[float, ...] = field(repr=False)


@dataclass(frozen=True, eq=False, repr=False)
class TrainedModel:
    model: Model[Any]
    users: IdMap
    items: IdMap
    histories: Histories
    item_support: Array  # the ratings that each item was trained on, then a 0 for UNKNOWN
    history: History
    origin: Origin
    data_fingerprint: str
    rules: ReadRules = DEFAULT_RULES
    choice: ChoiceModel | None = None  # for lists: of all the ratings, held out or not
    fitted_choice: ChoiceModel | None = None  # of the fitted splits alone, if those are fewer
    user_table: SideTable | None = None
    item_table: SideTable | None = None
    left_out: dict[str, str] = field(default_factory=dict)  # why a column taught nothing
    is_grown: bool = False  # whether serving/cold_start.py has taken in the side tables' ids
    added: Ratings | None = None  # what updates have taken in, which the data file lacks
    data_paths: tuple[Path, ...] = ()  # where its own file said that the data file is
    source: Version | None = None  # the file that it, or what it was updated from, was loaded from

    def __repr__(self) -> str:
        return (
            f"{self.model.title}, {self.model.settings.factors} factors, "
            f"{len(self.users):,} users, {len(self.items):,} items, {len(self.scale)} levels"
        )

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
    def fitted(self) -> tuple[str, ...]:
        """The splits that the rating model learned from."""
        return FITTED_SPLITS[self.history.fit_on]

    @property
    def holds_out(self) -> bool:
        """Whether it knows ratings that the rating model did not learn from."""
        splits = self.histories.splits
        return any(len(splits[name]) for name in self.histories.rated if name not in self.fitted)

    def without_held_out(self) -> Self:
        """The model as it would be had the held-out ratings never been given."""
        histories, choice = self.histories.only(self.fitted), self.fitted_choice or self.choice
        return replace(self, histories=histories, choice=choice, fitted_choice=None)

    def query(self, users: Array, items: Array, columns: RatingColumns = NO_COLUMNS) -> Query:
        """To the rating model, an id that was added without giving it a row is UNKNOWN."""
        shape = self.model.shape
        if shape.users < len(self.users):
            users = np.where(users < shape.users, users, UNKNOWN)
        if shape.items < len(self.items):
            items = np.where(items < shape.items, items, UNKNOWN)
        return Query(users, items, columns)

    def predict_now(self, users: Array, items: Array, threads: int) -> Prediction:
        """For lists, which are for the end of the training data."""
        now = self.model.shape.features.now
        columns = NO_COLUMNS if now is None else RatingColumns(np.full(len(users), now))
        return self.model.predict(self.query(users, items, columns), threads)

    @property
    def fitted_pairs(self) -> list[Ratings]:
        return [self.histories.splits[name] for name in self.fitted]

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
    def choice_support(self) -> Array:
        """The ratings of each user that the choice model sees, then a 0 for UNKNOWN."""
        return self.histories.counts(self.choice.splits if self.choice else self.fitted)


def context_of(features: Features) -> tuple[str, ...]:
    sources = (grouping.source for grouping in features.groupings)
    return tuple(dict.fromkeys(name for name in sources if name is not None))


def _in_table(ids: IdMap, table: SideTable | None) -> Array:
    if table is None:
        return np.zeros(len(ids) + 1, bool)
    return np.append(table.ids.numbers(ids.ids) != UNKNOWN, False)
