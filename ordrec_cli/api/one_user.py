"""One user's ratings or events, as `fold_in_user` is given them."""

from dataclasses import replace
from typing import Any

import numpy as np

from ordrec_cli.api.arguments import as_context, as_ids, as_ratings, is_single
from ordrec_cli.api.reading import read_batch, schema_of
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.events import Events
from ordrec_cli.data.ids import IdMap, abridged
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.data.seen import NOTHING_SEEN
from ordrec_cli.errors import logger
from ordrec_cli.io.columns.levels import levels_of
from ordrec_cli.io.sources.frames import is_frame, is_pandas
from ordrec_cli.serving.fold_in import teaches
from ordrec_cli.trained import TrainedModel

log = logger(__name__)


def data_of_one_user(
    trained: TrainedModel, given: Any, user: str | int | None, time: Any, context: Any
) -> Dataset:
    # No table can hold an empty id, so that one is nobody's.
    users = IdMap([""] if user is None else trained.users.spelled(as_ids(user, "user")))
    if trained.histories.events is None:
        data = _of_ratings(trained, given, users, time, context)
    else:
        data = _of_events(trained, given, users, time)
    if (items := data.items.ids) and not teaches(trained, trained.items.numbers(items)).any():
        log.warning(f"The model knows none of the items {abridged([*map(repr, items)])}.")
    return data


def _of_ratings(
    trained: TrainedModel, given: Any, users: IdMap, time: Any, context: Any
) -> Dataset:
    names, values = as_ratings(given)
    rated = dict(zip(trained.items.spelled(names), values, strict=True))
    columns = as_context(time, context, len(rated), schema_of(trained))
    levels, unrated = levels_of(list(rated.values()), trained.scale, trained.rules)
    items, numbers, empty = IdMap([*rated]), np.arange(len(rated), dtype=np.int32), Ratings.empty(1)
    train = Ratings(np.array([0, len(rated)]), numbers, levels, columns).where(~unrated)
    seen = NOTHING_SEEN.plus(users, items, 0 * numbers[unrated], numbers[unrated])
    return Dataset(users, items, trained.scale, train, empty, empty, seen=seen, rules=trained.rules)


def _of_events(trained: TrainedModel, given: Any, users: IdMap, time: Any) -> Dataset:
    table = _as_columns(given)
    if not (count := len(table["item"])):
        empty = Ratings.empty(1)
        nothing = Dataset(users, IdMap([]), trained.scale, empty, empty, empty, rules=trained.rules)
        return nothing.with_events(Events.of_ratings(empty))
    if time is not None:
        table["time"] = [time] * count if is_single(time) else time
    data = read_batch(table, trained, {}, one_user=True)
    return replace(
        data, users=users, seen=replace(data.seen, users=users) if data.seen else data.seen
    )


def _as_columns(given: Any) -> dict[str, Any]:
    """From items alone, or from anything that pairs them with levels."""
    if is_pandas(given, "Series") and is_pandas(given.index, "RangeIndex"):
        given = given.tolist()
    if not (is_frame(given) or hasattr(given, "items")):
        given = [given] if is_single(given) else list(given)
        if all(map(is_single, given)):
            return {"item": given}
    return dict(zip(("item", "rating"), as_ratings(given), strict=True))
