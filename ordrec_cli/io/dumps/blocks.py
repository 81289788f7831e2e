"""Files of blocks: a header line gives the id of a movie or a user, and its rows follow."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ordrec_cli._kernels import scanner
from ordrec_cli.data.arrays import Array
from ordrec_cli.errors import OrdrecError

MAX_LINE = 200  # bytes; a real line has about 25
Columns = dict[str, Array]


@dataclass(frozen=True)
class Field:
    name: str
    low: int = 0
    high: int = 999_999_999


@dataclass(frozen=True)
class BlockLayout:
    """`header` and `row` are patterns of ext/io/scanner.pyx, and `fields` are the row's numbers."""

    header: bytes
    row: bytes
    fields: tuple[Field, ...]
    example: str
    counted: bool = False  # whether the header's second number says how many rows follow


def read_blocks(
    chunks: Iterable[bytes], name: str, layout: BlockLayout, keep: Callable[[Columns], Columns]
) -> Columns:
    """The columns that `keep` makes of each chunk's fields, `block_id` and `line`, joined.

    Chunks may end anywhere. The first mistake in the file is an error.
    """
    reader = _Reader(name, layout)
    # A bytearray grows in place, where joining a list of chunks would hold every row twice.
    buffers: dict[str, bytearray] = {}
    kept: Columns = {}
    for text in _whole_lines(chunks):
        kept = keep(reader.read(text))
        for key, column in kept.items():
            buffers.setdefault(key, bytearray()).extend(column.tobytes())
    reader.finish()
    return {key: np.frombuffer(buffers[key], column.dtype) for key, column in kept.items()}


def _whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for chunk in chunks:
        lines, newline, rest = (rest + chunk).rpartition(b"\n")
        if newline:
            yield lines + newline
        if len(rest) > MAX_LINE + len(BOM_UTF8):
            break  # the scanner refuses this line, so its end need not be found
    if rest:
        yield rest + b"\n"


class _Reader:
    """Checks whole lines, and carries the open block from one chunk to the next."""

    def __init__(self, name: str, layout: BlockLayout) -> None:
        self.name, self.layout = name, layout
        self.lines_read = 0
        self.block_id = -1  # no block is open yet
        self.rows_due = 0

    def read(self, text: bytes) -> Columns:
        layout = self.layout
        if not self.lines_read:
            text = text.removeprefix(BOM_UTF8)
        kinds, numbers = scanner.scan(text, layout.header, layout.row, MAX_LINE)
        rows = np.flatnonzero(kinds == int(scanner.ROW))
        headers = np.flatnonzero(kinds == int(scanner.HEADER))
        # Block 0 is the one that the chunk before left open.
        block_ids = np.insert(numbers[0, headers], 0, self.block_id)
        edges = np.concatenate([[0], np.searchsorted(rows, headers), [len(rows)]])
        sizes = np.diff(edges)
        columns = {field.name: numbers[n][rows] for n, field in enumerate(layout.fields)}

        problems = list(self._row_problems(kinds, rows, columns))
        if self.block_id < 0 and sizes[0]:
            problems.append((rows[0], "this row comes before any header"))
        if layout.counted:
            due = np.insert(numbers[1, headers], 0, self.rows_due)
            for block in np.flatnonzero(sizes > due)[:1]:
                extra = rows[edges[block] + due[block]]
                problems.append((extra, f"user {block_ids[block]} has more rows than its count"))
            for block in np.flatnonzero(sizes[:-1] < due[:-1])[:1]:
                lack = f"user {block_ids[block]} lacks {due[block] - sizes[block]:,} row(s) above"
                problems.append((headers[block], lack))
            self.rows_due = int(due[-1] - sizes[-1])
        if problems:
            line, problem = min(problems, key=lambda found: found[0])
            shown = text.split(b"\n")[line][:60].decode(errors="replace").rstrip()
            raise OrdrecError(
                f"{self.name}, line {self.lines_read + line + 1}: {shown!r}: {problem}. "
                "Correct the line, or download the file again."
            )
        columns |= {"block_id": np.repeat(block_ids, sizes), "line": rows + (self.lines_read + 1)}
        self.block_id, self.lines_read = int(block_ids[-1]), self.lines_read + len(kinds)
        return columns

    def _row_problems(
        self, kinds: Array, rows: Array, columns: Columns
    ) -> Iterator[tuple[int, str]]:
        for line in np.flatnonzero(kinds == int(scanner.BAD))[:1]:
            yield line, f"expected {self.layout.example}, in at most {MAX_LINE} bytes"
        for field in self.layout.fields:
            values = columns[field.name]
            for row in np.flatnonzero((values < field.low) | (values > field.high))[:1]:
                allowed = f"from {field.low} to {field.high}"
                yield rows[row], f"the {field.name} is {values[row]}, not {allowed}"

    def finish(self) -> None:
        if self.block_id < 0:
            raise OrdrecError(f"{self.name} is empty. Download it again.")
        if self.rows_due:
            raise OrdrecError(
                f"{self.name}, line {self.lines_read}: the file is cut off, as user "
                f"{self.block_id} lacks {self.rows_due:,} row(s). Download it again."
            )
