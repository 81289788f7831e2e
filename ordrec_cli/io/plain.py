"""Reading a plain table in one typed pass: one with no quotes, and whose rows all have one width.

Any other table, and so any with a broken row, is left to the database. Ids are text, so a column
is one of whole numbers only if they spell its cells exactly: 7 does, but 007, +7 and 7.0 do not.
"""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from ordrec_cli._kernels import scanner
from ordrec_cli.data.arrays import Array
from ordrec_cli.io.array_cells import ArrayCells
from ordrec_cli.io.cells import Cells, Coded
from ordrec_cli.io.database import Database
from ordrec_cli.io.formulas import unescaped
from ordrec_cli.io.layout import Layout
from ordrec_cli.system import machine

_BLOCK_BYTES = 400_000  # a block and its numbers stay in the cache
_MAX_THREADS = 4  # more would wait for the one that reads
MAX_TEXTS = 1 << 21  # distinct cells in a column; the database holds more in less memory


@dataclass(frozen=True)
class PlainTable:
    path: Path  # of UTF-8 text with Unix line ends
    layout: Layout

    def read(
        self, database: Database, positions: list[int], escaped: bool = False
    ) -> dict[int, Cells] | None:
        """The cells at these positions, or None if the table is not plain after all."""
        kinds = np.full(self.layout.width, scanner.TEXT, np.uint8)
        kinds[positions] = scanner.NUMBER
        while isinstance(found := self._read_as(kinds, database, positions), int):
            kinds[found] = scanner.TEXT
        for n, cells in found.items() if found and escaped else ():
            if kinds[n] == scanner.TEXT:
                cells.coded = Coded(cells.coded.codes, unescaped(cells.coded.texts))
        return found

    def _read_as(
        self, kinds: Array, database: Database, positions: list[int]
    ) -> dict[int, Cells] | int | None:
        """As `read`, or the position of a column that turns out to be text."""
        codes: dict[int, dict[bytes, int]] = {n: {} for n in positions}
        parts = {n: [np.zeros(0, np.uint8)] for n in positions}
        for block, fields in self._split_blocks(kinds):
            if not isinstance(fields, list):
                return fields
            for n in positions:
                if kinds[n] == scanner.TEXT:
                    fields[n] = _narrowed(scanner.code_texts(block, fields[n], codes[n]))
                    if len(codes[n]) > MAX_TEXTS:
                        return None
                parts[n].append(fields[n])
        cells: dict[int, Cells] = {}
        for n in positions:
            values = np.concatenate(parts.pop(n))
            if kinds[n] == scanner.NUMBER:
                cells[n] = ArrayCells(database, values, str(n))
            else:
                cells[n] = Cells(database)
                cells[n].coded = Coded.of(values, [text.decode() for text in codes[n]])
            cells[n].decimal_commas = self.layout.delimiter == ";"
        # A row might then hold nothing at all, which only the database would see.
        return None if all(one.empty().any() for one in cells.values()) else cells

    def _split_blocks(self, kinds: Array) -> Iterator[tuple[bytes, list[Array] | int | None]]:
        """Each block with its fields, in order. Other threads split the next few meanwhile."""

        def split(block: bytes) -> list[Array] | int | None:
            fields = scanner.split_fields(block, self.layout.delimiter.encode(), kinds)
            if not isinstance(fields, np.ndarray):
                return fields
            return [
                _narrowed(field) if kind == scanner.NUMBER else field
                for field, kind in zip(fields, kinds, strict=True)
            ]

        threads = min(machine.threads(None), _MAX_THREADS)
        with ThreadPoolExecutor(threads) as pool:
            started = ((block, pool.submit(split, block)) for block in self._blocks())
            waiting = deque(islice(started, 2 * threads))
            while waiting:
                block, fields = waiting.popleft()
                waiting.extend(islice(started, 1))
                yield block, fields.result()

    def _blocks(self) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            for _ in range(self.layout.lines_before_data):
                file.readline()
            while block := file.read(_BLOCK_BYTES):
                yield b"".join([block, file.readline(), b"\n"])


def _narrowed(numbers: Array) -> Array:
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)))
