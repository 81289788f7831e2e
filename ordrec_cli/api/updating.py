"""Reading what an update needs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ordrec_cli.api.arguments import File
from ordrec_cli.api.lists import ListMaker
from ordrec_cli.api.reading import read_batch, read_for_model
from ordrec_cli.api.stores import update_from_store
from ordrec_cli.data.ids import UNKNOWN
from ordrec_cli.errors import OrdrecError, logger, option
from ordrec_cli.store.model import matching_data
from ordrec_cli.system import machine
from ordrec_cli.system.files import with_inputs
from ordrec_cli.system.progress import Progress
from ordrec_cli.trained import TrainedModel
from ordrec_cli.training.updating import Update, completed_histories, update

log = logger(__name__)


def update_from(
    model: ListMaker,
    ratings: Any,
    data: Any,
    users: Any,
    items: Any,
    options: Mapping[str, Any],
    progress: Progress,
    store: File | None = None,
) -> Update:
    """`Recommender.update`, with an account of what it did."""
    if not model.trained.data_fingerprint:
        raise OrdrecError("This model has only folded-in users. Update the one that it came from.")
    if (ratings is None) == (store is None):
        raise OrdrecError(f"An update takes either a table of ratings or {option('store')}.")
    for name in sorted(options.keys() - {"encoding"}) if store is not None else ():
        raise OrdrecError(f"{option(name)} is for a table of ratings, and not for a store.")
    for name in sorted(options.keys() & {"user_columns", "item_columns"}):
        raise OrdrecError(f"An update takes no {option(name)}. Give the attributes as a table.")
    encoding = options.get("encoding", "utf-8")
    model = model if users is None else model.with_users(users, encoding)
    model = model if items is None else model.with_items(items, encoding)
    trained = model.trained
    if store is not None:
        whole = with_whole_histories(trained, data)
        return update_from_store(whole, store, machine.threads(model.threads), progress)
    batch = read_batch(ratings, trained, options)
    sides = (trained.users, batch.users), (trained.items, batch.items)
    if len(batch.train) and all((own.numbers(ids.ids) == UNKNOWN).all() for own, ids in sides):
        log.warning(
            f"The model knows none of these users and items. The items are such as "
            f"{batch.items.ids[0]!r}, and its own such as {trained.items.ids[0]!r}."
        )
    return update(
        with_whole_histories(trained, data), batch, machine.threads(model.threads), progress
    )


def with_whole_histories(trained: TrainedModel, data: Any = None) -> TrainedModel:
    """What the model's file lacks of its ratings comes from `data`, or the file that it notes."""
    if trained.histories.whole and trained.histories.rated:
        return trained
    if data is None:
        data = matching_data(trained.data_paths, trained.data_fingerprint)
    if data is None:
        return trained
    first = read_for_model(data, trained, {}, times=True)
    source = with_inputs(trained.source, first.source)
    return replace(trained, histories=completed_histories(trained, first), source=source)
