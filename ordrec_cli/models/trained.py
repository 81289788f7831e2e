"""A trained model together with what it knows of its data."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.catalogue import Catalogue
from ordrec_cli.data.columns import SideTable
from ordrec_cli.data.dataset import Origin
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.data.scale import Scale
from ordrec_cli.models.base import Model
from ordrec_cli.models.choice import ChoiceModel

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
    pairs: dict[str, Ratings]  # who rated what in each split, without the levels
    item_support: Array  # the ratings that each item was trained on, then a 0 for UNKNOWN
    history: History
    origin: Origin
    data_fingerprint: str
    choice: ChoiceModel | None = None
    user_table: SideTable | None = None
    item_table: SideTable | None = None

    def __repr__(self) -> str:
        return (
            f"{self.model.title}, {self.model.settings.factors} factors, "
            f"{len(self.users):,} users, {len(self.items):,} items, {len(self.scale)} levels"
        )

    @property
    def scale(self) -> Scale:
        return self.model.shape.scale

    @property
    def fitted_pairs(self) -> list[Ratings]:
        return [self.pairs[split] for split in FITTED_SPLITS[self.history.fit_on]]

    @property
    def learned_pairs(self) -> list[Ratings]:
        """Those that any training saw, even if it was before the users were folded in."""
        if self.data_fingerprint:
            return self.fitted_pairs
        return [self.pairs["train"], self.pairs["validation"]]

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.items, self.item_table)

    @cached_property
    def user_support(self) -> Array:
        """The ratings that each user was trained on, then a 0 for UNKNOWN."""
        return np.append(np.sum([pairs.counts for pairs in self.fitted_pairs], axis=0), 0)
