"""A column in memory. Only its distinct values are ever spelled as text."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_pyarrow

from ordrec_cli.data.arrays import Array, occurring
from ordrec_cli.data.columns import LIST_SEPARATOR
from ordrec_cli.errors import OrdrecError
from ordrec_cli.io.cells import Cells, Coded, renumbered, trimmed
from ordrec_cli.io.database import Database


class ArrayCells(Cells):
    """From a pandas, polars or Arrow column, a NumPy array, or a list."""

    def __init__(self, database: Database, column: Any, name: str) -> None:
        super().__init__(database)
        series = _as_series(column)
        self._values, self._present = _values_of(column, series, name)
        self.floats = self._values.dtype == np.float64
        self.numeric = self._values.dtype.kind in "iuf"
        if series is not None:
            self.categorical = series.dtype in (nw.Categorical, nw.Enum)
            # Older polars calls any Categorical ordered, by where its values first appear.
            unordered = series.implementation.is_polars() and series.dtype != nw.Enum
            if nw.is_ordered_categorical(series) and not unordered:
                self.levels = tuple(map(cell_text, _categories(series)))

    def __len__(self) -> int:
        return len(self._present)

    @cached_property
    def coded(self) -> Coded:
        codes, distinct = factorised(self._values)
        codes = self._spread(codes.astype(np.int32, copy=False), len(distinct))
        if self._values.dtype.kind in "iu":  # no two are spelled alike
            return Coded(codes, [*map(str, distinct), ""])
        return Coded.of(codes, [*map(cell_text, distinct), ""])

    def empty(self) -> Array:
        return super().empty() if self._values.dtype.kind not in "iufM" else ~self._present

    def numbers(self) -> Array:
        if not self.numeric:
            return super().numbers()
        numbers = self._values.astype(np.float64)
        if self._values.dtype.kind == "f":
            numbers[np.isinf(numbers)] = np.nan
        return self._spread(numbers, np.nan)

    def instants(self) -> Array | None:
        if self._values.dtype.kind != "M":
            return None
        return self._spread(self._values.astype("datetime64[us]").astype(np.int64) / 1e6, np.nan)

    def _spread(self, values: Array, gap: float) -> Array:
        """The values of the present cells at their rows, with `gap` at the others."""
        if len(values) == len(self):
            return values
        spread = np.full(len(self), gap, values.dtype)
        spread[self._present] = values
        return spread


def as_text(column: Any, name: str) -> list[str]:
    """Each cell as a table's reader spells it."""
    values, present = _values_of(column, _as_series(column), name)
    texts = iter(values.tolist() if values.dtype.kind in "iuU" else values)
    return [trimmed(cell_text(next(texts))) if there else "" for there in present.tolist()]


def cell_text(value: object) -> str:
    """A value as a CSV file would spell it. Ids turn into floats beside gaps, so 196.0 is 196."""
    if isinstance(value, str):
        return value
    if type(value) is int:  # the commonest, so it goes before the slower tests
        return str(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, list | np.ndarray):
        return LIST_SEPARATOR.join(map(cell_text, value))
    text = str(value)
    return "" if text in ("None", "nan", "NaT", "<NA>") else text.removesuffix(".0")


def _as_series(column: Any) -> "nw.Series[Any] | None":
    """None for a list, and for whatever holds NumPy's numbers, which are quicker read as such."""
    kind = getattr(column, "dtype", None)
    if isinstance(kind, np.dtype) and kind.kind in "iufM":
        return None
    pandas, pyarrow = get_pandas(), get_pyarrow()  # None unless the caller has imported them
    if pandas and isinstance(column, pandas.Index | pandas.api.extensions.ExtensionArray):
        column = pandas.Series(column)
    elif pyarrow and isinstance(column, pyarrow.Array):
        column = pyarrow.chunked_array([column])
    if isinstance(column, np.ndarray | list):
        return None
    series = nw.from_native(column, series_only=True, pass_through=True)
    return series if isinstance(series, nw.Series) else None


def _categories(series: "nw.Series[Any]") -> Iterable[object]:
    if isinstance(series.dtype, nw.Enum):
        return series.dtype.categories
    return series.cat.get_categories().to_list()


def _values_of(column: Any, series: "nw.Series[Any] | None", name: str) -> tuple[Array, Array]:
    """The values of the cells that are present, and which rows those are.

    Gaps go first, since with them whole numbers would become floats and lose digits.
    """
    if series is not None:
        present = ~series.is_null().to_numpy()
        series = series if present.all() else series.drop_nulls()
        if isinstance(series.dtype, nw.Datetime) and series.dtype.time_zone:
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        kind = series.dtype
        plain = kind.is_integer() and kind not in (nw.Int128, nw.UInt128)
        if plain or kind.is_float() or kind in (nw.Datetime, nw.Date):
            values = series.to_numpy()
        else:
            values = np.fromiter(series.to_list(), object)
    else:
        if hasattr(column, "__array__"):
            column = np.asanyarray(column)
        elif isinstance(column, Iterable) and not isinstance(column, str | bytes):
            column = np.fromiter(column, object)  # mixed kinds and long integers stay as they are
        if not isinstance(column, np.ndarray) or column.ndim != 1:
            raise OrdrecError(f"The column {name!r} must be one list of values.")
        present = ~np.ma.getmaskarray(column)
        values = np.asarray(column if present.all() else column[present])
    if values.dtype.kind in "fM" and (gaps := np.isnan(values)).any():
        present[present], values = ~gaps, values[~gaps]
    return values, present


def factorised(values: Array) -> tuple[Array, list[Any]]:
    """Each value's place among the distinct values, and those values."""
    if values.dtype.kind in "iu" and values.min(initial=0) >= 0:
        largest = int(values.max(initial=0))
        if largest < 2 * len(values):  # a look-up table is then smaller and quicker than a sort
            seen = occurring(values, largest + 1)
            places = np.cumsum(seen, dtype=np.int32) - 1
            return renumbered(values, places), np.flatnonzero(seen).tolist()
    if values.dtype.kind in "iufM":
        distinct = np.unique(values)
        return np.searchsorted(distinct, values), list(distinct)
    cells = values.tolist()
    try:
        first = dict.fromkeys(cells)
    except TypeError:  # lists cannot be keys
        first = dict.fromkeys(cells := [cell_text(cell) for cell in cells])
    codes = {cell: place for place, cell in enumerate(first)}
    return np.fromiter(map(codes.__getitem__, cells), np.int32), list(codes)
