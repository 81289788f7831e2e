"""What a reader of any format hands to the conversion."""

from dataclasses import dataclass, replace
from typing import Self

from ordrec_cli.ratings import Array, IdMap, Scale


@dataclass(frozen=True, eq=False)
class RatingRows:
    """Parallel arrays in the source's order. A user may still have rated an item twice."""

    user_ids: IdMap
    item_ids: IdMap
    scale: Scale
    users: Array  # int32
    items: Array  # int32
    levels: Array  # uint8
    times: Array | None = None  # any numbers that rise with time; NaN where unreadable
    parts: Array | None = None  # uint8 positions in SPLITS, where the source is already split
    time_problem: str = ""  # why some times are NaN, which matters only if they are used
    summary: tuple[str, ...] = ()
    caveats: tuple[str, ...] = ()  # how `parts` departs from the paper's protocol

    def __len__(self) -> int:
        return len(self.users)

    def where(self, kept: Array) -> Self:
        return replace(
            self,
            users=self.users[kept],
            items=self.items[kept],
            levels=self.levels[kept],
            times=None if self.times is None else self.times[kept],
            parts=None if self.parts is None else self.parts[kept],
        )
