"""A text file, as blocks of whole lines."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import IO

from ordrec_cli._kernels import fields
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.io.sources.archives import decompressed

MAX_LINE = 1_000_000  # characters
OPENING_LINES = 200  # from which a table's layout is found
BLOCK = MAX_LINE // 2  # so only the line that runs past a block's end can be too long


class TextFile:
    """Decompressed and decoded, with every line end a line feed."""

    def __init__(self, file: IO[bytes], name: str, encoding: str) -> None:
        self.name, self.encoding, self.lines_read = name, encoding, 0
        with self._decoding():
            self._stream = io.TextIOWrapper(decompressed(file), encoding)
            # Not `read`, since a JSON array may be one line of any length
            lines = iter(lambda: self._stream.readline(MAX_LINE + 1), "")
            self.opening = list(islice(lines, OPENING_LINES))
            if any("\0" in line for line in self.opening):
                raise UnicodeError
        self.opening[:1] = [line.removeprefix("\ufeff") for line in self.opening[:1]]
        self._ahead = io.StringIO("".join(self.opening))

    def read(self, size: int = 0) -> str:
        """`size` characters and the rest of their last line, with its line feed."""
        with self._decoding():
            text = self._ahead.read(size) + self._ahead.readline()
            if len(text) < size or not text.endswith("\n"):
                text += self._stream.read(max(size - len(text), 0))
                text += self._stream.readline(MAX_LINE + 1)
            if "\0" in text:
                raise UnicodeError
            if text and not text.endswith("\n"):
                text += "\n"
            self.lines_read += fields.line_count(text)
        if len(text) - text.rfind("\n", 0, -1) - 2 > MAX_LINE:
            raise OrdrecError(
                f"{self.name}, line {self.lines_read} is longer than the limit of {MAX_LINE:,} "
                "characters. A table has one row on each line."
            )
        return text

    def read_rest(self) -> str:
        with self._decoding():
            return self._ahead.read() + self._stream.read()

    def blocks(self, skip: int = 0) -> Iterator[tuple[str, range]]:
        """Each block below `skip` lines, with its lines' numbers."""
        for _ in range(skip):
            self.read()
        while (first := self.lines_read + 1) and (text := self.read(BLOCK)):
            yield text, range(first, self.lines_read + 1)

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except LookupError as error:
            raise OrdrecError(
                f"{option('encoding', self.encoding)} is not a text encoding. Try utf-8, cp1252 "
                "or utf-16."
            ) from error
        except UnicodeError as error:
            raise OrdrecError(
                f"{self.name} is not {self.encoding} text. Name its encoding with "
                f"{option('encoding')}, such as cp1252 (Excel on Windows) or utf-16. If it is not "
                "text, export it as CSV or Parquet."
            ) from error
        except Exception as error:  # each decompressor has errors of its own
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise  # the machine's fault and not the file's
            message = f"{self.name} is cut off or damaged ({error}). Get it again."
            raise OrdrecError(message) from error
