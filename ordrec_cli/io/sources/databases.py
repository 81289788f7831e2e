"""The rows of a SQL query, read so that the database cannot change and no password is shown."""

import re
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import pyarrow as pa

from ordrec_cli.errors import OrdrecError, option, refuse_url
from ordrec_cli.io.sources.arrow import Arrow, joined
from ordrec_cli.io.sources.frames import Frame, to_arrow

if TYPE_CHECKING:
    from sqlalchemy import URL, Engine

BATCH_ROWS = 50_000
CONNECT_SECONDS = 10
_TYPED = ({int}, {float}, {str}, {date}, {datetime})
_INSTALL = "Reading a database needs the extra `serve`: pip install 'ordrec[serve]'."
_BAD_URL = (
    "Cannot read the database URL, which is not shown as it may hold a password. Write "
    "sqlite:///FILE or postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with %40 for any other @. "
    "For another database, export the rows as a table."
)


class Database:
    """SQLite or PostgreSQL. An error is raised outside `except`, so that it chains no other."""

    def __init__(self, url: object) -> None:
        self._url = _parsed(url)
        self.files: list[Path] = []  # that hold it
        if self._url.get_backend_name() == "sqlite":
            self.files = [path := Path(self._url.database or "")]
            if not path.is_file():
                refuse_url(str(path))
                raise OrdrecError(
                    f"There is no SQLite file {str(path)!r}. A relative path follows sqlite:/// "
                    "and an absolute one sqlite:////."
                )

    def read(self, query: str) -> Frame:
        from sqlalchemy.exc import SQLAlchemyError

        url, failure = self._url, "Cannot connect to the database"
        # A slip can put the password in any part of the URL, until a connection shows it right.
        secrets = [url.password, url.normalized_query.get("password", ("",))[0]]
        parts = [url.username, url.host, url.port, url.database, *url.query, *url.query.values()]
        try:
            with self._engine().connect() as connection:
                failure, parts = f"Cannot run {option('query')}, which may only read", []
                # PostgreSQL's cursor takes one statement, so none can end the transaction first.
                result = connection.execution_options(
                    postgresql_readonly=True, stream_results=True, no_parameters=True
                ).exec_driver_sql(query)
                return _frame([*result.keys()], result.partitions(BATCH_ROWS))
        except ImportError:
            message = _INSTALL
        except (SQLAlchemyError, ValueError, TypeError) as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            message = f"{failure}: {_without(cause, [*secrets, *parts]).rstrip('.')}."
        raise OrdrecError(message)

    def _engine(self) -> "Engine":
        from sqlalchemy import NullPool, create_engine

        if self.files:
            opener = partial(_open_sqlite, self.files[0])
            return create_engine("sqlite://", creator=opener, poolclass=NullPool)
        url = self._url.set(drivername="postgresql+psycopg")
        waiting = {} if "connect_timeout" in url.query else {"connect_timeout": CONNECT_SECONDS}
        return create_engine(url, poolclass=NullPool, connect_args=waiting)


def _parsed(text: object) -> "URL":
    try:
        from sqlalchemy import URL, make_url
        from sqlalchemy.exc import ArgumentError
    except ImportError:
        raise OrdrecError(_INSTALL) from None
    with suppress(ArgumentError, ValueError):
        url = make_url(text if isinstance(text, URL) else str(text))
        kind = url.get_backend_name()
        if kind == "sqlite" and not (url.host or url.username):
            return url
        # After a stray @, the rest of a password would be sent out as the name of a host.
        if kind in ("postgresql", "postgres") and "@" not in f"{url.host}{url.database}":
            stray = "@" in str(text).partition("@")[2]
            if not stray or url.password is None:
                return url
    raise OrdrecError(_BAD_URL)


def _open_sqlite(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)
    connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # ATTACH and VACUUM INTO write files
    return connection


def _without(message: str, secrets: Iterable[object]) -> str:
    """A driver may quote a value whole, escaped or in pieces, so each of its words goes too."""
    whole = {spell(str(one)) for one in secrets if one for spell in (str, unquote)}
    hidden = whole | {word for one in whole for word in re.findall(r"\w+", one)}
    for text in sorted(hidden, key=len, reverse=True):
        message = re.sub(rf"(?<!\w){re.escape(text)}(?!\w)", "***", message)
    return message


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
