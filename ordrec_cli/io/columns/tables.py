"""A user's table, from a file or from memory, as columns of cells with their bad rows known.

Nothing here is about ratings: pairs, scores and side tables are read the same way.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.ids import IdMap
from ordrec_cli.errors import OrdrecError, logger, option
from ordrec_cli.io.columns.cells import Cells, Coded
from ordrec_cli.io.columns.ids import read_ids
from ordrec_cli.io.columns.roles import Roles, is_total
from ordrec_cli.io.columns.wide import is_long, melted, with_labels
from ordrec_cli.io.options import ReadOptions
from ordrec_cli.io.sources.files import open_source
from ordrec_cli.io.sources.frames import LONG_NAMES
from ordrec_cli.io.sources.source import Source

log = logger(__name__)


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
class Table:
    source: Source
    cells: dict[int, Cells]  # by position in the source, from 0
    locate: Callable[[int], str]  # gives words such as "ratings.csv, line 3"
    defects: Problem  # what is wrong with rows as a whole

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def has_header(self) -> bool:
        return self.source.names is not None

    def ids(self, position: int, side: str, known: IdMap | None = None) -> Coded:
        return read_ids(self.cells[position], f"{side} ids in {self.name}", known)

    def summary(self, roles: Mapping[str, int]) -> str:
        names, above = self.source.names, self.source.title_lines
        found = ", ".join(
            f"{role} = {repr(names[n]) if names else self.source.column_name(n)}"
            for role, n in roles.items()
        )
        passed = f"; passed over {above} line(s) above the table" if above else ""
        return f"Columns of {self.name}: {found}{passed}."

    def good_rows(self, problems: Sequence[Problem]) -> Array:
        good = ~self.defects.rows
        for one in problems:
            if one.rows.any():
                good &= ~one.rows
        return good

    def first(self, problems: Sequence[Problem]) -> str:
        """The table, line and words for the earliest row with a problem, or the empty text."""
        found = [problem for problem in problems if problem.rows.any()]
        if not found:
            return ""
        problem = min(found, key=lambda one: int(one.rows.argmax()))
        text = problem.describe(row := int(problem.rows.argmax()))
        return f"{self.locate(row)}: {text if len(text) <= 160 else f'{text[:100]}…{text[-50:]}'}"

    def refuse(self, problems: Sequence[Problem], remedy: str = "Correct the row.") -> None:
        """Stop at the first bad row, if there is one."""
        if found := self.first([self.defects, *problems]):
            good = self.good_rows(problems)
            if self.has_header and not good[0] and good[1:2].any():
                remedy += " If this row holds units or is a second header, delete it."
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
        skipped = np.count_nonzero(~good)
        return good, [f"Skipped {skipped:,} bad row(s) of {self.name}."] if skipped else []


@contextmanager
def open_table(
    table: Any, name: str, roles: Roles, options: ReadOptions
) -> Iterator[tuple[Source, dict[str, int]]]:
    """A path or a frame, and each role's position. `name` is for a frame, or picks a sheet."""
    with open_source(table, name, roles, options) as source:
        if not source.width:
            raise OrdrecError(f"{source.name} is empty.")
        scored = bool({"score", "prediction", "rank"}.intersection(roles.required))
        if not options.wide or is_long(source.names or [], roles):
            yield source, _find_roles(source, roles, may_be_wide=source.width > 2 and not scored)
        elif scored:
            raise OrdrecError(
                f"A wide table cannot hold the scores. Leave out {option('wide', True)}, and give "
                "a row for each user, item and score."
            )
        else:
            found = replace(roles, columns=None).find(source.name, LONG_NAMES, 3)
            yield melted(*with_labels(source, table), roles), found


def _find_roles(source: Source, roles: Roles, may_be_wide: bool) -> dict[str, int]:
    advice = f"one row for each user and one column for each item, pass {option('wide', True)}"
    if may_be_wide and source.looks_wide:
        warning = f"{source.name} looks like a sheet of users by items. If it has {advice}."
        if not roles.chosen and "rating" in roles.required + roles.optional:
            raise OrdrecError(f"{warning} If not, name its columns with {option('columns')}.")
        log.warning(warning)
    try:
        return roles.find(source.name, source.names, source.width)
    except OrdrecError as error:
        if roles.chosen or not may_be_wide:
            raise
        raise OrdrecError(f"{error} But if it has {advice} instead.") from error


def load_table(source: Source, positions: Iterable[int]) -> Table:
    """Read the columns at these positions, and no others, down to any rows of totals."""
    return without_totals(load_all_rows(source, positions))


def load_all_rows(source: Source, positions: Iterable[int]) -> Table:
    rows = source.read(list(dict.fromkeys(positions)))
    cells = {
        n: Cells(array, source.decimal_commas, source.escaped, source.categoricals)
        for n, array in rows.columns.items()
    }

    def locate(row: int) -> str:
        return f"{source.name}, {rows.locate(int(row))}"

    broken = np.zeros(min(map(len, cells.values())), bool)
    broken[list(rows.defects)] = True
    return Table(source, cells, locate, Problem(broken, rows.defects.__getitem__))


def without_totals(table: Table, is_data: Callable[[int], bool] = lambda _: False) -> Table:
    """Less the last rows that sum up the others. `is_data` can vouch for a row."""
    cells, last = table.cells, len(table.defects.rows) - 1
    while last > 0 and _ends_with_total([cells[n] for n in sorted(cells)]) and not is_data(last):
        log.warning(f"{table.locate(last)} is left out, since it sums up the rows above it.")
        cells = {n: replace(one, array=one.array[:last]) for n, one in cells.items()}
        last -= 1
    defects = replace(table.defects, rows=table.defects.rows[: last + 1])
    return replace(table, cells=cells, defects=defects)


def _ends_with_total(columns: Sequence[Cells]) -> bool:
    """A user or item may be called Total, so the row must also have a gap, a sum or a mean."""
    last = [cells.text(len(cells) - 1) for cells in columns]
    label = next((cells for cells, text in zip(columns, last, strict=True) if text), None)
    if label is None or not is_total(next(filter(None, last))):
        return False
    if np.count_nonzero(label.coded.codes == label.coded.codes[-1]) > 1:
        return False
    for numbers in (cells.numbers() for cells in columns):
        above = numbers[:-1][~np.isnan(numbers[:-1])]
        if len(above) > 2 and np.isclose(numbers[-1], [above.sum(), above.mean()], 0, 0.006).any():
            return True
    return "" in last
