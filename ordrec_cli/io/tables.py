"""A user's table, from a file or from memory, as columns of cells with their bad rows known.

Nothing here is about ratings: pairs, scores and side tables are read the same way.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.errors import OrdrecError, logger, option
from ordrec_cli.io.array_cells import ArrayCells
from ordrec_cli.io.cells import Cells, SqlCells
from ordrec_cli.io.database import Database, first_line
from ordrec_cli.io.frames import LONG_NAMES, Frame, open_frame
from ordrec_cli.io.options import ReadOptions
from ordrec_cli.io.roles import Roles
from ordrec_cli.io.sources import Source, open_file
from ordrec_cli.io.wide import is_long, melt_file, melt_frame

log = logger(__name__)

Opened = Source | Frame  # both have `name`, `names` and `columns`


@dataclass(frozen=True, eq=False)
class Problem:
    """The rows that break one rule, and words for what is wrong with one of them."""

    rows: Array  # bool
    describe: Callable[[int], str]


def unreadable(cells: Cells, values: Array, role: str, reason: str) -> Problem:
    """The cells that gave NaN."""
    return Problem(np.isnan(values), lambda row: f"the {role} '{cells.text(row)}' {reason}")


def empty(cells: Cells, role: str) -> Problem:
    return Problem(cells.empty(), lambda _: f"the {role} is empty")


@dataclass(frozen=True, eq=False)
class RawTable:
    name: str
    names: list[str] | None  # None without a header
    cells: dict[int, Cells]  # by position in the source, from 0
    place: Callable[[int], str] = lambda row: f"row {row + 1}"
    defects: tuple[Problem, ...] = ()  # what is wrong with rows as a whole
    unsplit: Sequence[tuple[int, str]] = ()  # the lines that gave no row, with their text
    title_lines: int = 0

    def column_name(self, position: int) -> str:
        return (self.names[position] if self.names else "") or f"column {position + 1}"

    def summary(self, roles: Mapping[str, int]) -> str:
        found = ", ".join(
            f"{role} = {repr(self.names[n]) if self.names else self.column_name(n)}"
            for role, n in roles.items()
        )
        above = f"; passed over {self.title_lines} line(s) above the table"
        return f"Columns of {self.name}: {found}{above if self.title_lines else ''}."

    def good_rows(self, problems: Sequence[Problem]) -> Array:
        bad: Array = np.logical_or.reduce([one.rows for one in (*self.defects, *problems)])
        return ~bad

    def first(self, problems: Sequence[Problem]) -> str:
        """The table, line and words for the earliest row with a problem, or the empty text."""
        found = [problem for problem in problems if problem.rows.any()]
        if not found:
            return ""
        problem = min(found, key=lambda one: int(one.rows.argmax()))
        row = int(problem.rows.argmax())
        return self._located(self.place(row), problem.describe(row))

    def refuse(self, problems: Sequence[Problem], remedy: str = "Correct the row.") -> None:
        """Stop at the first bad row, if there is one."""
        for line, text in self.unsplit[:1]:
            words = f"too many fields in {text.strip()!r}"
            raise OrdrecError(f"{self._located(f'line {line}', words)}. {remedy}")
        if found := self.first([*self.defects, *problems]):
            raise OrdrecError(f"{found}. {remedy}")

    def require_rows(self, count: int, what: str) -> None:
        if not count:
            raise OrdrecError(f"{self.name} holds no {what}. Give a table with at least one row.")

    def usable_rows(self, problems: Sequence[Problem], skip: bool) -> tuple[Array, list[str]]:
        """Refuse bad rows or, with `skip`, give the good ones and a line about the others."""
        if not skip:
            remedy = f"Correct it, or pass {option('skip_bad_rows', True)} to leave such rows out."
            self.refuse(problems, remedy)
        good = self.good_rows(problems)
        if not good.any():
            self.refuse(problems, f"No row of the table is usable; check {option('columns')}.")
        skipped = len(self.unsplit) + np.count_nonzero(~good)
        return good, [f"Skipped {skipped:,} bad row(s) of {self.name}."] if skipped else []

    def _located(self, place: str, text: str) -> str:
        shown = text if len(text) <= 160 else f"{text[:100]}…{text[-50:]}"
        return f"{self.name}, {place}: {shown}"


def open_table(
    database: Database, table: Any, name: str, roles: Roles, options: ReadOptions
) -> tuple[Opened, dict[str, int]]:
    """Open a table and find each role's position. `name` is for one that is not a file."""
    opened: Opened
    if isinstance(table, str | PathLike):
        sheets = ("validation", "test", "pairs", "scores", "predictions")
        purpose = name if name in sheets else "ratings"
        opened = open_file(database, Path(table), purpose, roles, options)
    else:
        opened = table if isinstance(table, Frame) else open_frame(table, name)
    scored = "score" in roles.required or "prediction" in roles.required
    if options.wide and not is_long(opened.names or [], roles):
        if scored:
            raise OrdrecError(
                f"A wide table cannot hold the scores. Leave out {option('wide', True)}, and give "
                "a row for each user, item and score."
            )
        if isinstance(opened, Source):
            opened = melt_file(database, opened, roles)
        else:
            opened = melt_frame(database, table, name, roles)
        return opened, replace(roles, columns=None).find(opened.name, LONG_NAMES, 3)
    advice = f"one row for each user and one column for each item, pass {option('wide', True)}"
    may_be_wide = len(opened.columns) > 2 and not scored
    if may_be_wide and isinstance(opened, Source) and opened.looks_wide:
        doubt = f"{opened.name} looks like a sheet of users by items. If it has {advice}."
        if not roles.chosen and "rating" in roles.required:
            raise OrdrecError(f"{doubt} If not, name its columns with {option('columns')}.")
        log.warning(doubt)
    try:
        return opened, roles.find(opened.name, opened.names, len(opened.columns))
    except OrdrecError as error:
        if roles.chosen or not may_be_wide:
            raise
        raise OrdrecError(f"{error} But if it has {advice} instead.") from error


def load_table(database: Database, opened: Opened, positions: Collection[int]) -> RawTable:
    """Read the columns at these positions, and no others."""
    positions = list(dict.fromkeys(positions))
    if isinstance(opened, Source):
        return _load_file(database, opened, positions)
    names = opened.names or [str(n + 1) for n in range(len(opened.columns))]
    cells = {n: ArrayCells(database, opened.columns[n], names[n]) for n in positions}
    if len(set(lengths := [len(column) for column in cells.values()])) > 1:
        raise OrdrecError(f"The columns of {opened.name} differ in length: {lengths}.")
    return RawTable(opened.name, opened.names, dict(cells), opened.place)


def _load_file(database: Database, source: Source, positions: list[int]) -> RawTable:
    if source.plain and (cells := source.plain.read(database, positions, source.escaped)):
        return RawTable(
            source.name, source.names, cells, source.place, title_lines=source.title_lines
        )
    trimmed = {n: f"coalesce(trim({source.columns[n]}), '')" for n in positions}
    stored = database.new_name()
    try:
        # The whole row is looked at only when its first needed cell is empty, which is rare.
        database.execute(
            f"CREATE TABLE {stored} AS SELECT "
            f"{', '.join(f'{sql} AS text{n}' for n, sql in trimmed.items())}, "
            f"({source.defect})::VARCHAR AS defect, "
            f"CASE WHEN {trimmed[positions[0]]} = '' THEN {source.blank} ELSE false END AS blank "
            f"FROM {source.relation}"
        )
    except duckdb.OutOfMemoryException:
        raise
    except duckdb.Error as error:
        raise OrdrecError(f"Cannot read {source.name}: {first_line(error)}.") from error

    def column(sql: str) -> SqlCells:
        relation = f"(SELECT {sql} AS text FROM {stored} WHERE NOT blank)"
        return SqlCells(database, relation, source.decimal_commas, source.escaped)

    defect = column("coalesce(defect, '')")
    defects = Problem(~defect.empty(), defect.text)
    rejects = f"SELECT line, any_value(csv_line) FROM {source.rejects} GROUP BY line ORDER BY line"
    return RawTable(
        source.name,
        source.names,
        {n: column(f"text{n}") for n in positions},
        lambda row: source.place(int(column("rowid").text(row))),
        (defects,),
        database.rows(rejects) if source.rejects else (),
        source.title_lines,
    )
