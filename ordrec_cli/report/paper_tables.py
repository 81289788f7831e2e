"""A report's tables in order, with the paper's numbers, from one or more experiments."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from ordrec_cli.data.events import SPLITS
from ordrec_cli.experiment.config import TableNumbers
from ordrec_cli.experiment.results import Results
from ordrec_cli.report import notes
from ordrec_cli.report.accuracy_tables import accuracy_table, intervals_table, probability_tables
from ordrec_cli.report.confidence_table import confidence_table, is_papers_model
from ordrec_cli.report.list_table import list_tables
from ordrec_cli.report.rows import rows_of
from ordrec_cli.report.slice_tables import slice_tables
from ordrec_cli.report.study_table import study_table
from ordrec_cli.report.table import TextTable
from ordrec_cli.report.timing_table import timing_table

DEFAULT_NUMBERS = TableNumbers(accuracy=2, timing=5, confidence=6)


def tables(results: list[Results]) -> list[TextTable]:
    return [*shared_tables(results), *(table for one in results for table in own_tables(one))]


def shared_tables(results: list[Results]) -> list[TextTable]:
    """A study's overview. Or else the tables that have a number in the paper, then the others."""
    if results[0].study is not None:
        return [study_table(results), _data_table(results)]
    found = [replace(_data_table(results), number=1), *chain(*map(_tables_of, results))]
    return sorted(found, key=lambda table: math.inf if table.number is None else table.number)


def own_tables(results: Results) -> list[TextTable]:
    """In a study each data set has a section, where the paper's numbers would only repeat."""
    if results.study is None:
        return []
    return [replace(table, number=None) for table in _tables_of(results)]


def _tables_of(results: Results) -> Iterator[TextTable]:
    numbers = results.experiment.tables or DEFAULT_NUMBERS
    if rows_of(results):
        yield replace(accuracy_table(results), number=numbers.accuracy)
        yield from (intervals_table(results), *probability_tables(results), *slice_tables(results))
    yield from list_tables(results)
    if rows_of(results, ["model"]):
        yield replace(timing_table(results), number=numbers.timing)
    assessed = [cell for cell in results.cells if cell.confidence]
    # Only one table can have the number, and the paper's own model has first claim.
    for index, cell in enumerate(sorted(assessed, key=lambda cell: not is_papers_model(cell))):
        yield replace(confidence_table(results, cell), number=None if index else numbers.confidence)


def _data_table(results: list[Results]) -> TextTable:
    lines, caveats, credits = [], [], []
    paired = any(len(one.statistics.levels) > 1 for one in results)
    for one in results:
        data, name, credit = one.statistics, notes.data_name(one), one.experiment.data.credit
        ratings = [data.ratings[split] for split in SPLITS]
        counts = [data.users, data.items, *ratings, *[data.ordered_test_pairs] * paired]
        lines.append([name, *(f"{count:,}" for count in counts)])
        whose = f"{name}: " if len(results) > 1 else ""
        caveats += [whose + caveat for caveat in notes.caveats(one)]
        if data.origin.simulated:  # the credit alone would pass them off as those people's ratings
            credit = (
                f"Simulated ratings, not the real ones. {credit and 'They stand in for: '}{credit}"
            )
        credits += [whose + credit] * bool(credit)
    return TextTable(
        f"The data: {', '.join(map(notes.data_name, results))}",
        [
            "Data set",
            "Users",
            "Items",
            "Train",
            "Validation",
            "Test",
            *["Ordered test pairs"] * paired,
        ],
        lines,
        caveats + notes.said_once(results, notes.first_fold),
        credits,
        " ".join([*(one.name for one in results), "data"]),
    )
