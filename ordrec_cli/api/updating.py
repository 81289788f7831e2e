"""Reading what an update needs."""

import logging
from collections.abc import Mapping
from typing import Any

from ordrec_cli.api.lists import ListMaker
from ordrec_cli.api.reading import read_for_model
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.ids import UNKNOWN
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.models.trained import TrainedModel
from ordrec_cli.store.model import matching_data
from ordrec_cli.system import machine
from ordrec_cli.training.choice import Progress
from ordrec_cli.training.updating import Update, update, uses_times

log = logging.getLogger(__name__)


def update_from(
    model: ListMaker,
    ratings: Any,
    data: Any,
    users: Any,
    items: Any,
    options: Mapping[str, Any],
    progress: Progress,
) -> Update:
    """`Recommender.update`, with an account of what it did."""
    if not model.trained.data_fingerprint:
        raise OrdrecError("This model has only folded-in users. Update the one that it came from.")
    for name in sorted(options.keys() & {"user_columns", "item_columns"}):
        raise OrdrecError(f"An update takes no {option(name)}. Give the attributes as a table.")
    encoding = options.get("encoding", "utf-8")
    model = model if users is None else model.with_users(users, encoding)
    model = model if items is None else model.with_items(items, encoding)
    trained = model.trained
    later = read_for_model(ratings, trained, options, times=True)
    sides = (trained.users, later.users), (trained.items, later.items)
    if all((own.numbers(ids.ids) == UNKNOWN).all() for own, ids in sides):
        log.warning(
            f"The model knows none of these users and items. The items are such as "
            f"{later.items.ids[0]!r}, and its own such as {trained.items.ids[0]!r}."
        )
    first = _first_data(trained, data)
    return update(trained, later, first, machine.threads(model.threads), progress)


def _first_data(trained: TrainedModel, data: Any) -> Dataset | None:
    """What was named or else, if it holds more than the model does, the file that it notes."""
    timed = uses_times(trained)
    if data is None and (timed or trained.context or not trained.choice):
        data = matching_data(trained.data_paths, trained.data_fingerprint)
    return None if data is None else read_for_model(data, trained, {}, times=timed)
