"""A report's tables in order, with the paper's numbers, from one or more experiments."""

import math
from collections.abc import Iterator
from dataclasses import replace

from ordrec_cli.data.dataset import SPLITS
from ordrec_cli.experiment.config import TableNumbers
from ordrec_cli.experiment.results import Results
from ordrec_cli.report import notes
from ordrec_cli.report.accuracy_tables import accuracy_table, intervals_table
from ordrec_cli.report.confidence_table import confidence_table, is_papers_model
from ordrec_cli.report.list_table import list_tables
from ordrec_cli.report.rows import rows_of
from ordrec_cli.report.slice_tables import slice_tables
from ordrec_cli.report.study_table import study_table
from ordrec_cli.report.table import Table
from ordrec_cli.report.timing_table import timing_table

DEFAULT_NUMBERS = TableNumbers(accuracy=2, timing=5, confidence=6)


def tables(results: list[Results]) -> list[Table]:
    return [*shared_tables(results), *(table for one in results for table in own_tables(one))]


def shared_tables(results: list[Results]) -> list[Table]:
    """A study's overview. Or else the tables that have a number in the paper, then the others."""
    if results[0].study is not None:
        return [study_table(results), _data_table(results)]
    found = [(1, _data_table(results)), *(pair for one in results for pair in _tables_of(one))]
    found.sort(key=lambda pair: math.inf if pair[0] is None else pair[0])
    return [
        table if number is None else replace(table, title=f"Table {number}. {table.title}")
        for number, table in found
    ]


def own_tables(results: Results) -> list[Table]:
    """In a study each data set has a section, where the paper's numbers would only repeat."""
    return [] if results.study is None else [table for _, table in _tables_of(results)]


def _tables_of(results: Results) -> Iterator[tuple[int | None, Table]]:
    numbers = results.experiment.tables or DEFAULT_NUMBERS
    yield numbers.accuracy, accuracy_table(results)
    for table in (intervals_table(results), *slice_tables(results), *list_tables(results)):
        yield None, table
    if rows_of(results, ["model"]):
        yield numbers.timing, timing_table(results)
    assessed = [cell for cell in results.cells if cell.confidence]
    # Only one table can have the number, and the paper's own model has first claim.
    for place, cell in enumerate(sorted(assessed, key=lambda cell: not is_papers_model(cell))):
        yield None if place else numbers.confidence, confidence_table(results, cell)


def _data_table(results: list[Results]) -> Table:
    lines, caveats, credits = [], [], []
    for one in results:
        data, name, credit = one.statistics, notes.data_name(one), one.experiment.data.credit
        ratings = [data.ratings[split] for split in SPLITS]
        counts = [data.users, data.items, *ratings, data.ordered_test_pairs]
        lines.append([name, *(f"{count:,}" for count in counts)])
        whose = f"{name}: " if len(results) > 1 else ""
        caveats += [whose + caveat for caveat in notes.caveats(one)]
        if data.origin.simulated:  # the credit alone would pass them off as those people's ratings
            credit = (
                f"Simulated ratings, not the real ones. {credit and 'They stand in for: '}{credit}"
            )
        credits += [whose + credit] * bool(credit)
    return Table(
        f"The data: {', '.join(map(notes.data_name, results))}",
        ["Data set", "Users", "Items", "Train", "Validation", "Test", "Ordered test pairs"],
        lines,
        caveats + notes.said_once(results, notes.first_fold),
        credits,
        " ".join([*(one.name for one in results), "data"]),
    )
