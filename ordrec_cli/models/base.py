"""What every model offers to training, prediction and storage."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Generic, Literal, Self, TypeVar

import numpy as np
from pydantic import Field

from ordrec_cli._kernels.limits import LANES, MAX_FACTORS
from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import Part
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.query import Query
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.data.scale import Scale
from ordrec_cli.errors import OrdrecError
from ordrec_cli.models.features import NO_FEATURES, Features
from ordrec_cli.models.features.attributes import Encoded
from ordrec_cli.system.settings import Checked

MAX_EPOCHS = 100_000
RUNAWAY = 1e3  # no sound float32 parameter comes near this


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


@dataclass(frozen=True, eq=False)
class WarmStart:
    """How an earlier model is taken up. Its users and items keep their numbers; new ones follow."""

    epochs: int  # that it was trained for
    repeated: tuple[int, ...]  # the numbers of those that are run again
    users: Array  # the numbers of those whose ratings it learned from
    items: Array
    new: Ratings  # those that it has not seen, with the changed ones
    pace: float = 1.0  # multiplies the learning rates of the repeated epochs

    def kept(self, decay: float) -> float:
        """The share of all the learning rates that the repeated epochs do not take again."""
        rates = decay ** np.arange(self.epochs)
        return float(1 - self.pace * rates[list(self.repeated)].sum() / rates.sum())


SettingsT = TypeVar("SettingsT", bound=Settings)


class Model(ABC, Generic[SettingsT]):
    """A model comes from `start`, ready to train, or from `load`, ready only to predict.

    The constructor is their shared first step, and makes zeros of the right shapes.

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
    def load(
        cls,
        settings: SettingsT,
        shape: Shape,
        sizes: Mapping[str, tuple[int, ...]],
        fill: Callable[[dict[str, Array]], None],
    ) -> Self:
        """`fill` copies a file's arrays into those that it is given, which must match them."""
        model = cls(settings, shape)
        model.resize(sizes)
        fill(model.stored)
        return model

    def resize(self, sizes: Mapping[str, tuple[int, ...]]) -> None:
        """Before loading: match the stored arrays whose shapes depend on the training data."""

    @property
    @abstractmethod
    def parameters(self) -> dict[str, Array]:
        """Views, not copies, of what `predict` and `fold_in` read."""

    @property
    def stored(self) -> dict[str, Array]:
        return self.parameters | {"level_weights": self.level_weights}

    @classmethod
    def check_scale(cls, settings: SettingsT, scale: Scale) -> None:
        """Raise OrdrecError if the model cannot learn on this scale."""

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

    def least_update_epochs(self) -> int:
        """The fewest epochs in which `warm_start` from this model can take in new ratings."""
        return 2

    def warm_start(self, earlier: Self, start: WarmStart, data: TrainingSet, threads: int) -> bool:
        """Move a started model to `earlier`, less what the repeated epochs will learn again.

        A model that cannot returns False, and an update then trains it from the beginning.
        """
        return False

    def settle(self, earlier: Self, start: WarmStart, threads: int) -> None:
        """After a warm start's epochs and before `finish`: undo what repeating them distorts."""

    @abstractmethod
    def train_epoch(self, epoch: int, threads: int) -> None:
        """Run epoch number `epoch`, counted from 0."""

    def refresh(self, threads: int) -> None:
        """Bring what `predict` reads up to date with the epochs run so far."""

    def finish(self, data: TrainingSet, threads: int) -> None:
        """Learn whatever comes after the epochs, once the parameters are the kept epoch's."""

    @abstractmethod
    def predict(self, query: Query, threads: int) -> Prediction:
        """Predict each pair of the query, whose users and items may be UNKNOWN."""

    def fold_in(self, ratings: Ratings, epochs: int, threads: int) -> Self:
        """A model of the users of `ratings` alone, which shares this one's item parameters.

        `epochs` is how long this model was trained.
        """
        raise OrdrecError(f"{self.title} cannot take in new users. Train it again with them.")

    def extended(self, users: Encoded, items: Encoded) -> Self:
        """A model with these users and items after its own, known only by their attributes.

        Only a model whose features have attributes is asked for this. Its UNKNOWN rows stay last.
        """
        raise NotImplementedError

    def fold_in_described(
        self, ratings: Ratings, users: Encoded, epochs: int, threads: int
    ) -> Self:
        """`fold_in` for users with attributes, of which a model may make no use."""
        return self.fold_in(ratings, epochs, threads)

    def explained(self) -> dict[str, float]:
        """For each attribute and grouping, by title, its share of the variance of the scores."""
        return {}

    def predict_validation(self, query: Query, threads: int) -> Prediction:
        """Predict TrainingSet.validation. It is called once after each epoch and its `refresh`."""
        return self.predict(query, threads)

    def factor_rows(self, users: Array, items: Array) -> tuple[Array, Array] | None:
        """The users' [pair, factor] and the items' [pair, ..., factor], if the model has factors.

        Training watches them grow, to tell an early plateau from the end.
        """
        return None

    def all_factors(self) -> tuple[Array, Array] | None:
        """Copies of all `factor_rows`. An item with one score has one row."""
        found = self.factor_rows(np.arange(self.shape.users), np.arange(self.shape.items))
        if found is None:
            return None
        users, items = found
        return users, items[:, 0] if items.ndim == 3 and items.shape[1] == 1 else items

    def user_thresholds(self, item_counts: Array) -> Array | None:
        """[user, threshold]: t_r − y for the average item, if the model has thresholds.

        The average is over the items' parameters, weighted by their numbers of ratings. The user's
        bias is folded in, so users can be compared: higher thresholds mean lower ratings. Time and
        context are left out.
        """
        return None

    def level_probabilities(self, thresholds: Array) -> Array:
        """[..., level]: the distributions that some rows of `user_thresholds` give."""
        return np.diff(self.noise_cdf(thresholds), axis=-1, prepend=0, append=1)

    def noise_cdf(self, distances: Array) -> Array:
        """P(rating ≤ r) from t_r − y, in a model that has thresholds."""
        raise NotImplementedError

    def diagnostics(self) -> dict[str, float]:
        """Figures that `train` and `info` show about the trained model."""
        return {}

    def ranking_scores(self, users: Array) -> Array | None:
        """[user, item]: a number with which every measure of a good rating rises, if there is one.

        It may be off by rounding, and need only hold within each of the `ranking_groups`.
        """
        return None

    @property
    def has_one_order(self) -> bool:
        """Whether every measure of a good rating puts all the items in the same order."""
        scored = self.ranking_scores(np.zeros(0, int)) is not None
        return scored and len(np.unique(self.ranking_groups())) == 1

    def ranking_groups(self) -> Array:
        """A label for each item. `ranking_scores` compares the items that have the same."""
        return np.zeros(self.shape.items)

    def is_sound(self) -> bool:
        # The padded arrays behind the views are several times quicker to scan.
        stores = [one if one.base is None else one.base for one in self.parameters.values()]
        learned = {id(store): store for store in stores if store.dtype == np.float32}
        return all(map(is_bounded, learned.values()))

    def for_users(self, count: int) -> Self:
        """A shallow copy, from which `fold_in` starts."""
        twin = copy(self)
        twin.shape = replace(self.shape, users=count)
        return twin

    def random(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, *purpose])

    def rows_of(self, query: Query) -> tuple[Array, Array]:
        """Row numbers that the kernels can trust."""
        return (
            np.asarray(query.users % (self.shape.users + 1), dtype=np.int32),
            np.asarray(query.items % (self.shape.items + 1), dtype=np.int32),
        )

    def from_distribution(self, probabilities: Array) -> Prediction:
        return Prediction.of(probabilities, self.shape.scale, self.level_weights)


def shares_of(variances: dict[str, float], total: float) -> dict[str, float]:
    """Parts that partly cancel have more variance than their sum, and then share the whole."""
    total = max(total, sum(variances.values()), 1e-9)
    return {title: variance / total for title, variance in variances.items()}


def is_bounded(array: Array) -> bool:
    return bool(array.min(initial=0) > -RUNAWAY and array.max(initial=0) < RUNAWAY)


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
