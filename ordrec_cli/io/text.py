"""Turning a user's text file into a copy that DuckDB reads in one way only."""

import codecs
import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO

from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.io.archives import decompressed
from ordrec_cli.system import machine

MAX_LINE = 1_000_000  # characters
_BLOCK_BYTES = 1 << 19


def copy_as_utf8(path: Path, name: str, encoding: str, copy: Path) -> None:
    """Write the text as plain UTF-8 with Unix line ends. Line numbers stay the same.

    If it is that already, `copy` becomes a link to it.
    """
    try:
        if codecs.lookup(encoding).name == "utf-8" and _is_plain(path):
            with suppress(OSError):  # Windows may not allow links
                return copy.symlink_to(path.absolute())
        with (
            path.open("rb") as file,
            io.TextIOWrapper(decompressed(file), encoding) as source,
            copy.open("w", encoding="utf-8", newline="") as target,
        ):
            target.writelines(_blocks_of_lines(source, name))
    except LookupError as error:
        raise OrdrecError(
            f"{option('encoding', encoding)} is not a text encoding. Try utf-8, cp1252 or utf-16."
        ) from error
    except UnicodeError as error:
        raise _not_text(name, encoding) from error
    except OrdrecError:
        raise
    except Exception as error:  # each decompressor has errors of its own
        if getattr(error, "errno", None):  # the disk's fault and not the file's
            raise
        raise OrdrecError(f"{name} is cut off or damaged ({error}). Get it again.") from error


def _is_plain(path: Path) -> bool:
    """Whether the copy would have the same bytes. Any doubt is left for the copying to report."""

    def is_odd(block: bytes, rest: bytes) -> bool:
        """`rest` ends the block's last line. Joining the two would take as long as reading."""
        return (
            any(byte in part for part in (block, rest) for byte in (b"\r", b"\0"))
            or block.startswith(codecs.BOM_UTF8)
            or len(block) + len(rest) == MAX_LINE
            or not ((block.isascii() and rest.isascii()) or _is_utf8(block + rest))
        )

    with path.open("rb") as file:
        while block := file.read(MAX_LINE // 2):
            if is_odd(block, file.readline(MAX_LINE // 2)):
                return False
    return True


def _is_utf8(block: bytes) -> bool:
    return len(block.decode(errors="ignore").encode()) == len(block)


def has_quotes(path: Path) -> bool:
    """The two halves are searched side by side."""

    def search(start: int) -> bool:
        with path.open("rb") as file:
            file.seek(start)
            return any(b'"' in file.read(_BLOCK_BYTES) for _ in range(0, half, _BLOCK_BYTES))

    half = path.stat().st_size // 2 + 1
    with ThreadPoolExecutor(machine.threads(None)) as pool:
        return any(pool.map(search, (0, half)))


def _blocks_of_lines(source: IO[str], name: str) -> Iterator[str]:
    lines_before = 0
    while block := source.read(MAX_LINE):
        # Only the line that runs on past a block's end can be longer than a block.
        last_line_start = block.rfind("\n") + 1
        block += source.readline(MAX_LINE + 1)
        if "\0" in block:
            raise _not_text(name, getattr(source, "encoding", "plain"))
        if len(block) - last_line_start - block.endswith("\n") > MAX_LINE:
            line = lines_before + block.count("\n", 0, last_line_start) + 1
            raise OrdrecError(
                f"{name}, line {line} is longer than the limit of {MAX_LINE:,} characters. "
                "A table has one row on each line."
            )
        yield block if lines_before else block.removeprefix("\ufeff")
        lines_before += block.count("\n")


def _not_text(name: str, encoding: str) -> OrdrecError:
    return OrdrecError(
        f"{name} is not {encoding} text. Name its encoding with {option('encoding')}, such as "
        "cp1252 (Excel on Windows) or utf-16. If it is not text, export it as CSV or Parquet."
    )
