"""Giving up on a PostgreSQL that has stopped answering.

TCP's timeouts notice a lost machine. They miss a hung server or proxy, whose machine still
acknowledges what it is sent, and libpq would wait for that for ever.
"""

import time
from typing import Any, TypeVar

import psycopg
import sqlalchemy as sql
from psycopg.abc import PQGen

from ordrec_cli.store.databases import WAIT

SILENCE = 2  # seconds

T = TypeVar("T")


class _Connection(psycopg.Connection[Any]):
    patience = SILENCE

    def wait(self, gen: PQGen[T], *words: Any, **options: Any) -> T:
        return super().wait(self._timed(gen), *words, **options)

    def _timed(self, steps: PQGen[T]) -> PQGen[T]:
        """psycopg resumes it when the socket is ready, and ten times a second if it is not."""
        try:
            wanted, heard = next(steps), time.monotonic()
            while True:
                if ready := (yield wanted):
                    heard = time.monotonic()
                elif time.monotonic() > heard + self.patience:
                    self.pgconn.finish()
                    raise psycopg.OperationalError(f"no answer in {self.patience} seconds")
                wanted = steps.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result


def limit_silence(engine: sql.Engine) -> None:
    """A connection with the execution option `writes` gets longer, as it may wait for a lock."""

    @sql.event.listens_for(engine, "do_connect")
    def connect(_: object, __: object, words: list[Any], options: dict[str, Any]) -> _Connection:
        return _Connection.connect(*words, **options)

    @sql.event.listens_for(engine, "begin")
    def begin(connection: sql.Connection) -> None:
        if connection.get_execution_options().get("writes"):
            driver: Any = connection.connection.driver_connection
            driver.patience = WAIT

    @sql.event.listens_for(engine, "checkin")
    def end(driver: _Connection | None, _: object) -> None:
        if driver is not None:
            driver.patience = SILENCE
