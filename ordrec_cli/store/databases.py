"""Connecting to SQLite or PostgreSQL. No message shows a URL, which may hold a password."""

import re
import sqlite3
from pathlib import Path

import sqlalchemy as sql

from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.system.access import withheld
from ordrec_cli.system.database_urls import parse_url
from ordrec_cli.system.database_urls import reason as reason
from ordrec_cli.system.files import reporting_failure

WAIT = 10  # seconds, for other writers
# So that a server which stops answering is noticed in seconds
_TIMEOUTS = {
    "connect_timeout": "2",
    "tcp_user_timeout": "2000",
    "keepalives_idle": "1",
    "keepalives_interval": "1",
}


def parse_address(address: str) -> sql.URL:
    """From a URL, or from the path of an SQLite file."""
    if not re.search(r"://|:.*@|password\s*=", address):
        return sql.URL.create("sqlite", database=str(Path(address).absolute()))
    url = parse_url(address)
    if url and url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return sql.URL.create("sqlite", database=str(Path(url.database or "").absolute()))
    if url and url.get_backend_name() == "postgresql":
        return url
    raise OrdrecError(
        f"{option('store')} is the path of an SQLite file, or a URL such as "
        "postgresql://user:password@host/database. In a password, write @ as %40."
    )


def file_of(url: sql.URL) -> Path | None:
    return Path(url.database or "") if url.drivername == "sqlite" else None


def create_file(path: Path, like: Path) -> None:
    """As private as `like`. SQLite gives its write-ahead log the same mode."""
    if not path.exists():
        with reporting_failure(path):
            path.touch(0o666 & ~withheld([like.stat()], path.parent))


def engine_for(url: sql.URL) -> sql.Engine:
    if file_of(url) is None:
        return sql.create_engine(
            url,
            hide_parameters=True,
            pool_timeout=WAIT,
            pool_pre_ping=True,
            isolation_level="READ COMMITTED",
            connect_args={name: _TIMEOUTS[name] for name in _TIMEOUTS if name not in url.query},
        )
    engine = sql.create_engine(
        url, hide_parameters=True, pool_timeout=WAIT, connect_args={"timeout": WAIT}
    )

    @sql.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        for pragma in ("synchronous = FULL", "fullfsync = ON", "secure_delete = ON"):
            connection.execute(f"PRAGMA {pragma}")

    return engine
