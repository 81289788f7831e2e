from typing import Any

from numpy.typing import NDArray

BLANK: int
HEADER: int
ROW: int
BAD: int

def scan(
    text: bytes, header: bytes, row: bytes, max_line: int
) -> tuple[NDArray[Any], NDArray[Any]]: ...
