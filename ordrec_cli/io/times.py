"""A table's time column as seconds, however it is spelled."""

from ordrec_cli.io.database import literal
from ordrec_cli.io.tables import SqlTable

_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_WITH_MONTH_NAMES = [
    date.replace("%b", month)
    for date in ("%d %b %Y", "%b %d %Y", "%b %d, %Y", "%d-%b-%y", "%d-%b-%Y")
    for month in ("%b", "%B")
]


def time_in_seconds(table: SqlTable) -> tuple[str, str]:
    """SQL for each row's time, NULL where unreadable, and SQL for what is wrong with it then."""
    # A cast that fails is slow, so dates are kept away from it.
    database = table.database
    number = f"(CASE WHEN instr(time, '-') <= 1 THEN {table.number('time')} END)"
    largest, texts = database.rows(
        f"SELECT max(abs({number})), count(*) - count({number}) FROM {table.view} WHERE time <> ''"
    )[0]
    # Unix times past the year 5000 are really in milli-, micro- or nanoseconds.
    per_second = next((unit for unit in (1, 1e3, 1e6) if (largest or 0) / unit < 1e11), 1e9)
    seconds, reason = f"{number} / {per_second}", "is not a date or a Unix time"
    if not texts:
        return seconds, _problem(reason)

    # Without the pattern, DuckDB would read 03/04/20 as a date in the year 3.
    iso = r"""CASE WHEN regexp_matches(time, '^\d{4}[-/]') THEN CASE
        WHEN regexp_matches(time, ':.*[-+]\d') THEN epoch(try_cast(time AS TIMESTAMPTZ))
        ELSE epoch(try_cast(time AS TIMESTAMP)) END END"""
    seconds = f"coalesce({seconds}, {iso})"
    day_first = _parsed("replace(time, '-', '/')", ["%d/%m/%y", "%d/%m/%Y"])
    month_first = _parsed("replace(time, '-', '/')", ["%m/%d/%y", "%m/%d/%Y"])
    only_day_first, only_month_first = database.rows(
        "SELECT count(*) FILTER (d IS NOT NULL AND m IS NULL), "
        "count(*) FILTER (m IS NOT NULL AND d IS NULL) "
        f"FROM (SELECT {day_first} AS d, {month_first} AS m "
        f"FROM (SELECT DISTINCT time FROM {table.view} WHERE time SIMILAR TO '..?[-/].*'))"
    )[0]
    if only_day_first or only_month_first:
        slashed = day_first if only_day_first >= only_month_first else month_first
        problem = _problem(f"{reason} like the others")
    else:
        slashed = f"CASE WHEN {day_first} = {month_first} THEN {day_first} END"
        ambiguous = _problem("could have the day or the month first; write dates as 2020-04-03")
        problem = f"CASE WHEN {day_first} IS NULL THEN {_problem(reason)} ELSE {ambiguous} END"
    others = _parsed("time", ["%d.%m.%y", "%d.%m.%Y", *_WITH_MONTH_NAMES])
    return f"coalesce({seconds}, {slashed}, {others})", problem


def _parsed(text: str, dates: list[str]) -> str:
    formats = ", ".join(literal(date + clock) for date in dates for clock in _CLOCKS)
    return f"epoch(try_strptime({text}, [{formats}]))"


def _problem(reason: str) -> str:
    return f"'the time ''' || time || ''' ' || {literal(reason)}"
