"""Ratings from tables: checked row by row, then numbered."""

from collections.abc import Sequence

import numpy as np

from ordrec_cli.data.columns import RatingColumns
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.table import Table
from ordrec_cli.errors import OrdrecError
from ordrec_cli.io.database import Database, literal
from ordrec_cli.io.levels import LevelRule, points_list
from ordrec_cli.io.roles import Roles
from ordrec_cli.io.tables import SqlTable
from ordrec_cli.io.times import time_in_seconds


def rating_roles(columns: str | None, needs_times: bool) -> Roles:
    if needs_times:
        return Roles(("user", "item", "rating", "time"), (), columns)
    return Roles(("user", "item", "rating"), ("time",), columns)


def read_ratings(
    tables: Sequence[tuple[SqlTable, int]],
    rule: LevelRule,
    *,
    skip_bad_rows: bool,
    needs_times: bool,
) -> Table:
    """Read tables of one database, each with the position in SPLITS that its rows go to."""
    database = tables[0][0].database
    timed = all("time" in table.columns for table, _ in tables)
    summary, queries, time_problem = [], [], ""
    for order, (table, part) in enumerate(tables):
        seconds, bad_time = time_in_seconds(table) if timed else ("0", "NULL")
        table = table.with_columns(value=rule.value(table), seconds=seconds)
        rule.refuse_words(table)
        time_check = f"CASE WHEN seconds IS NULL THEN {bad_time} END"
        problem = (
            f"coalesce(problem, CASE WHEN value IS NULL THEN 'the rating ''' || rating || ''' ' "
            f"|| {literal(rule.unreadable)} END, {time_check if needs_times else 'NULL'})"
        )
        summary += table.summary + check_rows(table, problem, skip_bad_rows)
        if timed and not needs_times:
            time_problem = time_problem or table.first(time_check) or ""
        queries.append(
            f'SELECT {order} AS file, position, {part}::UTINYINT AS part, "user", item, '
            "value, coalesce(seconds, 'nan'::DOUBLE) AS seconds "
            f"FROM {table.view} WHERE {problem} IS NULL"
        )
    database.execute(f"CREATE VIEW ratings AS {' UNION ALL '.join(queries)}")
    scale = rule.scale(database, "ratings")
    user_ids, item_ids = number_ids(database, "user"), number_ids(database, "item")
    summary += _float_spellings(database, "user") + _float_spellings(database, "item")
    found = database.execute(
        "SELECT user_ids.number AS users, item_ids.number AS items, part, "
        f"(list_position({points_list(scale)}, value) - 1)::UTINYINT AS levels"
        f"{', seconds' if timed else ''} FROM ratings "
        'JOIN user_ids ON "user" = user_ids.id JOIN item_ids ON item = item_ids.id '
        "ORDER BY file, position"
    ).fetchnumpy()
    arrays = {name: np.asarray(array) for name, array in found.items()}
    return Table(
        user_ids,
        item_ids,
        scale,
        arrays["users"],
        arrays["items"],
        arrays["levels"],
        RatingColumns(arrays.get("seconds")),
        parts=arrays["part"] if any(part for _, part in tables) else None,
        time_problem=time_problem,
        summary=tuple(summary),
    )


def check_rows(table: SqlTable, problem: str, skip: bool) -> list[str]:
    """Refuse bad rows, or say how many are skipped. Refuse a table with no good row."""
    name, remedy = table.source.name, "Correct it, or pass --skip-bad-rows to leave such rows out."
    skipped = table.check(problem, skip=skip, remedy=remedy)
    if not table.database.rows(f"SELECT 1 FROM {table.view} WHERE {problem} IS NULL LIMIT 1"):
        table.check(problem, remedy="No row of the table is usable; check --columns.")
        raise OrdrecError(f"{name} holds no ratings. Give a table with at least one row.")
    return [f"Skipped {skipped:,} bad row(s) of {name}."] if skipped else []


def _float_spellings(database: Database, role: str) -> list[str]:
    """Point out ids such as 196.0, which exports make of 196 in a column with gaps."""
    example = database.value(rf"SELECT min(id) FROM {role}_ids WHERE id SIMILAR TO '\d+\.0+'")
    if example is None:
        return []
    return [f"Ids are text: {role} {example!r} is not the same as {example.partition('.')[0]!r}."]


def number_ids(database: Database, role: str) -> IdMap:
    """Number ids shortest first, then by text: whole numbers rise, whatever the rows' order."""
    database.execute(
        f"CREATE TABLE {role}_ids AS "
        "SELECT id, (row_number() OVER (ORDER BY length(id), id) - 1)::INTEGER AS number "
        f'FROM (SELECT DISTINCT "{role}" AS id FROM ratings)'
    )
    return IdMap([text for (text,) in database.rows(f"SELECT id FROM {role}_ids ORDER BY number")])
