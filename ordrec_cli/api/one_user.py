"""One user's ratings or events, as `fold_in_user` is given them."""

from dataclasses import replace
from typing import Any

import numpy as np

from ordrec_cli.api.arguments import as_context, as_ids, as_ratings, as_times, is_single
from ordrec_cli.api.reading import schema_of
from ordrec_cli.data.columns import RatingColumns
from ordrec_cli.data.ids import IdMap, abridged
from ordrec_cli.data.interactions import Interactions
from ordrec_cli.data.seen import NOTHING_SEEN
from ordrec_cli.errors import OrdrecError, logger
from ordrec_cli.io.columns.levels import levels_of
from ordrec_cli.io.readers.rating_rows import NEW_USER
from ordrec_cli.io.sources.frames import is_frame, is_pandas
from ordrec_cli.serving.fold_in import teaches
from ordrec_cli.trained import TrainedModel

log = logger(__name__)


def rows_of_one_user(
    trained: TrainedModel, given: Any, user: str | int | None, time: Any, context: Any
) -> Interactions:
    users = IdMap([NEW_USER] if user is None else trained.users.spelled(as_ids(user, "user")))
    schema, events, scale = schema_of(trained), trained.histories.events, trained.scale
    if events is None:
        names, values = as_ratings(given)
        rated = dict(zip(trained.items.spelled(names), values, strict=True))
        columns = as_context(time, context, len(rated), schema)
        names, (levels, unrated) = [*rated], levels_of([*rated.values()], scale, trained.rules)
    else:
        names, stated = _as_events(given)
        if not all(names):
            raise OrdrecError(f"The item of event {names.index('') + 1:,} is empty.")
        names, columns = trained.items.spelled(names), RatingColumns(as_times(time, len(names)))
        schema.review(columns, "events")
        if stated is None or len(scale) == 1:
            levels = np.full(len(names), events.usual_level if len(scale) > 1 else 0, np.uint8)
            unrated = np.zeros(len(names), bool)
        else:
            levels, unrated = levels_of(stated, scale, trained.rules)
    items = IdMap([*dict.fromkeys(names)])
    if names and not teaches(trained, trained.items.numbers(items.ids)).any():
        log.warning(f"The model knows none of the items {abridged([*map(repr, items.ids)])}.")
    who, what = np.zeros(len(names), np.int32), items.numbers(names)
    rows = Interactions(users, items, scale, who, what, levels, columns, rules=trained.rules)
    if unrated.any():
        seen = NOTHING_SEEN.plus(users, items, who[unrated], what[unrated])
        rows = rows.take(~unrated)
        return replace(rows, seen=seen.without(users, items, rows.users, rows.items))
    return rows


def _as_events(given: Any) -> tuple[list[str], list[Any] | None]:
    """The items and any levels, from items alone or from anything that pairs them with levels."""
    if is_pandas(given, "Series") and is_pandas(given.index, "RangeIndex"):
        given = given.tolist()
    if not (is_frame(given) or hasattr(given, "items")):
        given = [given] if is_single(given) else list(given)
        if all(map(is_single, given)):
            return as_ids(given, "items"), None
    return as_ratings(given)
