"""Dates written as text. The whole text must be understood, or it gives no time at all.

Arrow reads ISO 8601. Of other spellings, it takes the clock out and leaves a mark there. What
remains, such as `mon, 01 feb 2021 @ gmt`, repeats often, so Python reads each of those only once.
Lenient parsers such as dateutil will not do, since they guess day and month anew in each cell.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from ordrec_cli.data.arrays import Array, chunks
from ordrec_cli.io.columns.cells import Cells, Coded
from ordrec_cli.io.sources.arrow import Arrow, from_numpy, from_texts, to_numpy, whole
from ordrec_cli.system.late import pa, pc

NOT_A_TIME = "is not a date or a Unix time"
DAY_OR_MONTH = "is not a clear date: the day or the month could be first; write 2020-04-03"
_UNCLEAR_ZONE = "has an unknown or ambiguous zone; write its offset, such as -06:00"
DAY = 86_400
EPOCH = datetime(1970, 1, 1)

# Hours east of UTC. CST, IST, BST and AST are left out, since each is in wide use for several.
_ZONES = {
    **{"z": 0, "ut": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "eet": 2},
    **{"eest": 3, "est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7},
    **{"akst": -9, "akdt": -8, "hst": -10, "sast": 2, "hkt": 8, "sgt": 8, "jst": 9, "kst": 9},
    **{"awst": 8, "acst": 9.5, "acdt": 10.5, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13},
}
_MONTH_NAMES = "january february march april may june july august september october november"
_MONTHS = {"sept": 9} | {
    spelled: number
    for number, name in enumerate([*_MONTH_NAMES.split(), "december"], 1)
    for spelled in (name, name[:3])
}

_WEEKDAY = r"(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\.?,? )?"
_DAY, _MONTH = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", rf"(?P<month>{'|'.join(_MONTHS)})\.?"
_YEAR, _ZONE = r"(?P<year>\d{4}|\d\d)", r"(?P<zone>[a-z+(-].*?)"
_DATES = (
    r"(?P<year>\d{4})(?P<mark>[-/. ]|\. )(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)\.?",
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
    rf"(?P<day>\d\d?)(?P<either>[-/.]|\. )(?P<month>\d\d?)(?P=either){_YEAR}",
    rf"{_DAY}(?:[-/ ]?|\. ?| of ){_MONTH},?[-/ ]?{_YEAR}",
    rf"{_MONTH}[-/ ]{_DAY}(?:[-/ ]|, ?){_YEAR}",
    rf"(?P<year>\d{{4}})[-/ ]{_MONTH}[-/ ]{_DAY}",
)
_SPELLINGS = [
    *(rf"{one}(?:(?:[t:_]|,? | at | - )@)?(?: ?{_ZONE})??" for one in _DATES),
    *(rf"@(?: ?{_ZONE})??,? {one}" for one in _DATES),
    rf"{_MONTH} {_DAY} @ (?:{_ZONE} )?(?P<year>\d{{4}})",  # as `date` and C's ctime print it
]
# After an offset, a zone's name says nothing more.
_OFFSET = re.compile(
    r"(?:gmt|utc)? ?([-+])(0?\d|1[0-4])(?::?([0-5]\d)(?::00)?)?"
    r"(?: [a-z]{3,5}| \([a-z ]+\)|\[[\w/]+\])?"
)
_CLOCK = (
    r"^(?P<head>|.*?\D)(?P<hour>\d\d?):(?P<minute>[0-5]?\d)"
    r"(?::(?P<second>(?:[0-5]?\d|60)(?:[.,]\d+)?))?(?: ?(?P<half>[ap])\.?m\b\.?)?(?P<tail>\D.*|)$"
)


@dataclass(frozen=True)
class _Day:
    """A text without its clock. Days are in seconds since 1970, and NaN where there is none."""

    day_first: float = np.nan
    month_first: float = np.nan  # the same, unless the date is like 03/04/2020
    year_first: float = np.nan  # only where it is like 20/04/03
    dotted: bool = False
    zone: float | ZoneInfo = 0.0  # seconds east of UTC, or a region


@cache
def _patterns() -> list[re.Pattern[str]]:
    """They are slow to compile, and most tables need none."""
    return [re.compile(_WEEKDAY + one, re.ASCII) for one in _SPELLINGS]


def read_iso(texts: Arrow) -> Array:
    """Seconds since 1970. NaN throughout a run of rows in which some text is not ISO 8601."""
    seconds = np.full(len(texts), np.nan)
    for rows in chunks(len(texts), 4096):
        filled = to_numpy(pc.binary_length(texts[rows])) > 0
        run = texts[rows] if filled.all() else texts[rows].filter(from_numpy(filled))
        for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
            with suppress(pa.ArrowInvalid):
                run[:1].cast(kind)  # a cast is slow to fail on many cells
                seconds[rows][filled] = to_numpy(run.cast(kind).cast(pa.int64())) / 1e6
                break
    return seconds


def read_dates(texts: Arrow) -> tuple[Array, Array, list[str]]:
    """The seconds since 1970 or NaN, each row's reason for a NaN, and any warnings."""
    rest, clocks = _without_clocks(texts)
    days, codes = [_read_day(text) for text in rest.texts], rest.codes
    day_first, month_first, year_first = np.array(
        [(day.day_first, day.month_first, day.year_first) for day in days]
    ).T
    starts, unclear = settled(day_first, month_first, np.array([day.dotted for day in days]))
    offsets = np.array([0 if isinstance(day.zone, ZoneInfo) else day.zone for day in days])
    seconds = (starts - offsets)[codes] + clocks
    regions = {code: day.zone for code, day in enumerate(days) if isinstance(day.zone, ZoneInfo)}
    for row in np.flatnonzero(np.isin(codes, list(regions)) & ~np.isnan(seconds)):
        seconds[row] -= _offset_at(seconds[row], regions[codes[row]])

    reasons = np.array([NOT_A_TIME, _UNCLEAR_ZONE, DAY_OR_MONTH], object)
    causes = np.where(unclear[codes], 2, ~np.isnan(starts[codes] + clocks))
    warnings = []
    if np.ptp(year_first) + 366 * DAY < np.ptp(starts):  # false if either has a NaN
        warnings.append(
            "were read with the year last, but the year could be first; write 2020-04-03"
        )
    return seconds, reasons[causes], warnings


def settled(day_first: Array, month_first: Array, dotted: Array | bool) -> tuple[Array, Array]:
    """The reading that the dates which allow only one bear out, and which dates stay unclear.

    Where nothing settles it, a date with dots has the day first.
    """
    by_day, by_month = np.count_nonzero(~np.isnan([day_first, month_first]), axis=1)
    if by_day != by_month or (np.isnan(day_first) != np.isnan(month_first)).any():
        return day_first if by_day >= by_month else month_first, np.zeros(len(day_first), bool)
    unclear = ~np.isnan(day_first) & (day_first != month_first) & np.logical_not(dotted)
    return np.where(unclear, np.nan, day_first), unclear


def _without_clocks(texts: Arrow) -> tuple[Coded, Array]:
    """The texts with @ for the clock, and the clocks in seconds: 0 if absent, NaN if impossible."""
    texts = pc.replace_substring(pc.utf8_lower(whole(texts)), "@", "?")
    for pattern, replacement in (
        (r"[\s\pZ]+", " "),
        (r"^(\d{8})[t _](\d\d)(\d\d)(\d\d)", r"\1 \2:\3:\4"),
        (r"^(\d{8})[t _](\d\d)(\d\d)", r"\1 \2:\3"),
        (r"(\dt\d\d)($|[-+z])", r"\1:00\2"),
        (r"( \d\d?) ?([ap]\.?m\b)", r"\1:00\2"),
    ):
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    found = pc.extract_regex(texts, _CLOCK)
    head, *clock, half, tail = found.flatten()
    hour, minute, second = (
        np.nan_to_num(Cells(one.dictionary_encode(), True).numbers()) for one in clock
    )
    am, pm = (to_numpy(pc.match_substring(half, letter)) for letter in "ap")
    hour[am] = np.where(hour[am] <= 12, hour[am] % 12, np.nan)
    hour[pm] = np.where((hour[pm] >= 1) & (hour[pm] <= 23), hour[pm] % 12 + 12, np.nan)
    clocks = 3600 * hour + 60 * minute + second
    rest = pc.coalesce(pc.binary_join_element_wise(head, tail, from_texts(["@"])[0]), texts)
    return Cells(rest).coded, np.where(clocks < DAY + 1, clocks, np.nan)


def _read_day(text: str) -> _Day:
    match = next(filter(None, (pattern.fullmatch(text) for pattern in _patterns())), None)
    if match is None or (zone := _read_zone(match["zone"] or "utc")) is None:
        return _Day()
    year, day = int(match["year"]), int(match["day"])
    month, short = _MONTHS.get(match["month"]) or int(match["month"]), len(match["year"]) == 2
    start = _start(_with_century(year) if short else year, month, day)
    if not (mark := match.groupdict().get("either")):
        return _Day(start, start, zone=zone)
    swapped = _start(_with_century(year) if short else year, day, month)
    year_first = _start(_with_century(day), month, year) if short else np.nan
    return _Day(start, swapped, year_first, "." in mark, zone)


def _with_century(year: int) -> int:
    return year + (1900 if year >= 69 else 2000)  # as POSIX has it


def _start(year: int, month: int, day: int) -> float:
    try:
        return (date(year, month, day) - EPOCH.date()).total_seconds()
    except ValueError:
        return np.nan


def _read_zone(text: str) -> float | ZoneInfo | None:
    """NaN for a name that does not settle the offset, and None for text that is no zone."""
    if text.startswith("(") and text.endswith(")"):
        text = text[1:-1]
    if match := _OFFSET.fullmatch(text):
        return int(f"{match[1]}1") * (3600 * int(match[2]) + 60 * int(match[3] or 0))
    if "/" in text and text in _regions():
        return ZoneInfo(_regions()[text])
    return 3600 * _ZONES.get(text, np.nan) if re.fullmatch(r"[a-z_/]+", text) else None


@cache
def _regions() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def _offset_at(seconds: float, zone: ZoneInfo) -> float:
    """NaN in the hour that is skipped or repeated when the clocks change."""
    local = EPOCH + timedelta(seconds=min(seconds, _start(9999, 12, 31)))
    first, second = (zone.utcoffset(local.replace(fold=fold)) for fold in (0, 1))
    return first.total_seconds() if first is not None and first == second else np.nan
