"""The baseline of lists: everyone is offered the most rated items that they lack."""

from typing import Any

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.rankers.base import Ranker, RankerData, Users


class Popularity(Ranker):
    title = "Popularity"

    @classmethod
    def learn(cls, settings: Any, data: RankerData) -> dict[str, Array]:
        return {"counts": data.item_support}

    def scores(self, users: Users) -> Array:
        return np.tile(self.parameters["counts"], (len(users), 1))

    def fits(self, item_count: int, level_count: int) -> bool:
        return bool(self.parameters["counts"].shape == (self.item_count,))
