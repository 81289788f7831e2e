"""Reading the wanted columns of a file into the database, in one pass.

A column of whole numbers is stored as such, in a quarter of the room that text takes. Ids are text,
so a cell counts only if the number spells it exactly: 7 does, but 007, +7 and 7.0 do not.
"""

from collections.abc import Mapping
from functools import cached_property

import duckdb
import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.errors import OrdrecError
from ordrec_cli.io.array_cells import factorised
from ordrec_cli.io.cells import Coded, SqlCells
from ordrec_cli.io.database import Database, first_line
from ordrec_cli.io.sources import Source

_SAMPLE_ROWS = 1000  # from which a column's type is guessed
_TEXT = "VARCHAR"


class WholeNumberCells(SqlCells):
    """`rows` has the column `number`, which is never NULL."""

    numeric = True

    def __init__(self, database: Database, rows: str, count: int) -> None:
        super().__init__(database, f"(SELECT number::VARCHAR AS text FROM {rows})", False)
        self._rows, self._count = rows, count

    def _values(self) -> Array:
        return np.asarray(self.database.execute(f"FROM {self._rows}").fetchnumpy()["number"])

    @cached_property
    def coded(self) -> Coded:
        codes, distinct = factorised(self._values())
        return Coded(codes.astype(np.int32, copy=False), list(map(str, distinct)))

    def empty(self) -> Array:
        return np.zeros(self._count, bool)

    def numbers(self) -> Array:
        return self._values().astype(np.float64)


class StoredRows:
    """A source's rows, less those that hold nothing."""

    def __init__(self, database: Database, source: Source, positions: list[int]) -> None:
        self._database, self._source, self._table = database, source, database.new_name()
        try:
            self._types = self._guessed_types(positions)
            self._store()
            if wrong := self._wrong_guesses():
                self._types |= dict.fromkeys(wrong, _TEXT)
                self._store()
        except duckdb.OutOfMemoryException:
            raise
        except duckdb.Error as error:
            raise OrdrecError(f"Cannot read {source.name}: {first_line(error)}.") from error
        self.defective: Array = database.execute(f"FROM {self._select('defective')}").fetchnumpy()[
            "defective"
        ]

    def cells(self, position: int) -> SqlCells:
        if self._types[position] == _TEXT:
            relation = self._select(f"cell{position} AS text")
            return SqlCells(self._database, relation, self._source.decimal_commas)
        relation = self._select(f"cell{position} AS number")
        return WholeNumberCells(self._database, relation, len(self.defective))

    def place(self, row: int) -> str:
        return self._source.place(self._index(row))

    def defect(self, row: int) -> str:
        """The words are not stored, since most files need none."""
        rows = f"SELECT {self._source.defect} FROM {self._source.relation}"
        return str(self._database.rows(f"{rows} LIMIT 1 OFFSET {self._index(row)}")[0][0])

    def _index(self, row: int) -> int:
        return int(self._database.rows(f"FROM {self._select('rowid')} LIMIT 1 OFFSET {row}")[0][0])

    def _select(self, column: str) -> str:
        return f"(SELECT {column} FROM {self._table} WHERE NOT blank)"

    def _guessed_types(self, positions: list[int]) -> dict[int, str]:
        rows = self._rows(dict.fromkeys(positions, "UBIGINT"))
        largest = ", ".join(f"if(count(cell{n}) = count(*), max(cell{n}), NULL)" for n in positions)
        (found,) = self._database.rows(
            f"SELECT {largest} FROM (FROM ({rows}) LIMIT {_SAMPLE_ROWS}) WHERE NOT blank"
        )
        return {
            n: _TEXT if most is None else "UINTEGER" if most < 2**31 else "UBIGINT"
            for n, most in zip(positions, found, strict=True)
        }

    def _wrong_guesses(self) -> list[int]:
        gaps = ", ".join(f"count(*) - count(cell{n})" for n in self._types)
        (found,) = self._database.rows(f"SELECT {gaps} FROM {self._table} WHERE NOT blank")
        return [n for n, count in zip(self._types, found, strict=True) if count]

    def _store(self) -> None:
        self._database.execute(
            f"CREATE OR REPLACE TABLE {self._table} AS {self._rows(self._types)}"
        )

    def _rows(self, types: Mapping[int, str]) -> str:
        """A query with a column `cellN` for each position, which is NULL if its type is wrong."""
        source, inner, outer = self._source, [], []
        for n, kind in types.items():
            inner.append(f"{source.columns[n]} AS text{n}")
            if kind == _TEXT:
                outer.append(f"coalesce(trim(text{n}), '') AS cell{n}")
            else:
                inner.append(f"try_cast({source.columns[n]} AS {kind}) AS number{n}")
                outer.append(f"if(number{n}::VARCHAR = text{n}, number{n}, NULL) AS cell{n}")
        # The whole row is looked at only when its first needed cell is empty, which is rare.
        first = f"coalesce(trim({source.columns[next(iter(types))]}), '')"
        return (
            f"SELECT {', '.join(outer)}, defective, blank FROM (SELECT {', '.join(inner)}, "
            f"({source.defect}) IS NOT NULL AS defective, "
            f"if({first} = '', {source.blank}, false) AS blank FROM {source.relation})"
        )
