"""A table's time column as seconds, however it is spelled."""

from ordrec_cli.io.database import Database, literal

NOT_A_TIME = "is not a date or a Unix time"
_AMBIGUOUS = "is not a clear date: the day or the month could be first; write 2020-04-03"
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_WITH_MONTH_NAMES = [
    date.replace("%b", month)
    for date in ("%d %b %Y", "%b %d %Y", "%b %d, %Y", "%d-%b-%y", "%d-%b-%Y")
    for month in ("%b", "%B")
]


def units_per_second(largest: float) -> float:
    """Unix times past the year 5000 are really in milli-, micro- or nanoseconds."""
    return next((unit for unit in (1, 1e3, 1e6) if largest / unit < 1e11), 1e9)


def seconds_sql(database: Database, relation: str, number: str) -> tuple[str, str]:
    """SQL for the column `text` as seconds, and what is wrong with a time that gives NULL.

    `number` is SQL for `text` as a number.
    """
    # A cast that fails is slow, so dates are kept away from it.
    number = f"(CASE WHEN instr(text, '-') <= 1 THEN {number} END)"
    largest, texts = database.rows(
        f"SELECT max(abs({number})), count(*) - count({number}) FROM {relation} WHERE text <> ''"
    )[0]
    seconds = f"{number} / {units_per_second(largest or 0)}"
    if not texts:
        return seconds, NOT_A_TIME

    # Without the pattern, DuckDB would read 03/04/20 as a date in the year 3.
    iso = r"""CASE WHEN regexp_matches(text, '^\d{4}[-/]') THEN CASE
        WHEN regexp_matches(text, ':.*[-+]\d') THEN epoch(try_cast(text AS TIMESTAMPTZ))
        ELSE epoch(try_cast(text AS TIMESTAMP)) END END"""
    day_first = _parsed("replace(text, '-', '/')", ["%d/%m/%y", "%d/%m/%Y"])
    month_first = _parsed("replace(text, '-', '/')", ["%m/%d/%y", "%m/%d/%Y"])
    only_day_first, only_month_first, ambiguous = database.rows(
        "SELECT count(*) FILTER (d IS NOT NULL AND m IS NULL), "
        "count(*) FILTER (m IS NOT NULL AND d IS NULL), count(*) FILTER (d <> m) "
        f"FROM (SELECT {day_first} AS d, {month_first} AS m "
        f"FROM (SELECT DISTINCT text FROM {relation} WHERE text SIMILAR TO '..?[-/].*'))"
    )[0]
    if only_day_first or only_month_first:
        slashed = day_first if only_day_first >= only_month_first else month_first
        reason = f"{NOT_A_TIME} like the others"
    else:
        slashed = f"CASE WHEN {day_first} = {month_first} THEN {day_first} END"
        reason = _AMBIGUOUS if ambiguous else NOT_A_TIME
    others = _parsed("text", ["%d.%m.%y", "%d.%m.%Y", *_WITH_MONTH_NAMES])
    return f"coalesce({seconds}, {iso}, {slashed}, {others})", reason


def _parsed(text: str, dates: list[str]) -> str:
    formats = ", ".join(literal(date + clock) for date in dates for clock in _CLOCKS)
    return f"epoch(try_strptime({text}, [{formats}]))"
