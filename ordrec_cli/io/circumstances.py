"""The time and context of pairs that a trained model is asked about."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ordrec_cli.data.columns import RatingColumns
from ordrec_cli.errors import logger, option
from ordrec_cli.io.attributes import note_new_categories, read_column
from ordrec_cli.io.roles import place_of_name
from ordrec_cli.io.tables import Problem, RawTable
from ordrec_cli.io.times import read_times

log = logger(__name__)

PLAIN_NUMBERS = 1e8  # smaller times, which would be before 1973, are seldom dates


@dataclass(frozen=True)
class Wanted:
    """What a model uses of a pair, beside its user and item."""

    now: float | None = None  # the latest time in training, if it uses times
    context: tuple[str, ...] = ()
    categories: Mapping[str, Collection[str]] = field(default_factory=dict)  # of context in words

    @property
    def time(self) -> bool:
        return self.now is not None

    def __bool__(self) -> bool:
        return self.time or bool(self.context)

    def positions(self, names: Sequence[str] | None, width: int) -> dict[str, int]:
        """Where a table has each context column. Without a header, the third is "column 3"."""
        names = [name or f"column {n + 1}" for n, name in enumerate(names or [""] * width)]
        places = {name: place_of_name(name, names) for name in self.context}
        return {name: n for name, n in places.items() if n is not None}

    def renamed(self, columns: RatingColumns, keep_others: bool = False) -> RatingColumns:
        """The wanted context, under the model's spelling of its names."""
        given = list(columns.context)
        places = {name: place_of_name(name, given) for name in self.context}
        found = {name: columns.context[given[n]] for name, n in places.items() if n is not None}
        if keep_others:
            others = [name for n, name in enumerate(given) if n not in places.values()]
            found |= {name: columns.context[name] for name in others}
        return replace(columns, context=found)

    def review(self, columns: RatingColumns, what: str, time_remedy: str = "") -> None:
        """Say what is lacking or strange. `what` is a plural, such as "pairs"."""
        absent = ["the time"] if self.time and columns.times is None else []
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


NOTHING = Wanted()


def naming_the_time() -> str:
    return f"If a column holds the time, name it as in {option('columns', 'time=when')}."


def warn_of_unreadable_times(problem: str) -> None:
    log.warning(f"{problem}. The model uses times, and takes such a row as having none.")


def read_circumstances(
    table: RawTable, time: int | None, context: Mapping[str, int]
) -> RatingColumns:
    """From the columns at these positions. An empty cell is a time or context that is not known."""
    columns = {name: read_column([(table.cells[n], slice(None))]) for name, n in context.items()}
    if time is None:
        return RatingColumns(None, columns)
    cells = table.cells[time]
    times = read_times(cells)
    for doubt in times.doubts:
        log.warning(f"The times in {table.name} {doubt}.")
    unreadable = Problem(
        np.isnan(times.seconds) & ~cells.empty(),
        lambda row: f"the time '{cells.text(row)}' {times.reason(row)}",
    )
    if problem := table.first([unreadable]):
        warn_of_unreadable_times(problem)
    return RatingColumns(times.seconds, columns)
