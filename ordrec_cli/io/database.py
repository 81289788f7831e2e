"""A private, offline DuckDB database with a scratch folder."""

import glob
import itertools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb

from ordrec_cli.errors import OrdrecError
from ordrec_cli.system import machine
from ordrec_cli.system.leftovers import scratch_folder


class Database:
    """It connects when first asked, which takes longer than reading a small frame does."""

    def __init__(self, closing: ExitStack) -> None:
        self._closing = closing
        self._serial = itertools.count()

    @cached_property
    def _folder(self) -> Path:
        return self._closing.enter_context(scratch_folder())

    @cached_property
    def _connection(self) -> duckdb.DuckDBPyConnection:
        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "threads": machine.threads(None),
            "temp_directory": str(self._folder / "spill"),
            # This one would run the slow, rarely taken branches of a CASE on every row.
            "disabled_optimizers": "common_subexpressions",
        }
        connection = self._closing.enter_context(duckdb.connect(config=settings))
        self._closing.callback(connection.interrupt)  # or closing would wait for a stopped query
        return connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")

    @property
    def execute(self) -> Callable[..., duckdb.DuckDBPyConnection]:
        """Not wrapped, since DuckDB looks for arrays among its caller's variables."""
        return self._connection.execute

    def new_name(self) -> str:
        return f"t{next(self._serial)}"

    def new_file(self) -> Path:
        return self._folder / self.new_name()

    def rows(self, query: str) -> list[Any]:
        return self.execute(query).fetchall()


@contextmanager
def open_database() -> Iterator[Database]:
    with ExitStack() as closing:
        try:
            yield Database(closing)
        except (duckdb.OutOfMemoryException, duckdb.IOException) as error:
            raise OrdrecError(
                f"{first_line(error)}. Free some memory, or point TMPDIR at a larger disk."
            ) from error
        except RuntimeError as error:
            if "interrupted" not in str(error):  # DuckDB's way of reporting Ctrl-C
                raise
            raise KeyboardInterrupt from None


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0].rstrip(".")


def literal(text: str) -> str:
    """Text as an SQL string."""
    return "'" + text.replace("'", "''") + "'"


def path_literal(path: Path) -> str:
    """A path as an SQL string that DuckDB takes for neither a pattern nor a URL."""
    return literal(glob.escape(str(path.absolute())))
