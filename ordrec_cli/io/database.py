"""A private, offline DuckDB database with a scratch folder."""

import glob
import itertools
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from ordrec_cli.errors import OrdrecError
from ordrec_cli.system import machine


class Database:
    def __init__(self, connection: duckdb.DuckDBPyConnection, folder: Path) -> None:
        self.execute = connection.execute
        self._folder = folder
        self._serial = itertools.count()

    def new_name(self) -> str:
        return f"t{next(self._serial)}"

    def new_file(self) -> Path:
        return self._folder / self.new_name()

    def rows(self, query: str) -> list[Any]:
        return self.execute(query).fetchall()


@contextmanager
def open_database() -> Iterator[Database]:
    with tempfile.TemporaryDirectory(prefix="ordrec-") as folder:
        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "threads": machine.threads(None),
            "temp_directory": str(Path(folder, "spill")),
            # This one would run the slow, rarely taken branches of a CASE on every row.
            "disabled_optimizers": "common_subexpressions",
        }
        with duckdb.connect(config=settings) as connection:
            try:
                connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
                yield Database(connection, Path(folder))
            except (duckdb.OutOfMemoryException, duckdb.IOException) as error:
                raise OrdrecError(
                    f"{first_line(error)}. Free some memory, or point TMPDIR at a larger disk."
                ) from error
            except RuntimeError as error:
                if "interrupted" not in str(error):  # DuckDB's way of reporting Ctrl-C
                    raise
                connection.interrupt()
                raise KeyboardInterrupt from None


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0].rstrip(".")


def literal(text: str) -> str:
    """Text as an SQL string."""
    return "'" + text.replace("'", "''") + "'"


def path_literal(path: Path) -> str:
    """A path as an SQL string that DuckDB takes for neither a pattern nor a URL."""
    return literal(glob.escape(str(path.absolute())))
