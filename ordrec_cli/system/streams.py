"""Standard output and error, through which no text can send a terminal commands."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from ordrec_cli.errors import printable


class _Printable:
    encoding = "utf-8"  # click would go around a stream that says ASCII

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        return self.stream.write(printable(text))

    def writelines(self, lines: Iterable[str]) -> None:
        self.stream.writelines(map(printable, lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


@contextmanager
def printable_streams() -> Iterator[None]:
    """Whatever is printed in the block has its control characters spelled out."""
    sys.stdout, sys.stderr = (one and _Printable(one) for one in (sys.stdout, sys.stderr))
    try:
        yield
    finally:
        sys.stdout, sys.stderr = exact(sys.stdout), exact(sys.stderr)


def exact(stream: Any) -> Any:
    """The stream itself: for data on its way to a pipe, and for our own colours and bars."""
    return stream.stream if isinstance(stream, _Printable) else stream
