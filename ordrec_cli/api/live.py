"""A model that learns from each event: its file, with what a store holds laid over it."""

import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ordrec_cli.api.arguments import File, as_pairs
from ordrec_cli.api.recommender import Recommender, load
from ordrec_cli.api.stores import open_store, store_beside
from ordrec_cli.api.tidy import TidyDir
from ordrec_cli.data.changes import Event, ItemChange
from ordrec_cli.data.ids import UNKNOWN, IdMap
from ordrec_cli.errors import OrdrecError, StoreUnavailableError, logger
from ordrec_cli.io.readers.changes import (
    EventReader,
    changed_table,
    checked_attributes,
    checked_text,
)
from ordrec_cli.io.readers.rating_rows import NEW_USER
from ordrec_cli.serving.columns import Columns, joined

if TYPE_CHECKING:
    from ordrec_cli.store.events import EventStore

log = logger(__name__)

CACHED_USERS = 1024
MOST_EVENTS = 10_000  # of one user that are folded in; an update takes them all
SLOTS = 1 << 19  # users who share one are folded in again after each other's events
RETRY_SECONDS = 2  # between readers' attempts to reach a lost store
NOBODY = ""  # no table can hold an empty id

History = Sequence[Mapping[str, Any]]


class Live(TidyDir):
    """Lists that follow each event, as `ordrec serve` gives them. It needs the extra ``serve``.

    Threads may share one, and processes may share a store. Each answer allows for all that any of
    them has stored. If the store is lost, lists go on, and writing raises an `OrdrecError`.

    Parameters
    ----------
    model : str or path
        A model file.
    store : str or path, optional
        An SQLite file or a PostgreSQL URL. By default, ``model.events.sqlite`` beside ``model.h5``.
    threads : int
        For each answer.

    Examples
    --------
    >>> ordrec_cli.fit(ordrec_cli.load_ratings("ratings.csv"), factors=8).save("model.h5")
    >>> with ordrec_cli.Live("model.h5") as live:
    ...     live.add_events([{"user": "ann", "item": "i1", "level": 5}])
    ...     "i1" in live.recommend("ann", top=60)["item"]
    1
    False
    """

    def __init__(self, model: File, store: File | None = None, threads: int = 1) -> None:
        self._path, self._threads = Path(model).absolute(), threads
        self._version, self._load_error = _version(self._path), ""
        self._refreshing, self._retry_at = threading.Lock(), 0.0
        loaded = load(model, threads)
        store = store or store_beside(self._path, loaded.trained.positions)
        self._store = open_store(store, self._path)
        self._overlay = _Overlay(loaded, self._store)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    @property
    def model(self) -> Recommender:
        """The current model, with the changed items."""
        return self._current().model

    def about(self) -> dict[str, Any]:
        """Facts that JSON can hold. ``load_error`` says why a replaced file was not taken up."""
        facts = self._overlay.facts  # every reply has these, so the store is not asked
        return facts | {
            "levels": [*facts["levels"]],
            "load_error": self._load_error or None,
            "store_available": not self._retry_at,
        }

    def refresh(self) -> None:
        """Take up a replaced model file. The old model answers meanwhile, or if that is damaged."""
        with self._refreshing:
            self._current()
            if (version := _version(self._path)) == self._version or self._retry_at:
                return
            try:
                self._overlay = _Overlay(load(self._path, self._threads), self._store)
                self._load_error = ""
            except StoreUnavailableError:  # without the store, deleted users would come back
                return
            except Exception as error:  # whatever is wrong with the new file, the old one serves
                self._load_error = str(error).replace(str(self._path), self._path.name)
                log.warning(f"Kept the old model. {error}")
            self._version = version

    def recommend(
        self, user: str | None = None, history: History | None = None, top: int = 10, **options: Any
    ) -> Columns:
        """One list, with the options of `Recommender.recommend`. See `for_user`."""
        model, name = self._answering(self._current(), user, history)
        return model.recommend([name], top, **options)

    def recommend_each(self, users: Sequence[str], top: int = 10, **options: Any) -> Columns:
        """Several users' lists, one after another, in less time than one by one."""
        overlay = self._current()
        answering = [self._answering(overlay, user, None) for user in users]
        runs = groupby(answering, itemgetter(0))
        lists = [model.recommend([name for _, name in run], top, **options) for model, run in runs]
        return joined(lists or [overlay.model.recommend([], top, **options)])

    def similar(self, item: str, top: int = 10, **options: Any) -> Columns:
        """The items most like this one, with the options of `Recommender.similar`."""
        return self.model.similar([item], top, **options)

    def predict(self, users: Sequence[str], items: Sequence[str]) -> Columns:
        """`Recommender.predict_columns`, after each user's events."""
        overlay, (who, what) = self._current(), as_pairs(users, items)
        models = {user: self._answering(overlay, user, None)[0] for user in dict.fromkeys(who)}
        groups: dict[Recommender, list[int]] = {} if who else {overlay.model: []}
        for row, user in enumerate(who):
            groups.setdefault(models[user], []).append(row)
        parts = [
            model.predict_columns([who[n] for n in rows], [what[n] for n in rows])
            for model, rows in groups.items()
        ]
        order = np.argsort([row for rows in groups.values() for row in rows])
        return {name: np.concatenate([one[name] for one in parts])[order] for name in parts[0]}

    def for_user(self, user: str | None, history: History | None = None) -> Recommender:
        """The model that answers for a user, or for a visitor, who is called "new".

        A history lists mappings with ``item``, and perhaps ``level`` and ``time``. It counts after
        the user's events, and is not stored.
        """
        return self._answering(self._current(), user, history)[0]

    def add_events(self, events: History) -> int:
        """Store mappings with ``user``, ``item``, and perhaps ``level``, ``time`` and ``id``.

        One mistake refuses them all. It returns how many were new, once those are on disk.
        """
        overlay = self._current()
        checked = overlay.checked(events)
        given = (one.get("id") for one in events)
        ids = [None if one is None else checked_text(one, "event's id") for one in given]
        count = self._store.add_events(checked, ids)
        self._retry_at = 0
        return count

    def change_item(self, item: str, attributes: Mapping[str, object]) -> None:
        """Set some of an item's attributes, or describe a new item. None empties one."""
        trained = self.model._extended
        item = trained.items.spelled([checked_text(item, "item")])[0]
        if cells := checked_attributes(attributes, trained.item_table):
            self._store.change_item(item, cells)
            self._retry_at = 0

    def forget(self, user: str) -> None:
        """Make the user a stranger, and erase their events. The next update drops the rest."""
        self._store.forget(self._overlay.name_of(user))
        self._retry_at = 0
        self._current()

    def is_forgotten(self, user: str) -> bool:
        """Whether `forget` has named this user since the model file last took in the store."""
        overlay = self._current()
        return overlay.is_deleted(overlay.name_of(user))

    def close(self) -> None:
        """Let go of the store."""
        self._store.close()

    def _current(self) -> "_Overlay":
        overlay = self._overlay
        if time.monotonic() >= self._retry_at:
            if self._retry_at:  # so that only one reader waits for a store that may still be lost
                self._retry_at = time.monotonic() + 10 * RETRY_SECONDS
            try:
                overlay.catch_up()
                self._retry_at = 0
            except StoreUnavailableError as error:
                self._lose_store(error)
        return overlay

    def _lose_store(self, error: StoreUnavailableError) -> None:
        if not self._retry_at:
            log.warning(f"{error} Lists go on without it.")
        self._retry_at = time.monotonic() + RETRY_SECONDS

    def _answering(
        self, overlay: "_Overlay", user: str | None, history: History | None
    ) -> tuple[Recommender, str]:
        """The model, and what it calls the user."""
        name = NOBODY if user is None else overlay.name_of(user)
        given = overlay.checked(history, name or NEW_USER) if history else []
        try:
            model = overlay.for_user(name, given, with_store=not self._retry_at)
        except StoreUnavailableError as error:
            self._lose_store(error)
            model = overlay.for_user(name, given, with_store=False)
        return model, name or NEW_USER


class _Overlay:
    """One model file, and what the store holds after the position that the file notes.

    Events stay in the store. Only the position of each user's last one is kept, in a table of fixed
    size, and says whether a cached fold-in still holds.
    """

    def __init__(self, model: Recommender, store: "EventStore") -> None:
        if not model.trained.ranker:  # its data file has the levels and times
            with suppress(OrdrecError):
                model = model._whole
        trained, self._store, self._lock = model.trained, store, threading.Lock()
        self.reader = EventReader.of(trained.histories, trained.scale, trained.rules)
        self.facts: dict[str, Any] = {
            "name": trained.title,
            "trained": trained.trained_at,
            "updated": trained.updated_at,
            "users": len(trained.users),
            "items": len(trained.items),
            "levels": trained.scale.labels,
        }
        self._start = self._position = trained.positions.get(store.name, 0)
        self._last, self._deleted = np.full(SLOTS, 0), set[bytes]()
        self._use(model)
        store.continue_from(self._start)
        self.catch_up()
        with suppress(OrdrecError):  # a first list fills the caches, before any request waits
            self.model.recommend(trained.users.ids[:1], 1)

    def _use(self, model: Recommender) -> None:
        # Not a method, whose cycle of references would keep an old model in memory
        folding = partial(_folded, model, self.reader, self._store, self._start)
        self.model, self._fold, self._cached = model, folding, lru_cache(CACHED_USERS)(folding)

    def catch_up(self) -> None:
        if (until := self._store.position()) <= self._position:
            return
        with self._lock:
            changes: dict[str, dict[str, Any]] = {}
            for entry in self._store.entries(self._position, until):
                if entry.kind == "item":
                    changes.setdefault(entry.item, {}).update(entry.attributes)
                elif entry.kind == "deletion":
                    self._deleted.add(entry.user_hash)
                if entry.user_hash:
                    self._last[_slot(entry.user_hash)] = entry.position
            if changes:
                self._use(_with_changes(self.model, [*changes.items()]))
            self._position = max(self._position, until)

    def name_of(self, user: object) -> str:
        return self.model._extended.users.spelled([checked_text(user, "user")])[0]

    def is_deleted(self, user: str) -> bool:
        return self._store.hashed(user) in self._deleted

    def checked(self, given: History, user: str | None = None) -> list[Event]:
        trained = self.model._extended
        return self.reader.checked(given, trained.users, trained.items, user)

    def for_user(self, user: str, history: Sequence[Event], with_store: bool) -> Recommender:
        user_hash = self._store.hashed(user)
        last = int(self._last[_slot(user_hash)]) if user and with_store else 0
        is_stranger = user == NOBODY or user_hash in self._deleted
        if history:
            return self._fold(user, is_stranger, last, history)
        return self._cached(user, is_stranger, last) if last or is_stranger else self.model


def _folded(
    model: Recommender,
    reader: EventReader,
    store: "EventStore",
    start: int,
    user: str,
    is_stranger: bool,
    last: int,
    history: Iterable[Event] = (),
) -> Recommender:
    """The model after a user's events. `last` is 0 if the store has none to read."""
    events = [*(store.events_of(user, start, MOST_EVENTS) if last else ()), *history]
    if not (events or is_stranger):
        return model
    rows = reader.rows(events)
    if not rows.user_ids:
        rows = replace(rows, user_ids=IdMap([user or NEW_USER]))
    try:
        return model._folded(rows, True, is_stranger)
    except OrdrecError as error:
        if history or is_stranger:
            raise
        log.warning(f"A user's events must wait for an update. {error}")
        return model


def _with_changes(model: Recommender, changes: Sequence[ItemChange]) -> Recommender:
    """Items are placed anew only if one without ratings has changed, since that is slow."""
    trained, placed = model.trained, model._extended
    table = changed_table(trained.item_table, changes)
    changed = replace(model, trained=replace(trained, item_table=table, is_extended=False))
    numbers = trained.items.numbers(item for item, _ in changes)
    if UNKNOWN not in numbers and trained.item_support[numbers].all():
        vars(changed)["_extended"] = replace(placed, item_table=table, is_extended=True)
    return changed


def _slot(user_hash: bytes) -> int:
    return int.from_bytes(user_hash[:4]) % SLOTS


def _version(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
