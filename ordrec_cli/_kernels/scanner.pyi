from typing import Any

from numpy.typing import NDArray

BLANK: int
HEADER: int
ROW: int
BAD: int
SKIP: int
NUMBER: int
TEXT: int

def scan(
    text: bytes, header: bytes, row: bytes, max_line: int
) -> tuple[NDArray[Any], NDArray[Any]]: ...
def split_fields(
    text: bytes,
    delimiter: bytes,
    kinds: NDArray[Any],
    codes: list[dict[bytes, int]],
    room: NDArray[Any],
) -> NDArray[Any] | int | None: ...
