"""Each kind of table in a file or a folder as an SQL query of text."""

import csv
import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

import duckdb

from ordrec_cli.errors import OrdrecError, logger
from ordrec_cli.io.archives import copy_only_file, is_archive, parquet_parts
from ordrec_cli.io.database import Database, first_line, literal, path_literal
from ordrec_cli.io.formulas import unescaped
from ordrec_cli.io.frames import LONG_NAMES
from ordrec_cli.io.layout import Expected, Layout, find_layout
from ordrec_cli.io.options import ReadOptions
from ordrec_cli.io.plain import PlainTable
from ordrec_cli.io.records import SPACES, Dialect
from ordrec_cli.io.text import MAX_LINE, copy_as_utf8, has_quotes
from ordrec_cli.io.workbooks import copy_sheet

log = logger(__name__)

_OPENING_LINES = 200
_UNUSED = "\x01"  # a character that tables do not hold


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
    looks_wide: bool = False
    plain: PlainTable | None = None  # a quicker way to read it, which may not work
    escaped: bool = False  # whether a formula may have an apostrophe before it, as in our CSV


def open_file(
    database: Database, path: Path, purpose: str, expected: Expected, options: ReadOptions
) -> Source:
    """Open a table. `purpose`, such as "items", picks among a workbook's sheets."""
    name, copy = str(path), database.new_file()
    if path.is_dir():
        return _parquet(database, name, parquet_parts(path), path)
    if not path.is_file():
        raise OrdrecError(f"{path} is not a file. Name the file that holds the table.")
    if is_archive(path.name):
        name = copy_only_file(path, unpacked := database.new_file())
        path = unpacked
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PAR1":
        return _parquet(database, name, [path], path.parent)
    if magic == b"\x89HDF":
        raise OrdrecError(f"{name} is an HDF5 file. Give a CSV, JSON Lines or Parquet table.")
    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        name += f" (sheet {copy_sheet(path, name, purpose, expected, copy)!r})"
        layout = find_layout(_opening_lines(copy), expected, ",", options.wide)
        sheet = _delimited(database, name, copy, layout)
        return replace(sheet, place=lambda index: f"row {layout.lines_before_data + index + 1}")
    copy_as_utf8(path, name, options.encoding, copy)
    lines = _opening_lines(copy)
    opening = "".join(lines).lstrip()
    if not opening:
        raise OrdrecError(f"{name} is empty, or its first {_OPENING_LINES} lines are.")
    if opening.startswith("[") and opening[1:].lstrip().startswith("{"):
        raise OrdrecError(f"{name} is a JSON array. Save it as JSON Lines: one object a line.")
    # The second line counts too, so that a stray first line is reported as a bad row.
    if any(re.match(r"""\s*\{\s*(["'}]|$)""", line) for line in opening.split("\n")[:2]):
        return _json_lines(name, copy, lines)
    if opening.lower().startswith("%%matrixmarket"):
        return _matrix_market(database, name, copy, expected)
    layout = find_layout(lines, expected, options.delimiter, options.wide)
    source = _delimited(database, name, copy, layout)
    return replace(source, names=source.names and unescaped(source.names), escaped=True)


def _opening_lines(copy: Path) -> list[str]:
    with copy.open(encoding="utf-8") as text:
        return list(islice(text, _OPENING_LINES))


def _read_csv(path: Path, width: int, options: str) -> str:
    columns = ", ".join(f"'c{n}': 'VARCHAR'" for n in range(width))
    return (
        f"read_csv({path_literal(path)}, auto_detect = false, header = false, new_line = '\\n', "
        f"columns = {{{columns}}}, nullstr = chr(2), max_line_size = {4 * MAX_LINE + 1}, "
        f"hive_partitioning = false, {options})"
    )


def _read_lines(path: Path, skip: int) -> str:
    """Every line that is not empty, as the column c0."""
    options = (
        f"delim = {literal(_UNUSED)}, quote = '', escape = '', strict_mode = false, skip = {skip}"
    )
    return _read_csv(path, 1, options)


def _line_of(copy: Path, skip: int, dialect: Dialect, width: int, index: int) -> str:
    """DuckDB counts rows, not lines, so a bad row's line is found by reading up to it again."""
    with copy.open(encoding="utf-8") as text:
        row = next(islice(dialect.records(islice(text, skip, None), width), index, None), None)
    return f"line {skip + row.first_line}" if row else f"row {index + 1}"


def _has_odd_quotes(database: Database, copy: Path, delimiter: str) -> bool:
    """Whether any quote does more than enclose a whole field on one line."""
    stop = f"\\x{{{ord(delimiter):x}}}"
    field = f'(?:"(?:[^"]|"")*"|[^"{stop}]*)'
    odd = f"""contains(c0, '"') AND NOT regexp_full_match(c0, '{field}(?:{stop}{field})*')"""
    query = f"SELECT 1 FROM {_read_lines(copy, 0)} WHERE {odd} LIMIT 1"
    return delimiter == SPACES or bool(database.rows(query))


def _rewrite(name: str, copy: Path, layout: Layout, dialect: Dialect, target: Path) -> None:
    """Write the rows with regular quotes. One with a stray quote gets a mark in a spare column."""
    skip, width, doubts = layout.lines_before_data, layout.width, []
    with copy.open(encoding="utf-8") as text, target.open("w", encoding="utf-8", newline="") as out:
        writer = csv.writer(out, delimiter=layout.delimiter, lineterminator="\n")
        for row in dialect.records(islice(text, skip, None), width):
            cells = [*(["?"] * width), _UNUSED] if row.stray else row.cells
            surplus = layout.delimiter.join(filter(str.strip, cells[width:]))
            writer.writerow([*cells[:width], surplus] if surplus else cells[:width])
            if row.doubtful:
                doubts.append(row)
    for row in doubts[:1]:
        log.warning(
            f"{name}, lines {skip + row.first_line} to {skip + row.last_line} are read as one row, "
            "since quotes enclose them. If each is a row, correct the stray quotes."
        )


def _delimited(database: Database, name: str, copy: Path, layout: Layout) -> Source:
    width, skip, rejects = layout.width, layout.lines_before_data, None
    if layout.doubt:
        log.warning(f"{name}, {layout.doubt}")
    dialect, regular = Dialect(layout.delimiter), copy
    if dialect.quoting and has_quotes(copy) and _has_odd_quotes(database, copy, layout.delimiter):
        escaped = f"""FROM {_read_lines(copy, 0)} WHERE contains(c0, '\\"') LIMIT 1000"""
        dialect = Dialect.of(layout.delimiter, (line for (line,) in database.rows(escaped)))
        _rewrite(name, copy, layout, dialect, regular := database.new_file())
    if regular != copy or (dialect.quoting and layout.delimiter != SPACES):
        rejects = database.new_name()
        # Padding and spare columns let short and long rows through, to be judged below.
        # DuckDB can only pad in one thread when quoted fields may hold line breaks.
        fields = [f"c{n}" for n in range(width + 2)]
        relation = _read_csv(
            regular,
            len(fields),
            f"delim = {literal(layout.delimiter)}, quote = '\"', escape = '\"', "
            f"skip = {skip if regular == copy else 0}, null_padding = true, "
            f"parallel = {regular == copy}, store_rejects = true, "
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
        WHEN {surplus[0]} = {literal(_UNUSED)} THEN 'a quote opens and does not close in its row'
        WHEN {fields[width - 1]} IS NULL THEN 'the row ''' || {whole} || ''' has too few fields'
        WHEN concat({", ".join(surplus)}) <> '' AND trim(concat({", ".join(surplus)})) <> ''
            THEN 'the row ''' || {whole} || ''' has too many fields' END"""
    return Source(
        name,
        layout.names,
        relation,
        fields[:width],
        partial(_line_of, copy, skip, dialect, width),
        defect,
        blank=f"trim(concat({', '.join(fields)}), ' ' || chr(9)) = ''",
        rejects=rejects,
        decimal_commas=layout.delimiter == ";",
        title_lines=layout.title_lines,
        looks_wide=layout.looks_wide,
        plain=PlainTable(copy, layout),
    )


def _matrix_market(database: Database, name: str, copy: Path, expected: Expected) -> Source:
    """Rows are users and columns are items, with the file's own numbers as their ids."""
    with copy.open(encoding="utf-8") as text:
        lines = ((n, line.lower().split()) for n, line in enumerate(text, 1) if line.strip())
        kind = " ".join(next(lines)[1][1:])
        skip, size = next(((n, words) for n, words in lines if words[0][0] != "%"), (0, []))
    width = 2 if "pattern" in kind else 3
    readable = re.fullmatch(
        r"matrix coordinate (real|double|(unsigned-)?integer|pattern) general", kind
    )
    if not readable or width < expected.least_width:
        raise OrdrecError(
            f"{name} is a MatrixMarket file of the kind {kind!r}. Ratings need 'matrix coordinate "
            "real general' or 'integer general', which list each one with its row and column. "
            "SciPy's mmwrite gives that for a sparse matrix with symmetry='general'."
        )
    if len(size) != 3 or not all(map(str.isdecimal, size)):
        raise OrdrecError(f"{name} lacks the line that counts its rows, columns and entries.")
    source = _delimited(database, name, copy, Layout(SPACES, width, LONG_NAMES[:width], 0, skip))
    ((count,),) = database.rows(f"SELECT count(*) FROM {source.relation} WHERE NOT {source.blank}")
    if count != int(size[2]):
        raise OrdrecError(
            f"{name}, line {skip} announces {int(size[2]):,} entries, but {count:,} follow. "
            "Correct the line or, if the file is cut off, get it again."
        )
    return source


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
        partial(_line_of, copy, 0, Dialect(2 * _UNUSED), 1),
        defect="CASE WHEN cells IS NULL THEN '''' || c0 || ''' is not whole JSON' END",
        blank="trim(coalesce(c0, ''), ' ' || chr(9)) = ''",
    )


def _parquet(database: Database, name: str, parts: list[Path], root: Path) -> Source:
    """Folders named KEY=VALUE below `root` are partitions, and give a column each."""
    if not parts:
        raise OrdrecError(
            f"{name} is a folder, but not one of plain Parquet parts. Name the table's own file."
        )
    # DuckDB's own partitioning would also take columns from the folders above the root.
    files = f"[{', '.join(map(path_literal, parts))}]"
    relation = f"read_parquet({files}, hive_partitioning = false, union_by_name = true)"
    try:
        columns = database.rows(f"DESCRIBE SELECT * FROM {relation}")
    except duckdb.Error as error:
        raise OrdrecError(f"{name} is cut off or damaged ({first_line(error)}).") from error
    cells = {column: _as_text(f"#{n}", kind) for n, (column, kind, *_) in enumerate(columns, 1)}
    partitions = [
        dict(re.findall(r"([^/=]+)=([^/]*)/", part.relative_to(root).as_posix())) for part in parts
    ]
    for key in dict.fromkeys(key for found in partitions for key in found):
        values = (one.get(key, "").replace("__HIVE_DEFAULT_PARTITION__", "") for one in partitions)
        listed = ", ".join(literal(unquote(value)) for value in values)
        cells.setdefault(unquote(key), f"[{listed}][file_index::BIGINT + 1]")
    return Source(name, list(cells), relation, [*cells.values()], lambda index: f"row {index + 1}")


def _as_text(column: str, kind: str) -> str:
    """Ids turn into floats in a column with gaps, so 196.0 must come back as 196, and NaN empty."""
    if not re.fullmatch(r"FLOAT|DOUBLE|DECIMAL\(.*\)", kind):
        return f"{column}::VARCHAR"
    return (
        f"CASE WHEN {column} = trunc({column}) AND abs({column}) < 1e30 "
        f"THEN {column}::HUGEINT::VARCHAR WHEN NOT isnan({column}) THEN {column}::VARCHAR END"
    )
