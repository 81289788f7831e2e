"""Users' and items' ids, and the numbers that stand for them."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.errors import OrdrecError

MAX_IDS = 2**28  # a user, an item and a level share one 64-bit sort key
UNKNOWN = -1  # the number of an id that a map does not hold


def abridged(texts: Sequence[str], separator: str = ", ") -> str:
    """The first few texts and the last, for a repr."""
    shown = texts if len(texts) <= 6 else [*texts[:3], "...", texts[-1]]
    return separator.join(text if len(text) <= 30 else f"{text[:27]}..." for text in shown)


class IdMap:
    """Text ids, numbered from 0 in the order given."""

    def __init__(self, ids: Sequence[str]) -> None:
        if len(ids) > MAX_IDS:
            raise OrdrecError(f"{len(ids):,} distinct ids is past the limit of {MAX_IDS:,}.")
        self.ids = list(ids)

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<IdMap of {len(self):,} ids: {abridged(self.ids)}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, IdMap) and self.ids == other.ids

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {text: number for number, text in enumerate(self.ids)}

    @cached_property
    def array(self) -> Array:
        return np.array(self.ids, dtype=object)

    def extended(self, ids: Iterable[str]) -> "IdMap":
        """These ids, and after them those of the distinct `ids` that are new."""
        new = [one for one in ids if one not in self._numbers]
        return IdMap([*self.ids, *new]) if new else self

    def numbers(self, ids: Iterable[object]) -> Array:
        """Each id's number, or UNKNOWN. Ids are compared as text, so 196 finds "196"."""
        find = self._numbers.get
        return np.fromiter((find(str(one), UNKNOWN) for one in ids), dtype=np.int32)
