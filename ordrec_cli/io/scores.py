"""Tables of pairs to predict, and of another recommender's scores."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.scale import Scale
from ordrec_cli.io.database import literal, open_database
from ordrec_cli.io.levels import LevelRule, points_list
from ordrec_cli.io.options import ReadOptions
from ordrec_cli.io.rating_tables import check_rows, number_ids
from ordrec_cli.io.roles import Roles
from ordrec_cli.io.sources import open_columns, open_file
from ordrec_cli.io.tables import load_table

BATCH = 50_000
_BAD_SCORE = "CASE WHEN number IS NULL THEN 'the score ''' || score || ''' is not a number' END"


@dataclass(frozen=True, eq=False)
class ScoredRatings:
    user_ids: IdMap
    scale: Scale
    users: Array
    scores: Array
    levels: Array
    summary: list[str]


def read_pairs(path: Path, options: ReadOptions, scored: bool) -> Iterator[list[list[Any]]]:
    """Batches of users, items and, if `scored`, scores. All rows are checked before the first.

    A ratings table will do, since its further columns are passed over.
    """
    roles = Roles(("user", "item"), ("rating", "time"), options.columns)
    if scored:
        roles = Roles(("user", "item", "score"), ("rating",), options.columns)
    with open_database() as database:
        source = open_file(database, path, roles, options.delimiter, options.encoding)
        table = load_table(database, source, roles)
        if scored:
            table = table.with_columns(number=table.number("score"))
        table.check(f"coalesce(problem, {_BAD_SCORE})" if scored else "problem")
        wanted = ['"user"', "item", *["number"] * scored]
        result = database.execute(f"SELECT {', '.join(wanted)} FROM {table.view} ORDER BY position")
        while True:
            rows = result.fetchmany(BATCH)
            yield [[row[n] for row in rows] for n in range(len(wanted))]
            if len(rows) < BATCH:
                return


def read_scored_ratings(source: Path | Any, options: ReadOptions, rule: LevelRule) -> ScoredRatings:
    """From a file, a data frame or a mapping of columns: user, item, score and rating."""
    roles = Roles(("user", "item", "score", "rating"), (), options.columns)
    with open_database() as database:
        if isinstance(source, Path):
            opened = open_file(database, source, roles, options.delimiter, options.encoding)
        else:
            opened = open_columns(database, source, roles, "scores")
        table = load_table(database, opened, roles)
        table = table.with_columns(value=rule.value(table), number=table.number("score"))
        rule.refuse_words(table)
        bad_rating = f"'the rating ''' || rating || ''' ' || {literal(rule.unreadable)}"
        problem = f"coalesce(problem, {_BAD_SCORE}, CASE WHEN value IS NULL THEN {bad_rating} END)"
        table.check(problem)
        check_rows(table, problem, skip=False)
        database.execute(f"CREATE VIEW ratings AS FROM {table.view}")
        scale, user_ids = rule.scale(database, "ratings"), number_ids(database, "user")
        found = database.execute(
            "SELECT user_ids.number AS users, ratings.number AS scores, "
            f"list_position({points_list(scale)}, value) - 1 AS levels "
            'FROM ratings JOIN user_ids ON "user" = user_ids.id ORDER BY position'
        ).fetchnumpy()
        users, scores, levels = map(np.asarray, found.values())
        return ScoredRatings(user_ids, scale, users, scores, levels, table.summary)
