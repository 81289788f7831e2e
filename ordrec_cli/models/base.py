"""What every rating model offers. All that is optional is in `protocols.py`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Generic, Literal, Self, TypeVar

import numpy as np
from pydantic import Field

from ordrec_cli._kernels import active as kernels
from ordrec_cli._kernels.limits import LANES, MAX_FACTORS
from ordrec_cli.data.arrays import CACHED, Array, chunks
from ordrec_cli.data.columns import Part
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.query import Query
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.data.scale import Scale
from ordrec_cli.models.features import NO_FEATURES, Features
from ordrec_cli.models.features.attributes import Encoded
from ordrec_cli.models.features.effects import effects_of_users
from ordrec_cli.system.settings import Checked

MAX_EPOCHS = 100_000
RUNAWAY = 1e3  # no sound float32 parameter comes near this

Sizes = Mapping[str, tuple[int, ...]]  # the shapes of a file's arrays
Fill = Callable[[dict[str, Array]], None]


class RateAndPenalty(Checked):
    """The η and λ of one type of parameter, in θ += η·(gradient − λ·θ)."""

    rate: float = Field(ge=0, le=1000)
    penalty: float = Field(ge=0, le=1000)

    def decayed(self, decay: float) -> dict[str, float]:
        """This step with its rate multiplied by `decay`, as the kernels take it."""
        return {"rate": self.rate * decay, "penalty": self.penalty}


class Settings(Checked):
    model: str
    factors: int = Field(default=50, ge=0, le=MAX_FACTORS)
    seed: int = Field(default=0, ge=0, lt=2**32)
    # Used when no validation split can choose the number.
    epochs: int = Field(default=30, ge=1, le=MAX_EPOCHS)
    max_epochs: int = Field(default=200, ge=1, le=MAX_EPOCHS)
    # Epochs with no gain on validation before stopping. None also waits out an early plateau.
    patience: int | None = Field(default=None, ge=1)
    # What chooses epochs and rates. None is RMSE, or NLL on a scale without numbers.
    metric: Literal["rmse", "mae", "fcp", "nll", "ndcg"] | None = None
    # What an Optuna search covers by default, beside the rates and penalties
    search_ranges: ClassVar[dict[str, tuple[float, float]]] = {"factors": (8, 200)}

    def sized_for(self, shape: "Shape", ratings: int) -> Self:
        """These settings, with any default that depends on the size of the train split."""
        return self

    def random(self, *purpose: int) -> np.random.Generator:
        """A stream of its own for each purpose, so that none shifts another."""
        return np.random.default_rng([self.seed, *purpose])

    @property
    def least_update_epochs(self) -> int:
        """The fewest epochs in which a warm start can take in new ratings."""
        return 2

    @property
    def uses(self) -> tuple[Part, ...]:
        """What it learns from beside the ratings. A model that can has a setting `use`."""
        return getattr(self, "use", ())

    @property
    def rates(self) -> dict[str, RateAndPenalty]:
        """The types of parameter that have a rate and a penalty."""
        return {name: value for name, value in self if isinstance(value, RateAndPenalty)}


@dataclass(frozen=True)
class Shape:
    users: int
    items: int
    scale: Scale
    features: Features = NO_FEATURES

    def rows_of(self, query: Query) -> tuple[Array, Array]:
        """Row numbers that the kernels can trust. UNKNOWN becomes the last row."""
        return (
            kernels.within(query.users, self.users, self.users),
            kernels.within(query.items, self.items, self.items),
        )


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """All that a model may see. `held_out` are the other splits' pairs, with no ratings."""

    shape: Shape
    ratings: Ratings
    held_out: tuple[Ratings, ...]
    validation: Query  # the pairs that are scored after each epoch
    user_attributes: Encoded = field(default=Encoded(0))  # as shape.features lists them
    item_attributes: Encoded = field(default=Encoded(0))

    @cached_property
    def item_counts(self) -> Array:
        return self.ratings.item_counts(self.shape.items)

    @cached_property
    def level_shares(self) -> Array:
        """Each level's frequency, smoothed so that an unused level keeps a chance."""
        counts = self.ratings.level_counts(len(self.shape.scale)) + 0.5
        return np.asarray(counts / counts.sum())


SettingsT = TypeVar("SettingsT", bound=Settings)


class Model(ABC, Generic[SettingsT]):
    """A model comes from `start`, ready to train, or from `load`, ready only to predict.

    The constructor is their shared first step, and makes zeros of the right shapes. A subclass
    supplies `parameters`, `initialise`, `train_epoch` and `predict`. One that is fitted in one go
    has one epoch in its settings, and does not choose epochs.

    Arrays over users or items have one more row than `parameters` shows. That last row stands for
    an unknown id, so the number UNKNOWN = −1 indexes it.
    """

    title: ClassVar[str]
    settings_class: ClassVar[type[Settings]] = Settings
    has_distribution: ClassVar[bool] = True
    chooses_epochs: ClassVar[bool] = True  # else it always takes `settings.epochs`, and keeps all
    fixed_factors: ClassVar[bool] = False  # an experiment's numbers of factors do not apply to it

    def __init__(self, settings: SettingsT, shape: Shape) -> None:
        self.settings = settings
        self.shape = shape
        self.training_state: dict[str, Array] = {}  # what a resumed run needs beside `parameters`
        self.level_weights = shape.scale.points  # w of section 4.1, which `fit` learns last

    def __repr__(self) -> str:
        return f"<{self.title}: {self.settings.factors} factors>"

    @classmethod
    def start(cls, settings: SettingsT, data: TrainingSet) -> Self:
        model = cls(settings, data.shape)
        model.initialise(data)
        return model

    @classmethod
    def load(cls, settings: SettingsT, shape: Shape, sizes: Sizes, fill: Fill) -> Self:
        """`fill` copies a file's arrays into those that it is given, which must match them.

        A model whose shapes depend on its training data takes them from the file's `sizes`.
        """
        model = cls(settings, shape)
        fill(model.stored)
        return model

    @property
    @abstractmethod
    def parameters(self) -> dict[str, Array]:
        """Views, not copies, of what `predict` and `fold_in` read."""

    @property
    def stored(self) -> dict[str, Array]:
        return self.parameters | {"level_weights": self.level_weights}

    @classmethod
    def memory(cls, settings: SettingsT, shape: Shape, ratings: int) -> int:
        """The bytes that training takes beside the data, with the copy of the best epoch."""
        return 2 * (shape.users + shape.items) * row_bytes(settings.factors)

    @abstractmethod
    def initialise(self, data: TrainingSet) -> None:
        """Set the initial parameters, and keep what `train_epoch` needs of the data.

        A choice on which the best number of epochs depends belongs in `self.settings`, from which
        refits and updates start.
        """

    @abstractmethod
    def train_epoch(self, epoch: int, threads: int) -> None:
        """Run epoch number `epoch`, counted from 0."""

    @abstractmethod
    def predict(self, query: Query, threads: int) -> Prediction:
        """Predict each pair of the query, whose users and items may be UNKNOWN."""

    def is_sound(self) -> bool:
        """Whether training has not diverged."""
        # The padded arrays behind the views are several times quicker to scan.
        stores = [one if one.base is None else one.base for one in self.parameters.values()]
        learned = {id(store): store for store in stores if store.dtype == np.float32}
        return all(map(is_bounded, learned.values()))

    def for_users(self, count: int) -> Self:
        """A shallow copy, from which `fold_in` starts."""
        twin = copy(self)
        twin.shape = replace(self.shape, users=count)
        return twin

    def of_users(self, kept: Array) -> Self:
        """A copy, ready to predict, with only the users of these rising numbers.

        It is loaded as a model of fewer users, which shows the axes that run over users.
        """
        count = self.shape.users
        stored = self.stored | effects_of_users(self.stored, self.shape.features.groupings, kept)

        def fill(arrays: dict[str, Array]) -> None:
            for name, array in arrays.items():
                old = stored[name]
                for axis in np.flatnonzero(np.not_equal(old.shape, array.shape)):
                    old = old.take(np.append(kept, np.arange(count, old.shape[axis])), axis)
                array[...] = old

        sizes = {name: array.shape for name, array in stored.items()}
        return self.load(self.settings, replace(self.shape, users=len(kept)), sizes, fill)

    def random(self, *purpose: int) -> np.random.Generator:
        return self.settings.random(*purpose)

    def from_distribution(self, probabilities: Array) -> Prediction:
        return Prediction.of(probabilities, self.shape.scale, self.level_weights)


def shares_of(variances: dict[str, float], total: float) -> dict[str, float]:
    """Parts that partly cancel have more variance than their sum, and then share the whole."""
    total = max(total, sum(variances.values()), 1e-9)
    return {title: variance / total for title, variance in variances.items()}


def is_bounded(array: Array) -> bool:
    """A part at a time, so that the second look finds it in the cache."""
    flat = array.ravel()
    parts = (flat[part] for part in chunks(len(flat), CACHED))
    return all(part.min(initial=0) > -RUNAWAY and part.max(initial=0) < RUNAWAY for part in parts)


def fill_normal(array: Array, stdev: float, random: np.random.Generator) -> None:
    """Fill an array a slice at a time, so that no second copy of it is ever held."""
    rows = max(1, (1 << 20) * len(array) // max(array.size, 1))
    for start in range(0, len(array), rows):
        part = array[start : start + rows]
        part[...] = random.standard_normal(part.shape, dtype=np.float32) * np.float32(stdev)


def blend(array: Array, rows: Array, learned: Array, share: Array | float) -> None:
    """Move these rows of an array a share of the way to `learned`, which has one row for each."""
    array[rows] += share * (learned - array[rows])


def row_bytes(factors: int) -> int:
    """The size of a kernel's row: the factors and a bias, padded to whole cache lines."""
    return (factors // LANES + 1) * LANES * 4
