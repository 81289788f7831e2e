"""What a server is told after its model was made."""

from typing import Literal, NamedTuple

Kind = Literal["event", "item", "deletion", "erased"]  # an event is erased with its user
Cell = str | float | None  # an attribute's new value; None empties it
ItemChange = tuple[str, dict[str, Cell]]


class Event(NamedTuple):
    user: str
    item: str
    level: str | None  # a label of the scale, or None for "not rated"
    time: float | None  # as its sender gave it, in seconds
    received: float | None  # None in a history, which is not stored


class Entry(NamedTuple):
    """A row of the store's log, without what an event says."""

    position: int
    kind: Kind
    user_hash: bytes
    item: str
    attributes: dict[str, Cell]
