"""One column of a table. Files and data frames meet here, and share every rule from here on."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ordrec_cli.data.arrays import Array, gather, occurring
from ordrec_cli.io.database import Database
from ordrec_cli.io.formulas import unescaped

# What DuckDB's `trim` takes off a file's cells: Unicode's space separators
_SPACES = " \xa0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))


@dataclass(frozen=True, eq=False)
class Coded:
    """A factorised column: row n holds texts[codes[n]]. An empty cell holds the empty text."""

    codes: Array  # int32
    texts: list[str]

    @classmethod
    def of(cls, codes: Array, texts: Sequence[str]) -> Self:
        """From texts that may be padded or repeated."""
        places: dict[str, int] = {}
        merged = [places.setdefault(trimmed(text), len(places)) for text in texts]
        return cls(renumbered(codes, np.array(merged, np.int32)), list(places))

    @classmethod
    def concatenate(cls, parts: Sequence["Coded"]) -> "Coded":
        """The parts' rows, numbered shortest text first and then by text, without unused texts.

        So whole numbers rise, whatever the rows' order or source.
        """
        whole = parts[0]
        for part in parts[1:]:
            codes = np.concatenate([whole.codes, part.codes + len(whole.texts)])
            whole = Coded.of(codes, whole.texts + part.texts)
        texts = whole.texts
        used = np.flatnonzero(occurring(whole.codes, len(texts))).tolist()
        used.sort(key=texts.__getitem__)
        used.sort(key=lambda code: len(texts[code]))
        places = np.arange(len(texts), dtype=np.int32)
        places[used] = np.arange(len(used))
        return Coded(renumbered(whole.codes, places), [texts[code] for code in used])

    def take(self, rows: Array | slice) -> Self:
        return type(self)(self.codes[rows], self.texts)

    def strings(self) -> list[str]:
        return [self.texts[code] for code in self.codes.tolist()]


def renumbered(codes: Array, places: Array) -> Array:
    """`places[codes]`, with no pass over the rows if every code keeps its place."""
    if (places == np.arange(len(places))).all():
        return codes.astype(np.int32, copy=False)
    return gather(places, codes)


def trimmed(text: str) -> str:
    return text.strip(_SPACES)


class Cells:
    """A column in its coded form. Rules are applied to its distinct texts alone.

    A kind of source overrides what it can do more directly.
    """

    decimal_commas = False  # whether 1,234 is surely a fraction
    levels: tuple[str, ...] | None = None  # their order, where the source knows it
    categorical = False  # whether the source says that these are not quantities
    floats = False  # whether it says that they are
    numeric = False  # whether it holds them as numbers, whole or not

    def __init__(self, database: Database) -> None:
        self.database = database

    @cached_property
    def coded(self) -> Coded:
        raise NotImplementedError

    @cached_property
    def distinct(self) -> "SqlCells":
        """A row for each of the coded texts."""
        table = self.database.new_name()
        self.database.execute(
            f"""CREATE TABLE {table} AS SELECT unnest(from_json(?, '["VARCHAR"]')) AS text""",
            [json.dumps(self.coded.texts)],  # far quicker to hand over than a list
        )
        return SqlCells(self.database, table, self.decimal_commas)

    def text(self, row: int) -> str:
        return self.coded.texts[int(self.coded.codes[row])]

    def empty(self) -> Array:
        texts = self.coded.texts
        return np.asarray(self.coded.codes == (texts.index("") if "" in texts else -1))

    def numbers(self) -> Array:
        """Each cell as a finite float64, or NaN."""
        return np.asarray(self.distinct.numbers()[self.coded.codes])

    def instants(self) -> Array | None:
        """Each cell as seconds since 1970 or NaN, if the source holds them as times."""
        return None


class SqlCells(Cells):
    """Trimmed text in the database. `relation` has the column `text`, in the rows' order.

    Times and scores seldom repeat, so they are parsed where they lie.
    """

    def __init__(
        self, database: Database, relation: str, decimal_commas: bool, escaped: bool = False
    ) -> None:
        super().__init__(database)
        self.relation, self.decimal_commas, self.escaped = relation, decimal_commas, escaped

    @cached_property
    def coded(self) -> Coded:
        execute, distinct = self.database.execute, self.database.new_name()
        # In order, since Python sorts a million ids far more slowly
        execute(f"CREATE TABLE {distinct} AS SELECT DISTINCT text FROM {self.relation} ORDER BY 1")
        found = execute(
            f"SELECT row, {distinct}.rowid::INTEGER AS code FROM {distinct} JOIN "
            f"(SELECT row_number() OVER () - 1 AS row, text FROM {self.relation}) USING (text)"
        ).fetchnumpy()
        codes = np.empty(len(found["row"]), np.int32)
        codes[found["row"]] = found["code"]  # a join keeps no order
        texts = execute(f"FROM {distinct}").fetchnumpy()["text"].tolist()
        return Coded(codes, unescaped(texts) if self.escaped else texts)

    @property
    def number_sql(self) -> str:
        """SQL for `text` as a finite number, NULL where it is anything else."""
        spelled = "try_cast(replace(replace(text, ',', '.'), '−', '-') AS DOUBLE)"
        if not self.decimal_commas:  # 1,234 might be over a thousand
            thousands = r"regexp_matches(text, '^-?[1-9]\d*,\d\d\d$')"
            spelled = f"CASE WHEN NOT {thousands} THEN {spelled} END"
        value = f"coalesce(try_cast(text AS DOUBLE), {spelled})"
        return f"(CASE WHEN isfinite({value}) THEN {value} END)"

    def evaluate(self, sql: str) -> Array:
        """A number computed from each `text`, with NaN for NULL."""
        return self._select(f"coalesce(({sql})::DOUBLE, 'nan'::DOUBLE)")

    def text(self, row: int) -> str:
        return str(self.database.rows(f"FROM {self.relation} LIMIT 1 OFFSET {row}")[0][0])

    def empty(self) -> Array:
        return self._select("text = ''")

    def numbers(self) -> Array:
        return self.evaluate(self.number_sql)

    def _select(self, sql: str) -> Array:
        query = f"SELECT {sql} AS found FROM {self.relation}"
        return np.asarray(self.database.execute(query).fetchnumpy()["found"])
