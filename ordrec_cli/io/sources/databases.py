"""The rows of a SQL query, read so that nothing is committed and no password is shown."""

import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ordrec_cli.errors import OrdrecError, option, refuse_url
from ordrec_cli.io.sources.arrow import Arrow, joined
from ordrec_cli.io.sources.frames import Frame, to_arrow
from ordrec_cli.system.database_urls import parse_url, reason
from ordrec_cli.system.late import pa

if TYPE_CHECKING:
    from sqlalchemy import Engine

BATCH_ROWS = 50_000
_CONNECTING: dict[str, dict[str, Any]] = {
    "postgresql": {"connect_timeout": 10},
    "duckdb": {"read_only": True},
}
_TYPED = ({int}, {float}, {str}, {date}, {datetime})
_BAD_URL = (
    "Cannot read the database URL, which is not shown as it may hold a password. Write "
    "sqlite:///FILE or postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with %40 for any other @."
)


class Database:
    """Any that SQLAlchemy reads. An error is raised outside `except`, so that it chains none."""

    def __init__(self, address: Any) -> None:
        try:
            from sqlalchemy import URL
        except ImportError:
            raise OrdrecError(
                "Reading a database needs the extra `serve`: pip install 'ordrec[serve]'."
            ) from None
        text = address.render_as_string(False) if isinstance(address, URL) else str(address)
        if (url := parse_url(text)) is None:
            raise OrdrecError(_BAD_URL)
        self._url, self._kind, path = url, url.get_backend_name(), Path(url.database or "")
        is_local = not url.host and self._kind != "postgresql"
        self.files = [path] if is_local and path.is_file() else []  # that hold it
        if self._kind == "sqlite" and not self.files:
            refuse_url(str(path))
            raise OrdrecError(
                f"There is no SQLite file {str(path)!r}. A relative path follows sqlite:/// "
                "and an absolute one sqlite:////."
            )

    def read(self, query: str) -> Frame:
        from sqlalchemy.exc import NoSuchModuleError

        connected = False
        try:
            with self._engine().connect() as connection:
                connected = True
                # PostgreSQL's cursor takes one statement, so none can end the transaction first.
                locks = {"postgresql_readonly": True} if self._kind == "postgresql" else {}
                result = connection.execution_options(
                    **locks, stream_results=True, no_parameters=True
                ).exec_driver_sql(query)
                return _frame([*result.keys()], result.partitions(BATCH_ROWS))
        except NoSuchModuleError:
            message = "SQLAlchemy has no driver for the name before ://. Correct it, or install one"
        except ModuleNotFoundError as error:
            message = f"This database needs the module {error.name!r}, which is not installed"
        except MemoryError:
            raise
        except Exception as error:  # a driver's own errors may quote the password too
            failed = f"run {option('query')}, which may only read" if connected else "connect"
            message = f"Cannot {failed}: {reason(error, self._url, connected)}"
        raise OrdrecError(f"{message}.")

    def _engine(self) -> "Engine":
        from sqlalchemy import NullPool, create_engine

        if self._kind == "sqlite":
            opener = partial(_open_sqlite, self.files[0])
            return create_engine("sqlite://", creator=opener, poolclass=NullPool)
        usual = _CONNECTING.get(self._kind, {})
        arguments = {name: usual[name] for name in usual if name not in self._url.query}
        return create_engine(self._url, poolclass=NullPool, connect_args=arguments)


def _open_sqlite(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)
    connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # ATTACH and VACUUM INTO write files
    return connection


def _frame(names: list[str], batches: Iterable[Sequence[Any]]) -> Frame:
    """Only one batch at a time is held as Python's objects."""
    columns: list[list[Arrow]] = [[pa.nulls(0)] for _ in names]
    for rows in batches:
        for parts, cells in zip(columns, zip(*rows, strict=True), strict=True):
            parts.append(_column(cells))
    return Frame("the query", names, [*map(joined, columns)])


def _column(cells: Sequence[Any]) -> Arrow:
    """As text unless it has one plain type, since a column of SQLite may mix them."""
    kinds = set(map(type, cells)) - {type(None)}
    if not kinds or kinds in _TYPED:
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(cells)
    return to_arrow(cells, "the query")
