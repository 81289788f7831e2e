"""A user's table in the database, as trimmed text with one column for each role.

Nothing here is about ratings: pairs and scores are read the same way.
"""

from dataclasses import dataclass, replace
from typing import Self

import duckdb

from ordrec_cli.errors import OrdrecError
from ordrec_cli.io.database import Database, first_line
from ordrec_cli.io.roles import Roles
from ordrec_cli.io.sources import Source


@dataclass(frozen=True)
class SqlTable:
    """`view` has a column for each role, `position` for the input order, and `problem`."""

    database: Database
    source: Source
    columns: dict[str, int]  # each role's position in the source, from 0
    view: str

    @property
    def summary(self) -> list[str]:
        names, title_lines = self.source.names, self.source.title_lines
        found = ", ".join(
            f"{role} = {repr(names[n]) if names else f'column {n + 1}'}"
            for role, n in self.columns.items()
        )
        skipped = f"; passed over {title_lines} line(s) above the table" if title_lines else ""
        return [f"Columns of {self.source.name}: {found}{skipped}."]

    def number(self, role: str) -> str:
        """SQL for a column as finite numbers, NULL where it holds anything else."""
        text = f'"{role}"'
        spelled = f"try_cast(replace(replace({text}, ',', '.'), '−', '-') AS DOUBLE)"
        if not self.source.decimal_commas:  # 1,234 might be over a thousand
            thousands = rf"regexp_matches({text}, '^-?[1-9]\d*,\d\d\d$')"
            spelled = f"CASE WHEN NOT {thousands} THEN {spelled} END"
        value = f"coalesce(try_cast({text} AS DOUBLE), {spelled})"
        return f"(CASE WHEN isfinite({value}) THEN {value} END)"

    def with_columns(self, **columns: str) -> Self:
        """The table with more columns, each computed once from its SQL."""
        added = ", ".join(f"{sql} AS {name}" for name, sql in columns.items())
        view = self.database.new_name()
        self.database.execute(f"CREATE TABLE {view} AS SELECT *, {added} FROM {self.view}")
        return replace(self, view=view)

    def first(self, problem: str) -> str | None:
        """File, line and text for the first row on which the SQL `problem` is not NULL."""
        position, text = self.database.rows(
            f"SELECT min(position), arg_min(found, position) FROM "
            f"(SELECT position, {problem} AS found FROM {self.view}) WHERE found IS NOT NULL"
        )[0]
        return None if text is None else self._located(self.source.place(position), text)

    def check(self, problem: str = "problem", *, skip: bool = False, remedy: str = "") -> int:
        """Refuse the table if a row is bad or, with `skip`, count such rows."""
        unsplit = []
        if self.source.rejects:
            unsplit = self.database.rows(
                f"SELECT line, any_value(csv_line) FROM {self.source.rejects} "
                "GROUP BY line ORDER BY line"
            )
        if skip:
            return len(unsplit) + int(
                self.database.value(f"SELECT count({problem}) FROM {self.view}")
            )
        if unsplit:
            line, text = unsplit[0]
            found: str | None = self._located(
                f"line {line}", f"too many fields or a stray quote in {text.strip()!r}"
            )
        else:
            found = self.first(problem)
        if found:
            raise OrdrecError(f"{found}. {remedy or 'Correct the row.'}")
        return 0

    def _located(self, place: str, text: str) -> str:
        shown = text if len(text) <= 160 else f"{text[:100]}…{text[-50:]}"
        return f"{self.source.name}, {place}: {shown}"


def load_table(database: Database, source: Source, roles: Roles) -> SqlTable:
    columns = roles.find(source.name, source.names, len(source.cells))
    cells = ", ".join(f'{_trimmed(source.cells[n])} AS "{role}"' for role, n in columns.items())
    empty = " ".join(f"WHEN \"{role}\" = '' THEN 'the {role} is empty'" for role in roles.required)
    # The whole row is looked at only when its first needed cell is empty, which is rare.
    first_cell = _trimmed(source.cells[columns[roles.required[0]]])
    stored, view = database.new_name(), database.new_name()
    try:
        database.execute(
            f"CREATE TABLE {stored} AS SELECT {cells}, ({source.defect})::VARCHAR AS defect, "
            f"CASE WHEN {first_cell} = '' THEN {source.blank} ELSE false END AS blank "
            f"FROM {source.relation}"
        )
    except duckdb.OutOfMemoryException:
        raise
    except duckdb.Error as error:
        raise OrdrecError(f"Cannot read {source.name}: {first_line(error)}.") from error
    if database.value(f"SELECT count(defect) FROM {stored} WHERE NOT blank"):
        source.check_quotes()
    database.execute(
        f"CREATE VIEW {view} AS SELECT rowid AS position, * EXCLUDE (defect, blank), "
        f"coalesce(defect, CASE {empty} END) AS problem FROM {stored} WHERE NOT blank"
    )
    return SqlTable(database, source, columns, view)


def _trimmed(cell: str) -> str:
    return f"coalesce(trim({cell}), '')"
