"""Checking each row of one table of ratings or events."""

from dataclasses import dataclass, replace

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.ids import IdMap
from ordrec_cli.io.columns.cells import Coded
from ordrec_cli.io.columns.levels import LevelRule, excused
from ordrec_cli.io.columns.tables import Problem, empty, unreadable
from ordrec_cli.io.columns.times import Times, read_times, time_span
from ordrec_cli.io.readers.rating_columns import Loaded
from ordrec_cli.io.readers.side_tables import SIDES, Side

NEW_USER = "new"  # the id of a person whose own table names nobody


@dataclass(frozen=True, eq=False)
class Checked(Loaded):
    """With its good rows, and their values and times."""

    rows: Array | slice
    ids: dict[Side, Coded]  # of all its rows
    values: Array  # of the ratings' distinct texts
    codes: Array  # which of those each good row has
    amounts: Array | None
    times: Times | None
    time_problem: str
    summary: str
    dropped: list[str]
    unrated: Array  # the numbers of the rows that name a pair, and say "not rated"


def check_rows(
    loaded: Loaded,
    rule: LevelRule,
    needs_times: bool,
    skip: bool,
    for_model: bool,
    known: dict[Side, IdMap],
) -> Checked:
    """Without `needs_times`, a time that cannot be read makes no row bad."""
    table = loaded.table
    unrated, left_out = np.zeros(len(table.defects.rows), bool), list[str]()
    alone = Coded(np.zeros(len(unrated), np.int32), [NEW_USER])
    ids = {
        side: table.ids(loaded.roles[side], side, known[side]) if side in loaded.roles else alone
        for side in SIDES
    }
    no_id = [empty(loaded.cells(side), side) for side in SIDES if side in loaded.roles]
    needed = ["rating", *["time"] * needs_times]
    problems = [
        *no_id,
        *(empty(loaded.cells(role), role) for role in needed if role in loaded.roles),
    ]
    values, codes, amounts = np.zeros(0), alone.codes, None
    if "rating" in loaded.roles:
        unrated, left_out = rule.unrated(table.name, cells := loaded.cells("rating"))
        values, bad_rating = rule.values(table, cells, problems, unrated)
        problems, codes = [*problems, bad_rating], cells.coded.codes
    if "count" in loaded.roles:
        amounts = loaded.cells("count").numbers()
        problems.append(unreadable(loaded.cells("count"), amounts, "count", "is not a number"))
    compact = not (needs_times or for_model)
    times = read_times(loaded.cells("time"), compact) if "time" in loaded.roles else None
    bad_times = [] if times is None else [times.problem(loaded.cells("time"))]
    if needs_times:
        problems += bad_times
    good, skipped = table.usable_rows(excused(problems, unrated), skip)
    if left_out:
        good &= ~unrated
    if amounts is not None and (returns := np.count_nonzero(good & (amounts <= 0))):
        skipped.append(f"Left out {returns:,} row(s) of {table.name} whose count is 0 or less.")
        good &= amounts > 0
    # To a model, it is news enough that a user has seen an item.
    table.require_rows(int(np.count_nonzero(good | unrated if for_model else good)), "ratings")
    rows = slice(None) if good.all() else good
    found = table.summary(loaded.roles) + ("" if table.has_header else _sample_ids(ids))
    if times is not None:
        times = replace(times, seconds=times.seconds[rows])
        found += f" {time_span(times.seconds, times.dated)}" if good.any() else ""
    return Checked(
        table,
        loaded.part,
        loaded.roles,
        loaded.extras,
        loaded.has_actions,
        rows,
        ids,
        values,
        codes[rows],
        None if amounts is None else amounts[rows].clip(max=1e30),
        times,
        table.first(
            [Problem(one.rows & good, one.describe) for one in bad_times if one.rows.any()]
        ),
        found,
        [*skipped, *left_out],
        np.flatnonzero(unrated & table.good_rows(no_id)) if left_out else np.zeros(0, int),
    )


def _sample_ids(ids: dict[Side, Coded]) -> str:
    """Without a header, only the ids show whether the columns are the right way round."""
    samples = []
    for side in SIDES:
        first = dict.fromkeys(ids[side].take(slice(1000)).strings())
        samples.append(f"{side}s such as {', '.join(repr(one[:40]) for one in list(first)[:3])}")
    return f" It has no header; this gives {' and '.join(samples)}."
