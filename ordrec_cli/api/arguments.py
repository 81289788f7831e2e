"""Turning what callers pass into what the library takes."""

from collections.abc import Iterable
from os import PathLike

import numpy as np

from ordrec_cli.errors import OrdrecError
from ordrec_cli.io.array_cells import as_text

File = str | PathLike[str]
Ids = Iterable[object] | int | float  # compared as text, so 196 finds "196"


def is_single(values: object) -> bool:
    """Whether this is one id or number, and not a collection of them."""
    scalar = isinstance(values, str | bytes) or getattr(values, "ndim", None) == 0
    return scalar or not isinstance(values, Iterable)


def as_ids(values: Ids, name: str) -> list[str]:
    """Ids as a table's reader would give them. One id stands for a list of one."""
    if isinstance(values, np.ndarray):
        return as_text(np.atleast_1d(values), name)
    return as_text([values] if is_single(values) else values, name)


def as_pairs(users: Ids, items: Ids) -> tuple[list[str], list[str]]:
    """A single id is paired with each of the others."""
    who, what = as_ids(users, "users"), as_ids(items, "items")
    if is_single(users):
        who *= len(what)
    elif is_single(items):
        what *= len(who)
    if len(who) != len(what):
        raise OrdrecError(
            f"There are {len(who):,} users but {len(what):,} items. Give pairs, or one id that is "
            "not in a list."
        )
    return who, what
