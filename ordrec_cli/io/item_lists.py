"""Lists of items that users give: one for everyone, or one for each user."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ordrec_cli.data.ids import UNKNOWN, IdMap
from ordrec_cli.errors import OrdrecError
from ordrec_cli.io.cells import Coded
from ordrec_cli.io.database import Database, open_database
from ordrec_cli.io.frames import open_frame
from ordrec_cli.io.options import ReadOptions
from ordrec_cli.io.roles import simplified, usual_names
from ordrec_cli.io.sources import open_file
from ordrec_cli.io.tables import Opened, empty, load_table

_ITEM_NAMES = [*usual_names("item"), "items", "id"]


@dataclass(frozen=True)
class _Expected:
    least_width: int

    def is_header(self, cells: Sequence[str]) -> bool:
        return self.least_width > 1 and _position(cells, _ITEM_NAMES) is not None

    def accepts_header(self, cells: Sequence[str], above_numbers: bool) -> bool:
        return self.least_width > 1 and above_numbers


def read_item_list(
    source: Any, name: str, known: IdMap, encoding: str
) -> tuple[Coded | None, Coded]:
    """The users, if the table has a column of them, and the items. `name` is for a data frame."""
    with open_database() as database:
        if not isinstance(source, str | PathLike):
            return _read_table(database, open_frame(source, name), known)
        # An id may hold spaces and commas, so whole lines are tried before they are split.
        path, lines = Path(source), ReadOptions(encoding=encoding, delimiter="tab")
        opened = open_file(database, path, name, _Expected(1), lines)
        if len(opened.columns) == 1:
            table = load_table(database, opened, [0])
            ids = table.cells[0].coded.strings()
            if ids and simplified(ids[0]) in _ITEM_NAMES and not _any_known(ids[:1], known):
                del ids[0]
            if not ids or _any_known(ids, known):
                table.refuse([])
                return None, Coded.of(np.arange(len(ids)), ids)
        options = ReadOptions(encoding=encoding)
        return _read_table(database, open_file(database, path, name, _Expected(2), options), known)


def _read_table(database: Database, opened: Opened, known: IdMap) -> tuple[Coded | None, Coded]:
    user = _position(opened.names or (), usual_names("user"))
    item = _position(opened.names or (), _ITEM_NAMES)
    doubtful = item is None and len(opened.columns) > 1
    roles = {"item": item or 0} | ({} if user is None else {"user": user})
    table = load_table(database, opened, [*roles.values(), *([1] if doubtful else [])])
    if user == roles["item"] or (doubtful and _any_known(table.cells[1].coded.texts, known)):
        raise OrdrecError(
            f"Cannot tell which column of {opened.name} holds the items. Head it item and, if each "
            "user has a list, head the users' column user."
        )
    table.refuse([empty(table.cells[n], role) for role, n in roles.items()])
    return None if user is None else table.cells[user].coded, table.cells[item or 0].coded


def _position(names: Sequence[str], usual: Sequence[str]) -> int | None:
    plain = [simplified(name) for name in names]
    return next((plain.index(name) for name in usual if name in plain), None)


def _any_known(ids: Sequence[str], known: IdMap) -> bool:
    return bool((known.numbers(ids) != UNKNOWN).any())
