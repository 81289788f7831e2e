"""The server's store: one log of events, item changes and deletions, in SQLite or PostgreSQL.

A writer first updates the one row of `ordrec_store`, and so holds the lock on that row until it
commits. Positions are therefore in the order of commit, and whoever has read up to one of them has
missed nothing before it. A sequence would not promise that.
"""

import hmac
import secrets
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sql

from ordrec_cli.data.changes import Cell, Entry, Event
from ordrec_cli.errors import OrdrecError, StoreUnavailableError
from ordrec_cli.store import databases
from ordrec_cli.system.locks import locked

SCHEMA_VERSION = 1
PAGE = 10_000  # rows that are read at a time
_SETUP_LOCK = int.from_bytes(b"ordrec")

_tables = sql.MetaData()
_head = sql.Table(
    "ordrec_store",
    _tables,
    sql.Column("schema_version", sql.Integer, nullable=False),
    sql.Column("name", sql.Text, nullable=False),  # random; a model notes its position under it
    sql.Column("salt", sql.LargeBinary, nullable=False),
    sql.Column("position", sql.BigInteger, nullable=False),
)
_log = sql.Table(
    "ordrec_log",
    _tables,
    sql.Column(
        "position",
        sql.BigInteger().with_variant(sql.Integer, "sqlite"),
        primary_key=True,
        autoincrement=False,
    ),
    sql.Column("kind", sql.Text, nullable=False),
    sql.Column("user_hash", sql.LargeBinary),
    sql.Column("id_hash", sql.LargeBinary, unique=True),  # an event's id may well spell its user's
    sql.Column("user", sql.Text),
    sql.Column("item", sql.Text),
    sql.Column("level", sql.Text),
    sql.Column("time", sql.Double),
    sql.Column("received", sql.Double),
    sql.Column("attributes", sql.JSON(none_as_null=True)),
    sql.Index("ordrec_log_by_user", "user_hash", "position"),
)
_EVENT = [_log.c[name] for name in Event._fields]
_ENTRY = [_log.c[name] for name in Entry._fields]
_IS_EVENT = _log.c.kind == "event"


class EventStore:
    """Threads may share it. A missing store is made only if there is a `model` to be private as."""

    def __init__(self, address: str, model: Path | None = None) -> None:
        self._url = databases.parse_address(address)
        self.file = databases.file_of(self._url)
        self._title = f"The store {self.file}" if self.file else "The PostgreSQL store"
        if self.file and model:
            databases.create_file(self.file, model)
        elif self.file and not self.file.is_file():
            raise OrdrecError(f"There is no store at {self.file}.")
        self._engine = databases.engine_for(self._url)
        if not self.file:
            from ordrec_cli.store.timeouts import limit_silence  # psycopg is slow to import

            limit_silence(self._engine)
        self._transaction = self._engine.execution_options(writes=True).begin
        self._failures = sql.exc.SQLAlchemyError, self._engine.dialect.loaded_dbapi.Error
        self._writer, self._watcher = threading.Lock(), threading.Lock()
        self._watching: sql.Connection | None = None
        self._failed_looks = 0
        try:
            self.name, salt = self._open(create=model is not None)
        except OrdrecError:
            self.close()
            raise
        self._salted = hmac.new(salt, digestmod="sha256")

    def _open(self, create: bool) -> tuple[str, bytes]:
        alone = locked(self.file) if self.file and create else nullcontext()
        with alone, self._reporting(), self._transaction() as connection:
            if create:
                self._set_up(connection)
            exists = sql.inspect(connection).has_table(_head.name)
            if not (row := exists and connection.execute(sql.select(_head)).first()):
                raise OrdrecError(f"{self._title} has never been served from. Is it the right one?")
        if row.schema_version > SCHEMA_VERSION:
            raise OrdrecError(
                f"{self._title} has schema version {row.schema_version}, and this release reads up "
                f"to {SCHEMA_VERSION}. Upgrade ordrec."
            )
        return row.name, row.salt

    def _set_up(self, connection: sql.Connection) -> None:
        if self.file:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        else:  # workers start together
            connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_SETUP_LOCK)))
        _tables.create_all(connection)
        if not connection.execute(sql.select(_head)).first():
            row = SCHEMA_VERSION, secrets.token_hex(16), secrets.token_bytes(32), 0
            connection.execute(_head.insert().values(row))

    def hashed(self, text: str) -> bytes:
        hashing = self._salted.copy()
        hashing.update(text.encode(errors="surrogatepass"))
        return hashing.digest()[:16]

    def position(self) -> int:
        """That of the last commit. Every request asks, so this keeps a connection of its own."""
        failed_before = self._failed_looks
        with self._watcher:
            if self._failed_looks > failed_before:  # or each in the queue would wait in turn
                raise StoreUnavailableError(f"{self._title} does not answer. Try again later.")
            if self._watching is not None:
                with suppress(*self._failures):  # the database may only have been restarted
                    return _position(self._watching)
                self._watching.invalidate()
                self._watching = None
            try:
                with self._reporting():
                    connection = self._engine.connect()
                    self._watching = connection.execution_options(isolation_level="AUTOCOMMIT")
                    return _position(self._watching)
            except StoreUnavailableError:
                self._failed_looks += 1
                raise

    def entries(self, after: int, until: int) -> Iterator[Entry]:
        return map(Entry._make, self._pages(sql.select(*_ENTRY), after, until))

    def events(self, after: int, until: int) -> Iterator[Event]:
        return map(Event._make, self._pages(sql.select(*_EVENT).where(_IS_EVENT), after, until))

    def events_of(self, user: str, after: int, most: int) -> list[Event]:
        """The user's latest, oldest first."""
        own = _log.c.user_hash == self.hashed(user), _log.c.position > after, _IS_EVENT
        query = sql.select(*_EVENT).where(*own).order_by(_log.c.position.desc()).limit(most)
        return [*map(Event._make, reversed(self._read(query)))]

    def add_events(self, events: Sequence[Event], ids: Sequence[str | None]) -> int:
        """Store those whose ids are new, all or none, and count them."""
        hashes, rows = [self.hashed(one) if one else None for one in ids], []
        with self._writing() as connection:
            wanted, known = [*filter(None, hashes)], set[bytes | None]()
            for start in range(0, len(wanted), PAGE):
                among = _log.c.id_hash.in_(wanted[start : start + PAGE])
                known.update(connection.scalars(sql.select(_log.c.id_hash).where(among)))
            for event, id_hash in zip(events, hashes, strict=True):
                if id_hash is None or id_hash not in known:
                    known.add(id_hash)
                    keys = {"user_hash": self.hashed(event.user), "id_hash": id_hash}
                    rows.append({"kind": "event", **keys, **event._asdict()})
            _append(connection, rows)
        return len(rows)

    def change_item(self, item: str, attributes: dict[str, Cell]) -> None:
        with self._writing() as connection:
            _append(connection, [{"kind": "item", "item": item, "attributes": attributes}])

    def forget(self, user: str) -> None:
        """Erase the user's events, and note the deletion under a salted hash of the id.

        The rows are emptied where they lie. Deleting them would make SQLite move others between
        pages, and leave copies of those that no later deletion overwrites.
        """
        user_hash = self.hashed(user)
        emptied = dict.fromkeys([*Event._fields, "user_hash"]) | {"kind": "erased"}
        with self._writing() as connection:
            connection.execute(
                _log.update().where(_log.c.user_hash == user_hash, _IS_EVENT).values(emptied)
            )
            _append(connection, [{"kind": "deletion", "user_hash": user_hash}])
        if self.file:
            self._empty_write_ahead_log()

    def continue_from(self, position: int) -> None:
        """Put later rows after this position, as a store from a backup may lag behind its model."""
        if self.position() < position:
            with self._writing() as connection:
                behind = _head.update().where(_head.c.position < position)
                connection.execute(behind.values(position=position))

    def close(self) -> None:
        with self._watcher:
            if self._watching is not None:
                self._watching.invalidate()
                self._watching = None
        self._engine.dispose()

    def _empty_write_ahead_log(self) -> None:
        deadline = time.monotonic() + databases.WAIT
        with self._reporting(), self._engine.connect() as connection:
            while connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]:
                if time.monotonic() > deadline:
                    raise StoreUnavailableError(
                        f"{self._title} is being read by another program, so the user's events "
                        "are still in its write-ahead log. Delete the user again."
                    )
                time.sleep(0.01)

    def _pages(self, query: sql.Select[Any], after: int, until: int) -> Iterator[sql.Row[Any]]:
        """In short transactions, since a long one would hold up a deletion."""
        for start in range(after, until, PAGE):
            page = _log.c.position.between(start + 1, min(start + PAGE, until))
            yield from self._read(query.where(page).order_by(_log.c.position))

    def _read(self, query: sql.Select[Any]) -> Sequence[sql.Row[Any]]:
        with self._reporting(), self._engine.connect() as connection:
            return connection.execute(query).all()

    @contextmanager
    def _writing(self) -> Iterator[sql.Connection]:
        """A transaction that no other writer overlaps. Threads queue here, as SQLite only polls."""
        if not self._writer.acquire(timeout=databases.WAIT):
            raise StoreUnavailableError(f"{self._title} does not answer. Try again later.")
        try:
            with self._reporting(), self._transaction() as connection:
                connection.execute(_head.update().values(position=_head.c.position))
                yield connection
        finally:
            self._writer.release()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except self._failures as error:
            reason = databases.reason(error, self._url)
            raise StoreUnavailableError(f"{self._title} cannot be used: {reason}.") from None


def _position(connection: sql.Connection) -> int:
    """Through the driver, which is many times as quick for so small a query."""
    cursor = connection.connection.cursor()
    cursor.execute("SELECT position FROM ordrec_store")
    return int(cursor.fetchall()[0][0])


def _append(connection: sql.Connection, rows: Sequence[dict[str, Any]]) -> None:
    if rows:
        last = _position(connection)
        placed = [row | {"position": last + n} for n, row in enumerate(rows, 1)]
        connection.execute(_log.insert(), placed)
        connection.execute(_head.update().values(position=last + len(rows)))
