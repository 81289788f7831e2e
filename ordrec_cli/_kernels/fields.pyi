from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

def columns(
    text: bytes, delimiter: int, lines: int, width: int, positions: Sequence[int]
) -> list[NDArray[Any] | tuple[NDArray[Any], NDArray[Any]]] | None: ...
