"""Turning what callers pass into what the library takes."""

from collections.abc import Iterable
from os import PathLike

from ordrec_cli.errors import OrdrecError
from ordrec_cli.io.array_cells import as_text

File = str | PathLike[str]
Ids = Iterable[object]  # compared as text, so 196 finds "196"


def as_ids(values: Ids, name: str) -> list[str]:
    """Ids as a table's reader would give them. One id stands for a list of one."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        values = [values]
    return as_text(values, name)


def as_pairs(users: Ids, items: Ids) -> tuple[list[str], list[str]]:
    users, items = as_ids(users, "users"), as_ids(items, "items")
    if len(users) != len(items):
        raise OrdrecError(f"There are {len(users):,} users but {len(items):,} items. Give pairs.")
    return users, items
