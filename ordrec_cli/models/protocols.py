"""What a rating model may offer beyond `Model`. Callers ask with `isinstance`.

A model has a protocol if it has all of its methods. Ours also name theirs as base classes, so that
the type checker holds them to it.
"""

from dataclasses import dataclass
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.query import Query
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.data.scale import Scale
from ordrec_cli.models.base import Shape, TrainingSet
from ordrec_cli.models.features.attributes import Encoded

# Training, in the order of the calls


@runtime_checkable
class ChecksScale(Protocol):
    @classmethod
    def check_scale(cls, settings: Any, scale: Scale) -> None:
        """Raise OrdrecError if the model cannot learn on this scale."""


@runtime_checkable
class Refreshes(Protocol):
    def refresh(self, threads: int) -> None:
        """Bring what `predict` reads up to date with the epochs run so far."""


@runtime_checkable
class AveragesEpochs(Protocol):
    def predict_validation(self, query: Query, threads: int) -> Prediction:
        """Predict TrainingSet.validation in place of `predict`, once after each epoch."""


@runtime_checkable
class Finishes(Protocol):
    def finish(self, data: TrainingSet, threads: int) -> None:
        """Learn whatever comes after the epochs, once the parameters are the kept epoch's."""


# New ratings, users and items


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


@runtime_checkable
class Updatable(Protocol):
    """An update trains any other model again from the beginning."""

    def warm_start(self, earlier: Any, start: WarmStart, data: TrainingSet, threads: int) -> bool:
        """Move a started model to `earlier`, less what the repeated epochs will learn again.

        Returns whether it could.
        """


@runtime_checkable
class Settles(Protocol):
    def settle(self, earlier: Any, start: WarmStart, threads: int) -> None:
        """After a warm start's epochs and before `finish`: undo what repeating them distorts."""


@runtime_checkable
class FoldsIn(Protocol):
    def fold_in(self, ratings: Ratings, epochs: int, threads: int) -> Self:
        """A model of the users of `ratings` alone, which shares this one's item parameters.

        `epochs` is how long this model was trained.
        """


@runtime_checkable
class UsesFeatures(FoldsIn, Protocol):
    """A model that learns from time, context and attributes, and so has the setting `use`."""

    def extended(self, users: Encoded, items: Encoded) -> Self:
        """A model with these users and items after its own, known only by their attributes.

        Its UNKNOWN rows stay last.
        """

    def fold_in_described(
        self, ratings: Ratings, users: Encoded, epochs: int, threads: int
    ) -> Self:
        """`fold_in` for users with attributes."""

    def explained(self) -> dict[str, float]:
        """For each attribute and grouping, by title, its share of the variance of the scores."""


# What a trained model can show


@runtime_checkable
class HasFactors(Protocol):
    def all_factors(self) -> tuple[Array, Array]:
        """Copies of the users' [user, factor] and the items' [item, ..., factor]."""


@runtime_checkable
class HasFactorRows(HasFactors, Protocol):
    """One set of factors. Training watches them grow, to tell an early plateau from the end."""

    shape: Shape

    def factor_rows(self, users: Array, items: Array) -> tuple[Array, Array]:
        """These users' [user, factor], and these items' [item, score, factor]."""

    def all_factors(self) -> tuple[Array, Array]:
        users, items = self.factor_rows(np.arange(self.shape.users), np.arange(self.shape.items))
        return users, items[:, 0] if items.shape[1] == 1 else items


@runtime_checkable
class HasThresholds(Protocol):
    def user_thresholds(self, item_counts: Array) -> Array:
        """[user, threshold]: t_r − y for the average item.

        The average is over the items' parameters, weighted by their numbers of ratings. The user's
        bias is folded in, so users can be compared: higher thresholds mean lower ratings. Time and
        context are left out.
        """

    def noise_cdf(self, distances: Array) -> Array:
        """P(rating ≤ r) from t_r − y."""


def level_probabilities(model: HasThresholds, thresholds: Array) -> Array:
    """[..., level]: the distributions that some rows of `user_thresholds` give."""
    return np.diff(model.noise_cdf(thresholds), axis=-1, prepend=0, append=1)


@runtime_checkable
class ScoresItems(Protocol):
    """One score for each item, which spares a list most of its predictions."""

    def ranking_scores(self, users: Array) -> Array | None:
        """[user, item]: a number with which every measure of a good rating rises.

        It may be off by rounding. None if the model's settings leave it no such number.
        """


@runtime_checkable
class ScoresItemGroups(ScoresItems, Protocol):
    def ranking_groups(self) -> Array:
        """A label for each item. `ranking_scores` compares only the items that have the same."""


@runtime_checkable
class HasDiagnostics(Protocol):
    def diagnostics(self) -> dict[str, float]:
        """Figures that `train` and `info` show about the trained model."""
