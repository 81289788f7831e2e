"""What every model offers to training, prediction and storage."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Generic, Literal, TypeVar

import numpy as np
from pydantic import Field

from ordrec_cli.metrics import Prediction
from ordrec_cli.ratings import Array, Ratings, Scale
from ordrec_cli.settings import Checked

MAX_FACTORS = 2000
MAX_EPOCHS = 100_000


class Step(Checked):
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
    patience: int = Field(default=6, ge=1)  # epochs with no gain on validation before stopping
    # What chooses epochs and rates. None is RMSE, or NLL on a scale without numbers.
    metric: Literal["rmse", "mae", "fcp", "nll", "ndcg"] | None = None

    @property
    def steps(self) -> dict[str, Step]:
        """The types of parameter that have a rate and a penalty."""
        return {name: value for name, value in self if isinstance(value, Step)}


@dataclass(frozen=True)
class Shape:
    users: int
    items: int
    scale: Scale


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """All that a model may see. `held_out` are the other splits' pairs, with no ratings."""

    shape: Shape
    ratings: Ratings
    held_out: tuple[Ratings, ...] = ()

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
    """A model starts as zeros of the right shapes; `start` or a saved file fills them.

    Arrays over users or items have one more row than `parameters` shows. That last row stands for
    an unknown id, so the number UNKNOWN = −1 indexes it.
    """

    title: ClassVar[str]
    settings_class: ClassVar[type[Settings]]
    has_distribution: ClassVar[bool] = True

    def __init__(self, settings: SettingsT, shape: Shape) -> None:
        self.settings = settings
        self.shape = shape
        self.parameters: dict[str, Array] = {}  # views of what is saved
        self.training_state: dict[str, Array] = {}  # what else a resumed run needs

    @classmethod
    def check_scale(cls, settings: SettingsT, scale: Scale) -> None:
        """Raise OrdrecError if the model cannot learn on this scale."""

    @classmethod
    @abstractmethod
    def memory(cls, settings: SettingsT, shape: Shape, ratings: int) -> int:
        """The bytes that training takes beside the data, with the copy of the best epoch."""

    @abstractmethod
    def start(self, data: TrainingSet) -> None:
        """Set the initial parameters, and keep what `train_epoch` needs of the data."""

    @abstractmethod
    def train_epoch(self, epoch: int, threads: int) -> None:
        """Run epoch number `epoch`, counted from 0."""

    @abstractmethod
    def refresh(self, threads: int) -> None:
        """Bring what `predict` reads up to date with the epochs run so far."""

    @abstractmethod
    def predict(self, users: Array, items: Array, threads: int) -> Prediction:
        """Predict for parallel arrays of user and item numbers, which may be UNKNOWN."""

    def random(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, *purpose])

    def rows_of(self, users: Array, items: Array) -> tuple[Array, Array]:
        """Row numbers that the kernels can trust."""
        return (
            np.asarray(users % (self.shape.users + 1), dtype=np.int32),
            np.asarray(items % (self.shape.items + 1), dtype=np.int32),
        )

    def from_distribution(self, probabilities: Array) -> Prediction:
        points = self.shape.scale.points
        # Not `@`: BLAS rounds a row by its place in the batch, and would break exact ties.
        expected = np.einsum("ns,s->n", probabilities, points)
        return Prediction(expected.clip(points[0], points[-1]), expected, probabilities)


def fill_normal(array: Array, stdev: float, random: np.random.Generator) -> None:
    """Fill an array a slice at a time, so that no second copy of it is ever held."""
    rows = max(1, (1 << 20) * len(array) // max(array.size, 1))
    for start in range(0, len(array), rows):
        part = array[start : start + rows]
        part[...] = random.standard_normal(part.shape, dtype=np.float32) * np.float32(stdev)


def row_bytes(factors: int) -> int:
    """The size of a kernel's row: the factors and a bias, padded to whole cache lines."""
    return (factors + 16) // 16 * 64
