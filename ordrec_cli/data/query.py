"""What a model is asked."""

from dataclasses import dataclass
from typing import Self

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import NO_COLUMNS, RatingColumns
from ordrec_cli.data.ratings import Ratings


@dataclass(frozen=True, eq=False)
class Query:
    """Pairs of a user's and an item's number, either of which may be UNKNOWN."""

    users: Array
    items: Array
    columns: RatingColumns = NO_COLUMNS  # their times and context, where known

    @classmethod
    def of(cls, ratings: Ratings) -> Self:
        """The pairs of some ratings, without their levels."""
        return cls(ratings.users, ratings.items, ratings.columns)

    def __len__(self) -> int:
        return len(self.users)

    def take(self, rows: Array | slice) -> Self:
        return type(self)(self.users[rows], self.items[rows], self.columns.take(rows))
