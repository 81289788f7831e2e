"""Opening a table, whatever it is. A new kind of file gets its line in `_open_file`."""

import io
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from ordrec_cli.errors import OrdrecError, refuse_url
from ordrec_cli.io.options import ReadOptions
from ordrec_cli.io.sources.archives import copy_only_file, is_archive, parquet_parts
from ordrec_cli.io.sources.delimited import open_delimited, open_matrix_market
from ordrec_cli.io.sources.frames import open_frame
from ordrec_cli.io.sources.layout import Expected, find_layout
from ordrec_cli.io.sources.source import Source
from ordrec_cli.io.sources.text import TextFile
from ordrec_cli.system.leftovers import scratch_folder


def is_stream(table: object) -> bool:
    return isinstance(table, io.BufferedIOBase | io.RawIOBase)


@contextmanager
def open_source(
    table: Any, name: str, expected: Expected, options: ReadOptions
) -> Iterator[Source]:
    """A path, a stream or a frame. `name`, such as "items", is for a frame or picks a sheet."""
    with ExitStack() as closing:
        if isinstance(table, str | PathLike):
            yield _open_file(Path(table), str(Path(table)), name, expected, options, closing)
        elif is_stream(table):
            copy = closing.enter_context(scratch_folder()) / "table"
            with copy.open("wb") as file:  # Parquet and workbooks are read from their ends
                shutil.copyfileobj(table, file)
            shown = "standard input" if table is getattr(sys.stdin, "buffer", None) else name
            yield _open_file(copy, shown, name, expected, options, closing)
        else:
            yield open_frame(table, name).source()


def _open_file(
    path: Path,
    name: str,
    purpose: str,
    expected: Expected,
    options: ReadOptions,
    closing: ExitStack,
) -> Source:
    if not (path.is_file() or path.is_dir()):
        refuse_url(name)
        raise OrdrecError(f"{path} is not a file. Name the file that holds the table.")
    if path.is_file() and is_archive(path.name):
        archive, path = path, closing.enter_context(scratch_folder()) / "table"
        name = copy_only_file(archive, path)
    file = None if path.is_dir() else closing.enter_context(path.open("rb"))
    if file is None or (magic := file.peek()[:4]) == b"PAR1":
        from ordrec_cli.io.sources.parquet import open_parquet  # slow to import

        parts, root = ([path], path.parent) if file else (parquet_parts(path), path)
        return open_parquet(name, parts, root)
    if magic == b"\x89HDF":
        raise OrdrecError(f"{name} is an HDF5 file. Give a CSV, JSON Lines or Parquet table.")
    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        from ordrec_cli.io.sources.workbooks import open_sheet

        return open_sheet(file, name, purpose, expected, options.wide)
    text = TextFile(file, name, options.encoding)
    opening = "".join(text.opening).lstrip()
    is_array = re.match(r"\[\s*(\{|\]\s*$)", opening)
    # The second line counts too, so that a stray first line is reported as a bad row.
    starts = opening.split("\n")[:2]
    if is_array or any(re.match(r"""\s*\{\s*(["'}]|$)""", line) for line in starts):
        from ordrec_cli.io.sources.json_files import open_json_array, open_json_lines

        return open_json_array(text).source() if is_array else open_json_lines(text)
    if opening.lower().startswith("%%matrixmarket"):
        return open_matrix_market(text)
    layout = find_layout(name, text.opening, expected, options.delimiter, options.wide)
    return open_delimited(text, layout)
