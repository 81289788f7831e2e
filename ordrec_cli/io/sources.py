"""Each kind of table (delimited text, JSON Lines, Parquet) as an SQL query of text."""

import json
import re
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path

import duckdb

from ordrec_cli.errors import OrdrecError
from ordrec_cli.io.database import Database, first_line, literal, path_literal
from ordrec_cli.io.layout import SPACES, Expected, Layout, find_layout, has_quoting, records
from ordrec_cli.io.text import MAX_LINE, copy_as_utf8, first_bytes, has_quotes

_OPENING_LINES = 200
_UNUSED = "chr(1)"  # a character that tables do not hold


@dataclass(frozen=True)
class Source:
    """A table that is open but not yet read. Most fields are pieces of SQL."""

    name: str
    names: list[str] | None  # None without a header
    relation: str  # what follows FROM
    columns: list[str]  # each as text
    place: Callable[[int], str]  # "line 3", from a row's index in the relation
    defect: str = "NULL"  # what is wrong with a row as a whole
    blank: str = "false"  # whether a row holds nothing at all
    rejects: str | None = None  # the table in which DuckDB lists rows that it could not split
    decimal_commas: bool = False  # whether 1,234 is surely a fraction
    title_lines: int = 0
    check_quotes: Callable[[], None] = lambda: None  # reads the file again, so call it rarely


def open_file(
    database: Database,
    path: Path,
    expected: Expected,
    delimiter: str | None = None,
    encoding: str = "utf-8",
) -> Source:
    """Open a table. Its content, not its name, tells its kind."""
    magic = first_bytes(path)
    if magic == b"PAR1":
        return _parquet(database, path)
    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise OrdrecError(f"{path} is a workbook or a zip archive. Save it as CSV, or unpack it.")
    if magic == b"\x89HDF":
        raise OrdrecError(f"{path} is an HDF5 file. Give a CSV, JSON Lines or Parquet table.")
    copy = database.new_file()
    copy_as_utf8(path, encoding, copy)
    with copy.open(encoding="utf-8") as text:
        lines = list(islice(text, _OPENING_LINES))
    opening = "".join(lines).lstrip()
    if not opening:
        raise OrdrecError(f"{path} is empty, or its first {_OPENING_LINES} lines are.")
    if opening.startswith("[") and opening[1:].lstrip().startswith("{"):
        raise OrdrecError(f"{path} is a JSON array. Save it as JSON Lines: one object a line.")
    # The second line counts too, so that a stray first line is reported as a bad row.
    if any(re.match(r"""\s*\{\s*(["'}]|$)""", line) for line in opening.split("\n")[:2]):
        return _json_lines(str(path), copy, lines)
    layout = find_layout(lines, expected, delimiter)
    return _delimited(database, str(path), copy, layout)


def _read_csv(path: Path, width: int, options: str) -> str:
    columns = ", ".join(f"'c{n}': 'VARCHAR'" for n in range(width))
    return (
        f"read_csv({path_literal(path)}, auto_detect = false, header = false, new_line = '\\n', "
        f"columns = {{{columns}}}, nullstr = chr(2), max_line_size = {4 * MAX_LINE + 1}, "
        f"hive_partitioning = false, {options})"
    )


def _read_lines(path: Path, skip: int) -> str:
    """Every line that is not empty, as the column c0."""
    options = f"delim = {_UNUSED}, quote = '', escape = '', strict_mode = false, skip = {skip}"
    return _read_csv(path, 1, options)


def _line_of(copy: Path, skip: int, delimiter: str, index: int) -> str:
    """DuckDB counts rows, not lines, so a bad row's line is found by reading up to it again."""
    with copy.open(encoding="utf-8") as text:
        row = next(islice(records(islice(text, skip, None), delimiter), index, None), None)
    return f"line {skip + row.first_line}" if row else f"row {index + 1}"


def _check_quotes(name: str, copy: Path, skip: int, delimiter: str) -> None:
    """Refuse a quote that never closes: DuckDB takes all the lines below it for one short row."""
    with copy.open(encoding="utf-8") as text:
        lines = chain(islice(text, skip, None), ["end"])  # a record by itself, unless swallowed
        (last,) = deque(records(lines, delimiter), maxlen=1)
    if last.last_line - last.first_line > 1:
        raise OrdrecError(
            f"{name}, line {skip + last.first_line}: a quote opens and never closes. Correct it."
        )


def _delimited(database: Database, name: str, copy: Path, layout: Layout) -> Source:
    width, skip, rejects = layout.width, layout.lines_before_data, None
    if has_quoting(layout.delimiter):
        rejects = database.new_name()
        # Padding and spare columns let short and long rows through, to be judged below.
        # DuckDB can only pad in one thread when quoted fields may hold line breaks.
        fields = [f"c{n}" for n in range(width + 2)]
        relation = _read_csv(
            copy,
            len(fields),
            f"delim = {literal(layout.delimiter)}, quote = '\"', escape = '\"', skip = {skip}, "
            f"null_padding = true, parallel = {not has_quotes(copy)}, store_rejects = true, "
            f"rejects_table = '{rejects}', rejects_scan = '{rejects}_scan'",
        )
        whole, surplus = f"concat_ws({literal(layout.delimiter)}, {', '.join(fields)})", fields[-2:]
    else:
        split = f"string_split(c0, {literal(layout.delimiter)})"
        if layout.delimiter == SPACES:
            split = "list_filter(string_split(replace(c0, chr(9), ' '), ' '), lambda x: x <> '')"
        relation = f"(SELECT c0, {split} AS cells FROM {_read_lines(copy, skip)})"
        fields = [f"cells[{n + 1}]" for n in range(width + 2)]
        whole, surplus = "c0", fields[-2:]

    defect = f"""CASE
        WHEN {fields[width - 1]} IS NULL THEN 'the row ''' || {whole} || ''' has too few fields'
        WHEN concat({", ".join(surplus)}) <> '' AND trim(concat({", ".join(surplus)})) <> ''
            THEN 'the row ''' || {whole} || ''' has too many fields' END"""
    return Source(
        name,
        layout.names,
        relation,
        fields[:width],
        partial(_line_of, copy, skip, layout.delimiter),
        defect,
        blank=f"trim(concat({', '.join(fields)}), ' ' || chr(9)) = ''",
        rejects=rejects,
        decimal_commas=layout.delimiter == ";",
        title_lines=layout.title_lines,
        check_quotes=partial(_check_quotes, name, copy, skip, layout.delimiter),
    )


def _json_lines(name: str, copy: Path, lines: list[str]) -> Source:
    keys: dict[str, None] = {}
    for line in lines:
        with suppress(ValueError, RecursionError):  # reported with its line once the table is read
            if isinstance(row := json.loads(line), dict):
                keys |= dict.fromkeys(row)
    if not keys:
        raise OrdrecError(f"{name}, line 1 is not a whole JSON object. Write one object a line.")
    pointers = ["/" + key.replace("~", "~0").replace("/", "~1") for key in keys]
    found = f"json_extract_string(c0, [{', '.join(map(literal, pointers))}])"
    return Source(
        name,
        list(keys),
        f"(SELECT c0, CASE WHEN json_valid(c0) THEN {found} END AS cells "
        f"FROM {_read_lines(copy, 0)})",
        [f"cells[{n + 1}]" for n in range(len(keys))],
        partial(_line_of, copy, 0, SPACES),
        defect="CASE WHEN cells IS NULL THEN '''' || c0 || ''' is not whole JSON' END",
        blank="trim(coalesce(c0, ''), ' ' || chr(9)) = ''",
    )


def _parquet(database: Database, path: Path) -> Source:
    relation = f"read_parquet({path_literal(path)}, hive_partitioning = false)"
    try:
        columns = database.rows(f"DESCRIBE SELECT * FROM {relation}")
    except duckdb.Error as error:
        raise OrdrecError(f"{path} is cut off or damaged ({first_line(error)}).") from error
    cells = [
        # Ids turn into floats in a column with gaps, so 196.0 must come back as 196.
        f"regexp_replace(#{n}::VARCHAR, '\\.0$', '')"
        if kind in ("FLOAT", "DOUBLE")
        else f"#{n}::VARCHAR"
        for n, (_, kind, *_) in enumerate(columns, 1)
    ]
    names = [column[0] for column in columns]
    return Source(str(path), names, relation, cells, lambda index: f"row {index + 1}")
