"""Users' and items' ids, and the numbers that stand for them."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import repeat

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.errors import OrdrecError

MAX_IDS = 2**28  # a user, an item and a level share one 64-bit sort key
UNKNOWN = -1  # the number of an id that a map does not hold


def abridged(texts: Sequence[str], separator: str = ", ") -> str:
    """The first few texts and the last, for a repr."""
    shown = texts if len(texts) <= 6 else [*texts[:3], "...", texts[-1]]
    return separator.join(text if len(text) <= 30 else f"{text[:27]}..." for text in shown)


def _plain(text: str) -> str:
    """Without what exports change: 3.0 or 3e+00 for 3, True for true, Unicode's form, IMDb's tt."""
    if text in ("True", "TRUE", "False", "FALSE"):
        return text.lower()
    if not text.isascii():
        return unicodedata.normalize("NFC", text)
    if "+" in text and re.fullmatch(r"\d(\.\d+)?[eE]\+0[0-5]", text):  # larger ones may be rounded
        return repr(float(text)).removesuffix(".0")
    if "." in text or text.startswith("tt"):
        return re.sub(r"^(-?\d+)\.0+$|^tt(\d{7,8})$", r"\1\2", text)
    return text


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
        return np.fromiter(map(find, map(str, ids), repeat(UNKNOWN)), np.int32)

    @cached_property
    def _plain_numbers(self) -> dict[str, int]:
        return {_plain(text): n for n, text in enumerate(self.ids) if _plain(text) != text}

    def _found(self, text: str) -> int:
        if (number := self._numbers.get(text)) is not None:
            return number
        plain = _plain(text)
        return self._numbers.get(plain, self._plain_numbers.get(plain, UNKNOWN))

    def find(self, ids: Sequence[str]) -> Array:
        """`numbers` for ids from another file. An exact match comes first, and then 3.0 finds 3."""
        return np.fromiter(map(self._found, ids), np.int32, len(ids))

    def spelled(self, ids: Sequence[str], new_too: bool = False) -> list[str]:
        """Each id as this map spells it. `new_too` makes a new 3.0 a 3, beside ids such as 2."""
        plain = new_too and any(map(str.isdecimal, self.ids)) and not self._plain_numbers
        return [
            self.ids[n] if (n := self._found(one)) != UNKNOWN else _plain(one) if plain else one
            for one in ids
        ]
