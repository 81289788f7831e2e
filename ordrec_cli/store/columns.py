"""Times, context and side tables in HDF5."""

from collections.abc import Collection, Mapping
from typing import cast, get_args

import h5py
import numpy as np

from ordrec_cli.data.columns import MISSING, Column, Kind, RatingColumns, SideTable
from ordrec_cli.data.ids import IdMap
from ordrec_cli.store.arrays import read_array, read_texts, require, write_array, write_texts


def write_side_table(parent: h5py.Group, name: str, table: SideTable | None) -> None:
    if table is not None:
        group = parent.create_group(name)
        write_texts(group, "ids", table.ids.ids)
        _write_columns(group, table.columns)


def read_side_table(parent: h5py.Group, name: str) -> SideTable | None:
    if name not in parent:
        return None
    ids = IdMap(read_texts(parent[name], "ids"))
    return SideTable(ids, _read_columns(parent[name], len(ids)))


def write_rating_columns(group: h5py.Group, columns: RatingColumns) -> None:
    for name, array in (("times", columns.times), ("source_rows", columns.source_rows)):
        if array is not None:
            wide = np.float64 if name == "times" else np.uint64
            write_array(group, name, array if array.dtype == np.uint32 else np.asarray(array, wide))
    if columns.context:
        _write_columns(group.create_group("context"), columns.context)


def read_rating_columns(group: h5py.Group, length: int, skip: Collection[str]) -> RatingColumns:
    wanted = {"times", "source_rows", "context"}.difference(skip)
    times, source_rows = (
        read_array(group, name, (np.uint32, wide), length)
        if name in wanted and name in group
        else None
        for name, wide in (("times", np.float64), ("source_rows", np.uint64))
    )
    has_context = "context" in wanted and "context" in group
    context = _read_columns(group["context"], length) if has_context else {}
    return RatingColumns(times, context, source_rows)


def _value_type(kind: str) -> type:
    return np.float64 if kind == "number" else np.int32


def _write_columns(group: h5py.Group, columns: Mapping[str, Column]) -> None:
    """Numbered, because a column's name may hold a slash, which HDF5 would take for a path."""
    write_texts(group, "names", list(columns))
    write_texts(group, "kinds", [column.kind for column in columns.values()])
    for number, column in enumerate(columns.values()):
        write_array(group, f"values/{number}", np.asarray(column.values, _value_type(column.kind)))
        write_texts(group, f"texts/{number}", column.texts)


def _read_columns(group: h5py.Group, length: int) -> dict[str, Column]:
    names, kinds = read_texts(group, "names"), read_texts(group, "kinds", distinct=False)
    columns = {}
    for number, (name, kind) in enumerate(zip(names, kinds, strict=True)):
        require(kind in get_args(Kind), f"{group.name}/kinds holds an unknown kind")
        values = read_array(group, f"values/{number}", _value_type(kind), length)
        texts = read_texts(group, f"texts/{number}", distinct=False)
        require(
            kind == "number" or not length or MISSING <= values.min() <= values.max() < len(texts),
            f"{group.name}/values/{number} is out of range",
        )
        columns[name] = Column(cast(Kind, kind), values, tuple(texts))
    return columns
