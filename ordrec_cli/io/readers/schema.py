"""What a trained model knows of its tables, by which every further table is read."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from ordrec_cli.data.columns import Kind, RatingColumns
from ordrec_cli.data.duplicates import PLAIN_NUMBERS
from ordrec_cli.data.ids import IdMap
from ordrec_cli.errors import logger, option
from ordrec_cli.io.columns.attributes import note_new_categories, read_column
from ordrec_cli.io.columns.roles import position_of_name
from ordrec_cli.io.columns.tables import Table
from ordrec_cli.io.columns.times import read_times
from ordrec_cli.io.sources.source import Source

log = logger(__name__)


@dataclass(frozen=True, eq=False)
class Schema:
    columns: tuple[tuple[str, str | int], ...] = ()  # as in `ReadRules`
    ids: Mapping[str, list[IdMap]] = field(default_factory=dict)  # by side: rated, then described
    now: float | None = None  # the latest time in training, if the model uses times
    context: tuple[str, ...] = ()  # the columns that are read if a table has them
    categories: Mapping[str, Collection[str]] = field(default_factory=dict)  # of context in words
    unstated_level: int | None = None  # of a log's rows, if their table may lack levels
    one_user: bool = False  # whether a table without a column of users is one person's

    @property
    def uses_time(self) -> bool:
        return self.now is not None

    def known(self, side: str) -> IdMap:
        maps = self.ids.get(side) or [IdMap([])]
        return reduce(lambda first, second: first.extended(second.ids), maps)

    def kind_of(self, name: str) -> tuple[Kind | None, Collection[str]]:
        """What training settled about a column of context, for `read_column`.

        One with categories is no number, and may hold lists of them.
        """
        names = list(self.categories)
        found = position_of_name(name, names)
        known = () if found is None else self.categories[names[found]]
        return "list" if known else None, known

    def positions(self, source: Source) -> dict[str, int]:
        """Where a table has each context column. Without a header, the third is "column 3"."""
        names = [*map(source.column_name, range(source.width))]
        found = {name: position_of_name(name, names) for name in self.context}
        return {name: n for name, n in found.items() if n is not None}

    def renamed(self, columns: RatingColumns, keep_others: bool = False) -> RatingColumns:
        """The model's context, under its own spelling of the names."""
        given = list(columns.context)
        positions = {name: position_of_name(name, given) for name in self.context}
        found = {name: columns.context[given[n]] for name, n in positions.items() if n is not None}
        if keep_others:
            others = [name for n, name in enumerate(given) if n not in positions.values()]
            found |= {name: columns.context[name] for name in others}
        return replace(columns, context=found)

    def read_context(
        self, table: Table, time: int | None, context: Mapping[str, int]
    ) -> RatingColumns:
        """From the columns at these positions. An empty cell is a time or context not known."""
        columns = {
            name: read_column(
                name, [(table.cells[n], slice(None))], table.locate, *self.kind_of(name)
            )
            for name, n in context.items()
        }
        if time is None:
            return RatingColumns(None, columns)
        cells = table.cells[time]
        times = read_times(cells)
        times.warn(table.name)
        unreadable = times.problem(cells)
        if problem := table.first([replace(unreadable, rows=unreadable.rows & ~cells.empty())]):
            warn_of_unreadable_times(problem)
        return RatingColumns(times.seconds, columns)

    def review(self, columns: RatingColumns, what: str, time_remedy: str = "") -> None:
        """Say what is lacking or strange. `what` is a plural, such as "pairs"."""
        absent = ["the time"] if self.uses_time and columns.times is None else []
        remedy = time_remedy if absent else ""
        absent += [repr(name) for name in self.context if name not in columns.context]
        if absent:
            log.info(
                f"The model uses {' and '.join(absent)}, which the {what} lack, so it takes what "
                f"is usual for each user and is less certain.{remedy and f' {remedy}'}"
            )
        if self.now is not None and columns.times is not None:
            last = float(np.fmax.reduce(columns.times, initial=0))
            if last and (last < PLAIN_NUMBERS) != (abs(self.now) < PLAIN_NUMBERS):
                kinds = ["plain numbers", "dates"][:: 1 if last < PLAIN_NUMBERS else -1]
                log.warning(
                    f"The times of the {what} are {kinds[0]} and those of training were "
                    f"{kinds[1]}, so they cannot be compared. Write them alike."
                )
        for name in self.categories.keys() & columns.context.keys():
            note_new_categories(name, columns.context[name], self.categories[name])


NO_SCHEMA = Schema()


def naming_the_time() -> str:
    return f"If a column holds the time, name it as in {option('columns', 'time=when')}."


def warn_of_unreadable_times(problem: str) -> None:
    log.warning(f"{problem}. The model uses times, and takes such a row as having none.")
