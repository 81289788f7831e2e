"""Lists of items that users give: one for everyone, or one for each user."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from ordrec_cli.data.ids import UNKNOWN, IdMap
from ordrec_cli.errors import OrdrecError
from ordrec_cli.io.columns.cells import Coded
from ordrec_cli.io.columns.roles import simplified, usual_names
from ordrec_cli.io.columns.tables import empty, load_table
from ordrec_cli.io.options import ReadOptions
from ordrec_cli.io.readers.schema import Schema
from ordrec_cli.io.sources.files import open_source
from ordrec_cli.io.sources.source import Source


@dataclass(frozen=True)
class _ListHeader:
    least_width: int
    item_names: Sequence[str]

    def is_header(self, cells: Sequence[str]) -> bool:
        return self.least_width > 1 and _position(cells, self.item_names) is not None

    def accepts_header(self, cells: Sequence[str], above_numbers: bool) -> bool:
        return self.least_width > 1 and above_numbers


def read_item_list(
    table: Any, name: str, schema: Schema, encoding: str
) -> tuple[Coded | None, Coded]:
    """The users, if the table has a column of them, and the items. `name` is for a data frame."""
    if (
        isinstance(table, str | PathLike)
        and (ids := bare_items(table, name, schema, encoding)) is not None
    ):
        return None, Coded.of(np.arange(len(ids)), ids)
    names = _item_names(schema)
    with open_source(table, name, _ListHeader(2, names), ReadOptions(encoding=encoding)) as source:
        return _read_table(source, names, schema.known("item"), schema)


def bare_items(
    path: str | PathLike[str], name: str, schema: Schema, encoding: str
) -> list[str] | None:
    """A file's lines, if they are items. An id may hold spaces and commas, so none is split."""
    known, names = schema.known("item"), _item_names(schema)
    options = ReadOptions(encoding=encoding, delimiter="tab")
    with open_source(path, name, _ListHeader(1, names), options) as source:
        if source.width != 1:
            return None
        lines = load_table(source, [0])
    ids = lines.ids(0, "item").strings()
    if ids and simplified(ids[0]) in names and not _any_known(ids[:1], known):
        del ids[0]
    if ids and not _any_known(ids, known):
        return None
    lines.refuse([])
    return ids


def _item_names(schema: Schema) -> list[str]:
    return [*usual_names("item", schema.columns), "items", "id"]


def _read_table(
    source: Source, names: Sequence[str], known: IdMap, schema: Schema
) -> tuple[Coded | None, Coded]:
    if not source.width:
        return None, Coded(np.zeros(0, np.int32), [])
    user = _position(source.names or (), usual_names("user", schema.columns))
    item = _position(source.names or (), names)
    unclear = item is None and source.width > 1
    roles = {"item": item or 0} | ({} if user is None else {"user": user})
    table = load_table(source, [*roles.values(), *([1] if unclear else [])])
    if user == roles["item"] or (unclear and _any_known(table.cells[1].coded.texts, known)):
        raise OrdrecError(
            f"Cannot tell which column of {source.name} holds the items. Head it item and, if each "
            "user has a list, head the users' column user."
        )
    table.refuse([empty(table.cells[n], role) for role, n in roles.items()])
    users = None if user is None else table.ids(user, "user")
    if users:
        users = Coded.of(users.codes, schema.known("user").spelled(users.texts))
    return users, Coded.concatenate([table.ids(item or 0, "item")])


def _position(names: Sequence[str], usual: Sequence[str]) -> int | None:
    plain = [simplified(name) for name in names]
    return next((plain.index(name) for name in usual if name in plain), None)


def _any_known(ids: Sequence[str], known: IdMap) -> bool:
    return bool((known.find(ids) != UNKNOWN).any())
