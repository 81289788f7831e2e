"""Opening a server's store, and taking what it holds into a model."""

import os
from collections.abc import Collection, Iterable
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ordrec_cli.api.arguments import File
from ordrec_cli.data.changes import ItemChange
from ordrec_cli.data.ids import IdMap
from ordrec_cli.errors import OrdrecError
from ordrec_cli.io.readers.changes import EventReader, changed_table
from ordrec_cli.system.files import with_inputs
from ordrec_cli.system.progress import Progress
from ordrec_cli.trained import TrainedModel
from ordrec_cli.training.forgetting import model_without, named_users
from ordrec_cli.training.updating import Update, update

if TYPE_CHECKING:
    from ordrec_cli.store.events import EventStore


def open_store(address: File, model: Path | None = None) -> "EventStore":
    try:
        from ordrec_cli.store.events import EventStore

        return EventStore(os.fspath(address), model)
    except ImportError as error:
        raise OrdrecError(
            f"A store needs the extra `serve` ({error}). In ordrec's folder, run: "
            "pip install '.[serve]'"
        ) from None


def store_beside(model: Path, taken_in: Collection[str] = ()) -> Path:
    """The default store: the model's own, or else one in its folder that it has taken in.

    A new one would lack the events and deletions that came after an update to a new name.
    """
    own = model.with_suffix(".events.sqlite")
    if own.exists() or not taken_in:
        return own
    for path in sorted(model.parent.glob("*.events.sqlite")):
        with suppress(OrdrecError), closing(open_store(path)) as store:
            if store.name in taken_in:
                return path
    return own


def forget_in_store(address: File, users: Iterable[str]) -> None:
    with closing(open_store(address)) as store:
        for user in users:
            store.forget(user)


def store_file(address: File) -> Path | None:
    """That of an SQLite store."""
    with closing(open_store(address)) as store:
        return store.file


def update_from_store(
    trained: TrainedModel, address: File, threads: int, progress: Progress
) -> Update:
    """Take in all that is later than the model's position in the store, and note the new one.

    Deletions come first. The store has erased a user's events before their deletion, so any that
    it still holds are those of a newcomer with the same id.
    """
    with closing(open_store(address)) as store:
        after = trained.positions.get(store.name, 0)
        until = max(after, store.position())
        deletions, changes = set[bytes](), list[ItemChange]()
        for entry in store.entries(after, until):
            if entry.kind == "deletion":
                deletions.add(entry.user_hash)
            elif entry.kind == "item":
                changes.append((entry.item, entry.attributes))
        events = [*store.events(after, until)]
    users = named_users(trained).ids if deletions else []
    if gone := [one for one in users if store.hashed(one) in deletions]:
        trained = model_without(trained, IdMap(gone))
    if changes:
        table = changed_table(trained.item_table, changes)
        trained = replace(trained, item_table=table, is_extended=False)
    # Even without events, the data file no longer says all that the model knows.
    trained = trained.changed(
        positions=trained.positions | {store.name: until},
        source=with_inputs(trained.source, store.file),
    )
    done = Update(trained, 0, 0, 0, refitted=False)
    if events:
        batch = EventReader.of(trained.histories, trained.scale, trained.rules).dataset(events)
        done = update(trained, batch, threads, progress, check_times=False)
    return replace(done, forgotten_users=len(gone), item_changes=len(changes))
