"""Tables in memory: data frames, mappings of columns, arrays, rows and sparse matrices."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ordrec_cli.errors import OrdrecError
from ordrec_cli.io.sources.arrow import Arrow, cell_text, from_numpy, from_texts, joined
from ordrec_cli.io.sources.source import Rows, Source
from ordrec_cli.system.late import pa

LONG_NAMES = ["user", "item", "rating"]  # of a matrix's entries


@dataclass(frozen=True, eq=False)
class Frame:
    """Columns as the caller holds them. Only those that are needed are ever looked at."""

    name: str
    names: list[str] | None  # None where the columns have only positions
    columns: list[Any]

    def source(self) -> Source:
        return Source(self.name, self.names, len(self.columns), self._read, categoricals=True)

    def _read(self, positions: Sequence[int]) -> Rows:
        names = self.names or [str(n + 1) for n in range(len(self.columns))]
        columns = {n: to_arrow(self.columns[n], names[n]) for n in positions}
        if len(set(lengths := [*map(len, columns.values())])) > 1:
            raise OrdrecError(f"The columns of {self.name} differ in length: {lengths}.")
        return Rows(columns)


def is_pandas(value: object, kind: str = "DataFrame") -> bool:
    return isinstance(value, getattr(sys.modules.get("pandas"), kind, ()))


def is_frame(table: Any) -> bool:
    """Whether this is a table with named columns, and not one column or a list of rows."""
    if isinstance(table, pa.Table | pa.RecordBatch | pa.RecordBatchReader):
        return True
    return hasattr(type(table), "columns") or hasattr(table, "columns")  # lazy ones warn if asked


def open_frame(table: Any, name: str, *, with_index: bool = False) -> Frame:
    """`with_index` makes a named pandas index the first column."""
    if isinstance(table, Frame):
        return table
    if is_pandas(table):  # not by Arrow, which refuses repeated names and mixed types
        keys, columns = list(table.columns), [column for _, column in table.items()]
        if with_index and table.index.name not in (None, *keys):
            keys, columns = [table.index.name, *keys], [table.index, *columns]
        return Frame(name, None if keys == list(range(len(keys))) else [*map(str, keys)], columns)
    if isinstance(table, Mapping):
        return Frame(name, [*map(str, table)], list(table.values()))
    if is_frame(table) and hasattr(table, "__arrow_c_stream__"):
        arrow = pa.RecordBatchReader.from_stream(table).read_all()
        return Frame(name, arrow.column_names, arrow.columns)
    if is_frame(table) and (run := getattr(table, "collect", getattr(table, "compute", None))):
        return open_frame(run(), name, with_index=with_index)  # lazy, as from polars or Dask
    if hasattr(table, "tocoo") and table.ndim == 2:  # SciPy: each stored entry is a rating
        entries = table.tocoo()
        return Frame(name, LONG_NAMES, [entries.row, entries.col, entries.data])
    if isinstance(table, np.ndarray) and table.dtype.names:
        return Frame(name, list(table.dtype.names), [table[key] for key in table.dtype.names])
    if isinstance(table, np.ndarray) and table.ndim == 2:
        return Frame(name, None, list(np.asanyarray(table).T))
    entries = list(table) if isinstance(table, Iterable) else []
    if entries and all(map(is_frame, entries)):
        return _from_chunks([open_frame(one, name, with_index=with_index) for one in entries])
    if entries and all(map(_has_cells, entries)):
        return _from_sequence(entries, isinstance(table, tuple), name)
    raise OrdrecError(
        f"Cannot read this {type(table).__name__} as a table of {name}. Give a path, a data frame, "
        "a mapping or a tuple of columns, a list of rows, a 2-D array or a sparse matrix."
    )


def _from_chunks(chunks: list[Frame]) -> Frame:
    name, names, width = chunks[0].name, chunks[0].names, len(chunks[0].columns)
    if any((one.names, len(one.columns)) != (names, width) for one in chunks):
        raise OrdrecError(f"The chunks of {name} have different columns. Give each the same.")
    parts = ([to_arrow(one.columns[n], name) for one in chunks] for n in range(width))
    return Frame(name, names, [*map(joined, parts)])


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


def to_arrow(column: Any, name: str) -> Arrow:
    """A pandas, polars or Arrow column, a NumPy array, or a list."""
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    kind = getattr(column, "dtype", None)
    if is_pandas(kind, "CategoricalDtype"):  # whose categories may be of any types
        found = getattr(column, "array", column)
        codes = from_numpy(found.codes, found.codes < 0)
        labels = to_arrow(found.categories.to_numpy(object), name)
        return pa.DictionaryArray.from_arrays(codes, labels, ordered=bool(found.ordered))
    if is_pandas(kind, "PeriodDtype") or is_pandas(kind, "IntervalDtype"):
        return _from_objects(list(column))  # Arrow would give their inner numbers
    if kind is not None and not isinstance(kind, np.dtype):
        if hasattr(values := getattr(column, "array", column), "__arrow_array__"):
            return pa.array(values)
        if getattr(kind, "tz", None):
            return pa.array(column)
        if hasattr(column, "to_arrow") and str(kind) not in ("Object", "Int128", "UInt128"):
            return column.to_arrow()
        column = list(column)
    if hasattr(column, "__array__"):
        column = np.asanyarray(column)
    elif isinstance(column, Iterable) and not isinstance(column, str | bytes):
        column = np.fromiter(column, object)  # mixed kinds and long integers stay as they are
    if not isinstance(column, np.ndarray) or column.ndim != 1:
        raise OrdrecError(f"The column {name!r} must be one list of values.")
    values, gaps = np.asarray(column), np.ma.getmaskarray(column)
    if values.dtype.kind in "Mm":
        return from_numpy(values.astype(f"{values.dtype.kind}8[us]"), gaps | np.isnat(values))
    if values.dtype.kind in "iu" or values.dtype.char in "fd":
        return from_numpy(values.astype(values.dtype.newbyteorder("="), copy=False), gaps)
    return _from_objects(column.tolist())


def _from_objects(cells: list[Any]) -> Arrow:
    """As text. Only the distinct values are spelled."""
    try:
        numbers = {cell: n for n, cell in enumerate(dict.fromkeys(cells))}
    except TypeError:  # lists cannot be keys
        return from_texts(map(cell_text, cells))
    codes = np.fromiter(map(numbers.__getitem__, cells), np.int32, len(cells))
    return from_texts(map(cell_text, numbers)).take(from_numpy(codes))
