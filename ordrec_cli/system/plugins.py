"""Finding a class by name, among ours and those that other packages register."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from ordrec_cli.errors import OrdrecError


@cache
def registered(group: str) -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=group)}


def named_class(name: str, noun: str, own: Mapping[str, type], base: type) -> Any:
    """Another package's class is imported only when it is asked for, and cannot replace ours.

    That package names it in the entry point group `ordrec.<noun>s`.
    """
    if name in list(own):  # not the dict, as a config may give a name that has no hash
        return own[name]
    outside = registered(f"ordrec.{noun}s")
    if name not in list(outside):
        raise OrdrecError(
            f"There is no {noun} {name!r}. Choose from {', '.join({**own, **outside})}, "
            "or install the package that provides it."
        )
    point = outside[name]
    try:
        kind = point.load()
    except Exception as error:  # another package's code may raise anything
        raise OrdrecError(f"Cannot load the {noun} {name} from {point.value}: {error}.") from error
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise OrdrecError(
            f"The {noun} {name} is {point.value}, which is not a subclass of {base.__name__}."
        )
    return kind
