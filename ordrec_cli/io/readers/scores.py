"""Tables of pairs to predict, and of another recommender's scores."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.scale import Scale
from ordrec_cli.errors import logger, option
from ordrec_cli.io.columns.cells import Coded
from ordrec_cli.io.columns.ids import warn_of_single_ratings, warn_of_spoiled_ids
from ordrec_cli.io.columns.levels import LevelRule, excused
from ordrec_cli.io.columns.roles import Roles
from ordrec_cli.io.columns.tables import empty, load_table, open_table, unreadable
from ordrec_cli.io.options import ReadOptions
from ordrec_cli.io.readers.schema import NO_SCHEMA, Schema, naming_the_time

log = logger(__name__)

BATCH = 50_000


@dataclass(frozen=True, eq=False)
class ScoredRatings:
    user_ids: IdMap
    scale: Scale
    users: Array
    scores: Array
    levels: Array
    summary: list[str]


def read_pairs(
    source: Any,
    options: ReadOptions,
    scored: bool,
    is_known: Callable[[str, str], bool] = lambda user, item: True,
    check_count: Callable[[int], None] = lambda _: None,
    schema: Schema = NO_SCHEMA,
) -> Iterator[list[Any]]:
    """Batches of users, items and, if `scored`, scores. All rows are checked before the first.

    If the model uses time or context, each batch ends with its RatingColumns. A ratings table
    will do, since other columns are not read.
    """
    known = tuple(one for one in schema.columns if isinstance(one[1], str))
    roles = Roles(("user", "item"), ("rating", "time"), options.columns, known)
    if scored:
        roles = Roles(("user", "item", "score"), ("rating",), options.columns)
    with open_table(source, "pairs", roles, options) as (opened, found):
        context = schema.positions(opened)
        time = found.get("time") if schema.uses_time else None
        if time in context.values() and "time" not in roles.chosen:
            time = None
        needed = [*(found[role] for role in roles.required), time, *context.values()]
        table = load_table(opened, [n for n in needed if n is not None])
    cells = {role: table.cells[found[role]] for role in roles.required}
    scores = [cells["score"].numbers()] if scored else []
    problems = [empty(column, role) for role, column in cells.items()]
    problems += [unreadable(cells["score"], one, "score", "is not a number") for one in scores]
    table.refuse(problems)
    ids = table.ids(found["user"], "user"), table.ids(found["item"], "item")
    columns = schema.read_context(table, time, context)
    check_count(len(ids[0].codes))
    schema.review(columns, "pairs", naming_the_time())
    for side, coded in zip(("user", "item"), ids, strict=True):
        warn_of_spoiled_ids(coded.texts, side)
    if not table.has_header and len(ids[0].codes) > 1:
        user, item = (one.take(slice(1)).strings()[0] for one in ids)
        if not re.search(r"\d", user + item) and not is_known(user, item):
            log.warning(
                f"The first row of {table.name} ({user!r}, {item!r}) is read as a pair that is new "
                "to the model. If it is a header, name the columns user and item, or give their "
                f"names with {option('columns')}."
            )
    for start in range(0, max(len(ids[0].codes), 1), BATCH):  # no rows still give a header
        rows = slice(start, start + BATCH)
        more = (
            [columns.take(rows)]
            if schema.uses_time or schema.context
            else [one[rows].tolist() for one in scores]
        )
        yield [*(one.take(rows).strings() for one in ids), *more]


def read_scored_ratings(source: Any, options: ReadOptions) -> ScoredRatings:
    """From a file or a table in memory: user, item, score and rating."""
    rule = LevelRule.of(options)
    roles = Roles(("user", "item", "score", "rating"), (), options.columns)
    with open_table(source, "scores", roles, options) as (opened, found):
        table = load_table(opened, found.values())
    cells, summary = {role: table.cells[n] for role, n in found.items()}, table.summary(found)
    rule, scores = rule.following(cells["rating"]), cells["score"].numbers()
    problems = [empty(column, role) for role, column in cells.items()]
    unrated, left_out = rule.unrated(table.name, cells["rating"])
    values, bad_rating = rule.values(table, cells["rating"], problems, unrated)
    bad_score = unreadable(cells["score"], scores, "score", "is not a number")
    table.refuse(excused([*problems, bad_score, bad_rating], unrated))
    scores, codes = scores[~unrated], cells["rating"].coded.codes[~unrated]
    table.require_rows(len(scores), "ratings")
    users = Coded.concatenate([table.ids(found["user"], "user").take(~unrated)])
    scale, levels = rule.levels([(values, codes)])
    rule.check_found(scale, levels, table.has_header)
    if not table.has_header:
        warn_of_single_ratings(users, "user")
    warn_of_spoiled_ids(users.texts, "user")
    return ScoredRatings(
        IdMap(users.texts), scale, users.codes, scores, levels.astype(int), [summary, *left_out]
    )
