"""A table's time column as seconds since 1970. Numbers are read here, and text in `dates`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.duplicates import PLAIN_NUMBERS
from ordrec_cli.errors import logger
from ordrec_cli.io.columns.cells import Cells
from ordrec_cli.io.columns.dates import (
    DAY,
    DAY_OR_MONTH,
    EPOCH,
    NOT_A_TIME,
    read_dates,
    read_iso,
    settled,
)
from ordrec_cli.io.columns.tables import Problem
from ordrec_cli.io.sources.arrow import from_numpy, to_numpy

log = logger(__name__)

_UNITS = {"seconds": 1, "milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}
_EARLIEST, _LATEST = PLAIN_NUMBERS, 4.2e9  # believable Unix times: from 1973 to 2103
_SPREADSHEET_EPOCH = 25_569  # the day that a spreadsheet calls 1970-01-01
_SAMPLE = 1000
_AMONG_DATES = "is a plain number among dates, perhaps a spreadsheet's day; write 2020-04-03"


@dataclass(frozen=True, eq=False)
class Times:
    seconds: Array  # NaN where a cell is empty or unreadable
    reason: Callable[[int], str] = lambda _: NOT_A_TIME  # why a row is NaN
    dated: bool = True  # false for numbers that give only an order
    warnings: Sequence[str] = ()  # each goes on from "The times"

    def problem(self, cells: Cells) -> Problem:
        return Problem(
            _gaps(self.seconds), lambda row: f"the time '{cells.text(row)}' {self.reason(row)}"
        )

    def warn(self, table: str) -> None:
        for warning in self.warnings:
            log.warning(f"The times in {table} {warning}.")


def read_times(cells: Cells, compact: bool = False) -> Times:
    """`compact` lets whole numbers stay in 32 bits, as the dumps' times are."""
    if (instants := cells.instants()) is not None:
        return Times(instants)
    if compact and cells.array.type == "uint32" and not cells.array.null_count:
        return _of_numbers(to_numpy(cells.array))
    if cells.numeric:
        return _of_numbers(cells.numbers())
    if not cells.repeats:
        return _of_texts(cells)
    times, codes = _of_texts(cells.distinct), cells.coded.codes
    return replace(times, seconds=times.seconds[codes], reason=lambda row: times.reason(codes[row]))


def time_span(seconds: Array, dated: bool) -> str:
    """A sentence for the summary, so that a wrong reading is seen."""
    first, last = float(np.fmin.reduce(seconds)), float(np.fmax.reduce(seconds))
    if np.isnan(first):
        return "Times: none can be read."
    gaps = np.count_nonzero(_gaps(seconds))
    end = f"; {gaps:,} cannot be read." if gaps else "."
    if dated:
        return f"Times: {_spelled(first)} to {_spelled(last)} UTC{end}"
    if _like_spreadsheet_days(first, last):
        days = (_spelled((day - _SPREADSHEET_EPOCH) * DAY)[:10] for day in (first, last))
        end = f" (as a spreadsheet's days, they are {' to '.join(days)}){end}"
    return f"Times: numbers from {first:.12g} to {last:.12g}, taken only as an order{end}"


def _gaps(numbers: Array) -> Array:
    return np.isnan(numbers) if numbers.dtype.kind == "f" else np.zeros(len(numbers), bool)


def _spelled(seconds: float) -> str:
    try:
        return str(EPOCH + timedelta(seconds=seconds // 1))
    except OverflowError:
        return f"{seconds:.12g} seconds from 1970"


def _like_spreadsheet_days(first: float, last: float) -> bool:
    return bool(first >= _SPREADSHEET_EPOCH and last < 55_000)  # from 1970 to 2050


def _of_texts(cells: Cells) -> Times:
    seconds, numbers = read_iso(cells.texts), np.full(len(cells), np.nan)
    if not (rest := np.isnan(seconds)).any():
        return Times(seconds)
    numbers[rest] = Cells(cells.texts.filter(from_numpy(rest)), cells.decimal_commas).numbers()
    times, texts = _of_numbers(numbers), np.isnan(numbers)
    if not texts.any():
        return times
    seconds = np.where(texts, seconds, times.seconds)
    others = texts & np.isnan(seconds)
    if others.any():
        others &= ~cells.empty()
    reasons, warnings = np.zeros(0, object), list[str]()
    if others.any():
        seconds[others], reasons, warnings = read_dates(cells.texts.filter(from_numpy(others)))
    dates = bool((texts & ~np.isnan(seconds)).any())
    if mixed := dates and not times.dated:
        seconds[numbers > 0] = np.nan  # zero is a common stand-in for "long ago"

    def reason(row: int) -> str:
        if others[row]:
            return str(reasons[np.count_nonzero(others[:row])])
        return _AMONG_DATES if mixed and not texts[row] else times.reason(row)

    return Times(seconds, reason, dates or times.dated, [*times.warnings, *warnings])


def _of_numbers(numbers: Array) -> Times:
    """Dates written without separators, else Unix times, else a mere order."""
    gaps = _gaps(numbers)
    if not len(given := numbers[~gaps] if gaps.any() else numbers):
        return Times(numbers)
    sample = given[:: 1 + len(given) // _SAMPLE].astype(float)
    first, last = float(given.min()), float(given.max())
    if not np.isnan(_year_first(sample)).any():
        seconds = _year_first(numbers)
        if not np.isnan(seconds[~gaps]).any():
            return Times(seconds)
    clock_digits = 6 if last >= 1e13 else 4 if 1e11 <= last < 1e12 else 0
    if np.isnan(_year_last(sample, clock_digits)).all(axis=0).mean() < 0.5:
        day_first, month_first = _year_last(numbers, clock_digits)
        seconds, unclear = settled(day_first, month_first, False)
        return Times(seconds, lambda row: DAY_OR_MONTH if unclear[row] else NOT_A_TIME)
    if max(-first, last) >= _EARLIEST:
        return _of_unix_times(numbers, first, last)
    years = np.round(sample % 1 * 10_000, 6)
    if first >= 1 and last < 13 and np.isin(years, range(1900, 2101)).all():
        warning = f"were put in order as numbers, but {last:.4f} could be a month and a year"
        return Times(numbers, dated=False, warnings=[f"{warning}; if so, write 2020-04-01"])
    with_century = sample // 100 * 10_000 + 2000 + sample % 100
    if _like_spreadsheet_days(first, last) or np.isnan(_year_last(with_century, 0)).all(0).any():
        return Times(numbers, dated=False)
    warning = f"were put in order as numbers, but {last:.0f} could begin with a day and month"
    return Times(numbers, dated=False, warnings=[f"{warning}; if so, write 2020-04-03"])


def _of_unix_times(numbers: Array, first: float, last: float) -> Times:
    """Times past the year 5000 are really in a smaller unit."""
    unit = next((unit for unit in _UNITS.values() if max(-first, last) / unit < 1e11), 1e9)
    if first / unit >= _EARLIEST and last / unit < _LATEST:
        return Times(numbers if unit == 1 else numbers / unit)
    odd, seconds, found = np.abs(numbers) > 0, numbers / unit, []
    for name, size in _UNITS.items():
        if (rows := (numbers >= _EARLIEST * size) & (numbers < _LATEST * size)).any():
            seconds[rows], odd[rows] = numbers[rows] / size, False
            found.append(name)
    if odd.any():
        example = numbers[odd.argmax()]
        warning = f"were read as Unix times, so that {example:.15g} is {_spelled(example / unit)}"
        mixed = f", and they may mix {' and '.join(found)}" if found[1:] else ""
        return Times(
            numbers / unit, warnings=[f"{warning}{mixed}; if that is wrong, write 2020-04-03"]
        )
    warning = f"mix Unix {' and '.join(found)}, so each was read in the unit that its size shows"
    return Times(seconds, warnings=[warning] if found[1:] else [])


def _year_first(numbers: Array) -> Array:
    """Stamps such as 20200131, 202001312359 and 20200131235958."""
    stamps = numbers * np.where(numbers < 1e8, 1e6, np.where(numbers < 1e12, 100, 1))
    days, clocks = np.divmod(np.where(numbers % 1 == 0, stamps, np.nan), 1e6)
    return _instants(days // 10_000, days // 100 % 100, days % 100, clocks)


def _year_last(numbers: Array, clock_digits: int) -> Array:
    """Stamps such as 31012020, read with the day first and with the month first."""
    days, clocks = np.divmod(np.where(numbers % 1 == 0, numbers, np.nan), 10**clock_digits)
    year, left, right = days % 10_000, days // 1e6, days // 10_000 % 100
    clocks *= 10 ** (6 - clock_digits)
    return np.array([_instants(year, right, left, clocks), _instants(year, left, right, clocks)])


def _instants(year: Array, month: Array, day: Array, clock: Array) -> Array:
    """Seconds since 1970, or NaN where there is no such time. A clock is like 235958."""
    hour, minute, second = clock // 10_000, clock // 100 % 100, clock % 100
    valid = (year >= 1900) & (year <= 2100) & (month >= 1) & (month <= 12) & (day >= 1)
    months = np.where(valid, (year - 1970) * 12 + month - 1, 0).astype(int).astype("datetime64[M]")
    start, end = (
        one.astype("datetime64[D]").astype(int) for one in (months, months + np.timedelta64(1, "M"))
    )
    valid &= (day <= end - start) & (hour < 24) & (minute < 60) & (second < 60)
    return np.where(valid, (start + day - 1) * DAY + 3600 * hour + 60 * minute + second, np.nan)
