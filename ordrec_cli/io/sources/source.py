"""What every kind of file and frame is opened as."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ordrec_cli.io.sources.arrow import Arrow


def row_number(row: int) -> str:
    return f"row {row + 1}"


@dataclass(frozen=True, eq=False)
class Rows:
    """Some columns of a table, without its empty rows."""

    columns: dict[int, Arrow]  # by position from 0
    locate: Callable[[int], str] = row_number  # gives words such as "line 3"
    defects: Mapping[int, str] = field(default_factory=dict)  # of rows that could not be split


@dataclass(frozen=True, eq=False)
class Source:
    """A table whose header is known. `read` takes positions, and may be called once."""

    name: str
    names: list[str] | None  # None without a header
    width: int
    read: Callable[[Sequence[int]], Rows]
    title_lines: int = 0
    looks_wide: bool = False  # whether the cells look like users by items
    decimal_commas: bool = False  # whether 1,234 is a fraction unless other cells say otherwise
    escaped: bool = False  # whether a formula may have an apostrophe before it, as in our CSV
    categoricals: bool = False  # whether a dictionary is the user's choice, or only saves memory

    def column_name(self, position: int) -> str:
        return (self.names[position] if self.names else "") or f"column {position + 1}"
