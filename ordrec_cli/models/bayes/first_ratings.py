"""What a pair says about an item with no ratings: that this user chose to rate it.

A rated item's prior mean holds n^(-1/2)·Σ x_u over its raters. An unrated item's holds the average
of that sum among the rarely rated items, which have about k ratings. A prediction for user u
supposes that u is one of those k raters, and so adds

    shift_u = (x_u − x̄)·(p_u, 1)/√k

to the score, where x̄ belongs to their average rater. Some users like the obscure items that they
pick, and others do not. The same holds for a user with no ratings, with the sides exchanged.
"""

from copy import copy
from typing import Self

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.query import Query
from ordrec_cli.models.base import Shape
from ordrec_cli.models.bayes.attributes import described_sides

_OTHER = {"user": "item", "item": "user"}


class FirstRatings:
    """For each side with attributes: which ids are unrated, and the other side's mean shifts."""

    def __init__(self, shape: Shape) -> None:
        rows = {"user": shape.users + 1, "item": shape.items + 1}
        entities = [entity for entity, _, _ in described_sides(shape)]
        self.unrated = {entity: np.ones(rows[entity], np.float32) for entity in entities}
        self.shifts = {entity: np.zeros(rows[_OTHER[entity]], np.float32) for entity in entities}

    @property
    def parameters(self) -> dict[str, Array]:
        return {f"{entity}_unrated": array for entity, array in self.unrated.items()} | {
            f"{entity}_first_shifts": array for entity, array in self.shifts.items()
        }

    def of(self, query: Query, shifts: dict[str, Array] | None = None) -> Array:
        """Each pair's shift, from the posterior means or else from one sweep's `shifts`."""
        numbers, total = (
            {"user": query.users, "item": query.items},
            np.zeros(len(query), np.float32),
        )
        for entity, values in (shifts or self.shifts).items():
            total += self.unrated[entity][numbers[entity]] * values[numbers[_OTHER[entity]]]
        return total

    def add_to(self, scores: Array, users: Array) -> None:
        """Add the shifts to [user, item], for these users and all known items."""
        if "user" in self.shifts:
            scores[self.unrated["user"][users] > 0] += self.shifts["user"][:-1]
        if "item" in self.shifts:
            scores += self.shifts["item"][users, None] * self.unrated["item"][:-1]

    def extended(self, users: int, items: int) -> Self:
        """With more ids, which are like the unknown one."""
        twin, more = copy(self), {"user": (0, users), "item": (0, items)}
        twin.unrated = {o: np.pad(old, more[o], "edge") for o, old in self.unrated.items()}
        twin.shifts = {o: np.pad(old, more[_OTHER[o]], "edge") for o, old in self.shifts.items()}
        return twin

    def for_new_users(self, counts: Array) -> Self:
        """Other users, with these numbers of ratings. Their x_u are not known."""
        twin = self.extended(0, 0)
        if "user" in self.unrated:
            twin.unrated["user"] = np.append(counts == 0, True).astype(np.float32)
        if "item" in self.shifts:
            twin.shifts["item"] = np.zeros(len(counts) + 1, np.float32)
        return twin
