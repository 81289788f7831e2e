"""What stands in for the rating model where only lists are wanted, as in a log without levels."""

from typing import NoReturn, Self

from pydantic import Field

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.query import Query
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.errors import OrdrecError
from ordrec_cli.models.base import Model, Settings, TrainingSet


class NoSettings(Settings):
    factors: int = Field(default=0, ge=0, le=0)
    epochs: int = Field(default=1, ge=1, le=1)


class NoRatings(Model[NoSettings]):
    title = "No rating model"
    settings_class = NoSettings
    has_distribution, chooses_epochs, fixed_factors = False, False, True

    @property
    def parameters(self) -> dict[str, Array]:
        return {}

    def initialise(self, data: TrainingSet) -> None:
        pass

    def train_epoch(self, epoch: int, threads: int) -> None:
        pass

    def predict(self, query: Query, threads: int) -> NoReturn:
        raise self.refusal("predict ratings")

    def fold_in(self, ratings: Ratings, epochs: int, threads: int) -> Self:
        return self.for_users(ratings.user_count)

    def refusal(self, action: str) -> OrdrecError:
        cause = "its log has no levels" if len(self.shape.scale) == 1 else "it has no rating model"
        return OrdrecError(f"This model cannot {action}, since {cause}. It only makes lists.")
