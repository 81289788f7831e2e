"""What the blend found in its data, which decides the signals that it has."""

from typing import Self

import numpy as np
from pydantic import Field

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.events import Events
from ordrec_cli.data.scale import Scale
from ordrec_cli.models.liking import default_liked
from ordrec_cli.rankers.svd import pair_weights
from ordrec_cli.system.settings import Checked

MOST_KINDS = 5


class BlendSettings(Checked):
    liked: int = Field(ge=0)  # the lowest liked level
    kinds: tuple[int, ...] = Field(min_length=1)  # the kind of action that each level counts as
    ordered: bool  # whether any user has more than one basket
    repeats: bool  # whether a user's own items are candidates

    @classmethod
    def of(cls, events: Events, scale: Scale, repeats: bool) -> Self:
        """A few named levels are each a kind. Others are disliked, middling or liked."""
        liked, kinds = default_liked(scale), np.arange(len(scale))
        if scale.numeric or len(scale) > MOST_KINDS:
            kinds = (scale.points >= scale.points[[0, -1]].mean()).astype(int) + (kinds >= liked)
        kinds = np.unique(kinds, return_inverse=True)[1].tolist()
        ordered = bool(events.basket_ages.any())
        return cls(liked=liked, kinds=kinds, ordered=ordered, repeats=repeats)

    @property
    def kind_count(self) -> int:
        """The kinds that have signals of their own: none where there is only one."""
        count = len(set(self.kinds))
        return count if count > 1 else 0

    def masks_by_kind(self, events: Events) -> list[Array]:
        kinds = np.array(self.kinds, np.uint8)[events.levels]
        return [kinds == kind for kind in range(self.kind_count)]

    def weights(self, events: Events) -> Array:
        """1 for a liked event and ½ for another, times log₂(1 + its count)."""
        weights = pair_weights(events.levels, self.liked)
        if events.amounts is not None:
            weights *= np.log2(1 + events.amounts.clip(0.1, 1e6))
        return weights
