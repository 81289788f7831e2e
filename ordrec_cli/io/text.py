"""Turning a user's text file into a copy that DuckDB reads in one way only."""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from ordrec_cli.errors import OrdrecError, option

MAX_LINE = 1_000_000  # characters


def first_bytes(path: Path) -> bytes:
    if not path.is_file():
        raise OrdrecError(f"{path} is not a file. Name the file that holds the table.")
    with path.open("rb") as file:
        return file.read(4)


def copy_as_utf8(path: Path, encoding: str, copy: Path) -> None:
    """Write the text as plain UTF-8 with Unix line ends. Line numbers stay the same."""
    opener = gzip.open if first_bytes(path).startswith(b"\x1f\x8b") else open
    try:
        with (
            opener(path, "rt", encoding=encoding) as source,
            copy.open("w", encoding="utf-8", newline="") as target,
        ):
            target.writelines(_blocks_of_lines(source, path))
    except LookupError as error:
        raise OrdrecError(
            f"{option('encoding', encoding)} is not a text encoding. Try utf-8, cp1252 or utf-16."
        ) from error
    except UnicodeError as error:
        raise _not_text(path, encoding) from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise OrdrecError(f"{path} is cut off or damaged ({error}). Get it again.") from error


def has_quotes(path: Path) -> bool:
    with path.open("rb") as file:
        return any(b'"' in block for block in iter(lambda: file.read(1 << 20), b""))


def _blocks_of_lines(source: IO[str], path: Path) -> Iterator[str]:
    lines_before = 0
    while block := source.read(MAX_LINE):
        # Only the line that runs on past a block's end can be longer than a block.
        last_line_start = block.rfind("\n") + 1
        block += source.readline(MAX_LINE + 1)
        if "\0" in block:
            raise _not_text(path, getattr(source, "encoding", "plain"))
        if len(block) - last_line_start - block.endswith("\n") > MAX_LINE:
            line = lines_before + block.count("\n", 0, last_line_start) + 1
            raise OrdrecError(
                f"{path}, line {line} is longer than the limit of {MAX_LINE:,} characters. "
                "A table has one row on each line."
            )
        yield block if lines_before else block.removeprefix("\ufeff")
        lines_before += block.count("\n")


def _not_text(path: Path, encoding: str) -> OrdrecError:
    return OrdrecError(
        f"{path} is not {encoding} text. Name its encoding with {option('encoding')}, such as "
        "cp1252 (Excel on Windows) or utf-16. If it is not text, export it as CSV or Parquet."
    )
