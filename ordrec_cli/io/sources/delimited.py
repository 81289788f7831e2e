"""Delimited text, in blocks. Each goes to the quickest of three readers that can take it.

Compiled code cuts plain rows, and finds their whole numbers on the way. Arrow reads the other
regular blocks, such as quoted ones. Odd quotes and rows of another width are read row by row.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain

import numpy as np

from ordrec_cli._kernels import fields
from ordrec_cli.errors import OrdrecError, logger
from ordrec_cli.io.formulas import unescaped
from ordrec_cli.io.sources.arrow import TEXT, Arrow, from_bytes, from_numpy, from_texts, to_numpy
from ordrec_cli.io.sources.blocks import TextBlock, gathered, narrowed
from ordrec_cli.io.sources.frames import LONG_NAMES
from ordrec_cli.io.sources.layout import TableLayout
from ordrec_cli.io.sources.records import SPACES, Dialect, Record, is_blank
from ordrec_cli.io.sources.source import Rows, Source
from ordrec_cli.io.sources.text import TextFile
from ordrec_cli.system import machine
from ordrec_cli.system.late import pa, pc

log = logger(__name__)

_STAND_IN = "\x1f"  # for a delimiter of several bytes, since Arrow takes only one
_MOST_THREADS = 4  # which cut blocks faster than one thread can decode them


def open_delimited(file: TextFile, layout: TableLayout) -> Source:
    return Source(
        file.name,
        layout.names and unescaped(layout.names),
        layout.width,
        lambda positions: gathered(_blocks(file, layout, positions), positions),
        layout.title_lines,
        layout.looks_wide,
        decimal_commas=layout.delimiter == ";",
        escaped=True,
    )


def _blocks(file: TextFile, layout: TableLayout, positions: Sequence[int]) -> Iterator[TextBlock]:
    """Threads take the blocks without quotes, since no row of those goes on in the next block."""
    dialect, threads = (
        Dialect(layout.delimiter),
        min(machine.threads(None), _MOST_THREADS),
    )

    def read(text: str, lines: range, dialect: Dialect, quoted: bool) -> TextBlock:
        if block := _regular_block(text, lines, dialect, layout.width, positions):
            return block
        if quoted:
            return block_of(_records(file, text, lines, dialect, layout), layout, positions)
        records = dialect.records(text.split("\n")[:-1], layout.width, lines.start)
        return block_of(records, layout, positions)

    with ThreadPoolExecutor(threads) as pool:
        ahead = deque[Future[TextBlock]]()
        for text, lines in file.blocks(layout.lines_before_data):
            if not (quoted := '"' in text):
                ahead.append(pool.submit(read, text, lines, dialect, quoted))
            while len(ahead) > (0 if quoted else 2 * threads):
                yield ahead.popleft().result()
            if quoted:
                if not dialect.backslashes and '\\"' in text:
                    dialect = Dialect.of(layout.delimiter, text.split("\n"))
                yield read(text, lines, dialect, quoted)
        yield from map(Future.result, ahead)


def _regular_block(
    text: str, lines: range, dialect: Dialect, width: int, positions: Sequence[int]
) -> TextBlock | None:
    """None unless each line is one row of the right width, with quotes only around whole fields."""
    delimiter, quoted = dialect.delimiter, dialect.quoting and '"' in text
    if dialect.backslashes or (quoted and not _has_regular_quotes(text, delimiter)):
        return None
    if "`" in text or "---" in text[:200]:  # perhaps Markdown
        return None
    columns = None if quoted else _plain_columns(text, delimiter, len(lines), width, positions)
    if columns is None:
        text, delimiter = _with_single_delimiters(text, delimiter, width)
        columns = _arrow_columns(text, delimiter, quoted, width, positions)
    if columns is None:
        return None
    if columns[0].type != TEXT:
        return TextBlock(columns, lines)
    unfilled = np.flatnonzero(to_numpy(pc.binary_length(pc.ascii_trim_whitespace(columns[0]))) == 0)
    if not len(unfilled):
        return TextBlock(columns, lines)
    rows, filled = text.split("\n"), np.ones(len(lines), bool)
    filled[unfilled] = [bool(rows[n].strip(f'{delimiter} \t"')) for n in unfilled]
    mask = from_numpy(filled)
    return TextBlock([one.filter(mask) for one in columns], np.flatnonzero(filled) + lines.start)


def _plain_columns(
    text: str, delimiter: str, lines: int, width: int, positions: Sequence[int]
) -> list[Arrow] | None:
    if len(delimiter.encode()) > 1 or (delimiter == SPACES and "\t" in text):
        return None
    found = fields.columns(text, ord(delimiter), lines, width, positions)
    return found and [
        from_bytes(*one) if isinstance(one, tuple) else from_numpy(narrowed(one)) for one in found
    ]


def _with_single_delimiters(text: str, delimiter: str, width: int) -> tuple[str, str]:
    if delimiter == SPACES:
        text = text.replace("\t", " ")
        while "  " in text:
            text = text.replace("  ", " ")
        text = text.replace("\n ", "\n").replace(" \n", "\n").removeprefix(" ")
    elif len(delimiter.encode()) > 1 and _STAND_IN not in text:
        text, delimiter = text.replace(delimiter, _STAND_IN), _STAND_IN
    first = text[: text.index("\n")]
    if first.endswith(delimiter) and first.count(delimiter) == width:
        text = text.replace(f"{delimiter}\n", "\n")  # as when every row ends with a delimiter
    return text, delimiter


def _arrow_columns(
    text: str, delimiter: str, quoted: bool, width: int, positions: Sequence[int]
) -> list[Arrow] | None:
    from pyarrow import csv  # slow to import

    if len(delimiter.encode()) > 1:
        return None
    names = [*map(str, range(width))]
    wanted = [names[n] for n in positions]
    try:
        table = csv.read_csv(
            pa.py_buffer(content := text.encode()),
            csv.ReadOptions(use_threads=False, column_names=names, block_size=len(content) + 1),
            csv.ParseOptions(
                delimiter=delimiter, quote_char=quoted and '"', ignore_empty_lines=False
            ),
            csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(wanted, TEXT), include_columns=wanted
            ),
        )
    except pa.ArrowInvalid:
        return None
    return list(table.columns)


def _has_regular_quotes(text: str, delimiter: str) -> bool:
    stop = f"\\x{{{ord(delimiter):x}}}\\n"
    pattern = f'^(?:(?:"(?:[^"\\n]|"")*"|[^"{stop}]*)[{stop}])*$'
    return delimiter != SPACES and pc.match_substring_regex(from_texts([text]), pattern)[0].as_py()


def _records(
    file: TextFile, text: str, lines: range, dialect: Dialect, layout: TableLayout
) -> Iterator[Record]:
    """Those of a block. A quoted field may take further lines from the file."""
    following = chain(text.split("\n")[:-1], iter(file.read, ""))
    for row in dialect.records(following, layout.width, lines.start):
        if row.ambiguous:
            log.warning(
                f"{file.name}, lines {row.first_line} to {row.last_line} are read as one row, "
                "since quotes enclose them. If each is a row, correct the stray quotes."
            )
        yield row
        if row.last_line == file.lines_read:
            return


def block_of(records: Iterable[Record], layout: TableLayout, positions: Sequence[int]) -> TextBlock:
    """Without empty rows, and with words for those that do not fit."""
    rows, lines, defects, width = list[list[str]](), [], {}, layout.width
    for record in records:
        cells = record.cells
        if is_blank(cells):
            continue
        if record.stray:
            defects[len(rows)] = "a quote opens and does not close in its row"
        elif len(cells) < width or "".join(cells[width:]).strip():
            amount = "few" if len(cells) < width else "many"
            defects[len(rows)] = f"the row '{layout.delimiter.join(cells)}' has too {amount} fields"
        rows.append(cells + [""] * (width - len(cells)))
        lines.append(record.first_line)
    columns = [from_texts([row[n] for row in rows]) for n in positions]
    return TextBlock(columns, np.array(lines, np.int64), defects)


def open_matrix_market(file: TextFile) -> Source:
    """Rows are users and columns are items, with the file's own numbers as their ids."""
    lines = (line.lower().split() for line in iter(file.read, "") if line.strip())
    kind = " ".join(next(lines)[1:])
    size, width = next((one for one in lines if one[0][0] != "%"), []), 3 - ("pattern" in kind)
    readable = r"matrix coordinate (real|double|(unsigned-)?integer|pattern) general"
    if not re.fullmatch(readable, kind):
        raise OrdrecError(
            f"{file.name} is a MatrixMarket file of the kind {kind!r}. Ratings need 'matrix "
            "coordinate real general' or 'integer general', which list each one with its row and "
            "column. SciPy's mmwrite gives that for a sparse matrix with symmetry='general'."
        )
    if len(size) != 3 or not all(map(str.isdecimal, size)):
        raise OrdrecError(f"{file.name} lacks the line that counts its rows, columns and entries.")
    line, source = file.lines_read, open_delimited(file, TableLayout(SPACES, width, None, 0, 0))

    def read(positions: Sequence[int]) -> Rows:
        rows = source.read(positions)
        if (count := len(rows.columns[positions[0]])) != int(size[2]):
            raise OrdrecError(
                f"{file.name}, line {line} announces {int(size[2]):,} entries, but {count:,} "
                "follow. Correct the line or, if the file is cut off, get it again."
            )
        return rows

    return Source(file.name, LONG_NAMES[:width], width, read)
