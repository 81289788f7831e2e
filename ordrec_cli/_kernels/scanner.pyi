from typing import Any

from numpy.typing import NDArray

BLANK: int
HEADER: int
ROW: int
BAD: int
NUMBER: int
TEXT: int

def scan(
    text: bytes, header: bytes, row: bytes, max_line: int
) -> tuple[NDArray[Any], NDArray[Any]]: ...
def split_fields(
    text: bytes, delimiter: bytes, kinds: NDArray[Any]
) -> NDArray[Any] | int | None: ...
def code_texts(text: bytes, spans: NDArray[Any], codes: dict[bytes, int]) -> NDArray[Any]: ...
