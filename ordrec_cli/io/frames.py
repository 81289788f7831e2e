"""Tables in memory: data frames, mappings of columns, arrays, rows and sparse matrices."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pyarrow, is_pandas_dataframe

from ordrec_cli.errors import OrdrecError

LONG_NAMES = ["user", "item", "rating"]  # of a matrix's entries


@dataclass(frozen=True, eq=False)
class Frame:
    """Columns as the caller holds them. Only those that are needed are ever looked at."""

    name: str
    names: list[str] | None  # None where the columns have only positions
    columns: list[Any]
    place: Callable[[int], str] = lambda row: f"row {row + 1}"


def open_frame(table: Any, name: str, *, with_index: bool = False) -> Frame:
    """`with_index` makes a named pandas index the first column."""
    if is_pandas_dataframe(table):  # not through narwhals, which refuses repeated names
        keys, columns = list(table.columns), [column for _, column in table.items()]
        if with_index and table.index.name not in (None, *keys):
            keys, columns = [table.index.name, *keys], [table.index, *columns]
        return Frame(name, None if keys == list(range(len(keys))) else [*map(str, keys)], columns)
    if hasattr(table, "tocoo") and table.ndim == 2:  # SciPy: each stored entry is a rating
        entries = table.tocoo()
        return Frame(name, LONG_NAMES, [entries.row, entries.col, entries.data])
    if isinstance(table, Mapping):
        return Frame(name, [*map(str, table)], list(table.values()))
    if isinstance(table, np.ndarray) and table.dtype.names:
        return Frame(name, list(table.dtype.names), [table[key] for key in table.dtype.names])
    if isinstance(table, np.ndarray) and table.ndim == 2:
        return Frame(name, None, list(np.asanyarray(table).T))
    if (pyarrow := get_pyarrow()) and isinstance(table, pyarrow.RecordBatch):
        table = pyarrow.table(table)
    frame = nw.from_native(table, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, nw.DataFrame):
        return Frame(name, frame.columns, [series.to_native() for series in frame.iter_columns()])
    if isinstance(table, Iterable) and (entries := list(table)) and all(map(_has_cells, entries)):
        return _from_sequence(entries, isinstance(table, tuple), name)
    raise OrdrecError(
        f"Cannot read this {type(table).__name__} as a table of {name}. Give a path, a data frame, "
        "a mapping or a tuple of columns, a list of rows, a 2-D array or a sparse matrix."
    )


def _has_cells(entry: object) -> bool:
    return hasattr(entry, "__len__") and not isinstance(entry, str | bytes)


def _from_sequence(entries: list[Any], is_tuple: bool, name: str) -> Frame:
    """A tuple of lists, or up to four arrays, are columns. Anything else is rows."""
    if all(isinstance(entry, Mapping) for entry in entries):
        keys = list(dict.fromkeys(key for row in entries for key in row))
        return Frame(name, [*map(str, keys)], [[row.get(key) for row in entries] for key in keys])
    arrays = any(hasattr(entry, "__array__") for entry in entries)
    lists = is_tuple and not all(isinstance(entry, tuple) for entry in entries)
    if len(entries) <= 4 and (arrays or lists):
        return Frame(name, None, entries)
    for number, row in enumerate(entries, 1):
        if len(row) != len(entries[0]):
            raise OrdrecError(
                f"{name}, row {number} has {len(row)} value(s), but the first has "
                f"{len(entries[0])}. Give rows of one length."
            )
    return Frame(name, None, [[row[n] for row in entries] for n in range(len(entries[0]))])
