from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

def line_count(text: str) -> int: ...
def columns(
    text: str, delimiter: int, lines: int, width: int, positions: Sequence[int]
) -> list[NDArray[Any] | tuple[NDArray[Any], NDArray[Any]]] | None: ...
