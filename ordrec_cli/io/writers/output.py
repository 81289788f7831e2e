"""Writing blocks of columns as text, Parquet or a workbook, without holding them all."""

import bz2
import gzip
import io
import json
import lzma
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from ordrec_cli.data.arrays import Array
from ordrec_cli.errors import OrdrecError
from ordrec_cli.io.writers.delimited import write_csv
from ordrec_cli.system.files import replacing
from ordrec_cli.system.late import pa
from ordrec_cli.system.leftovers import scratch_folder
from ordrec_cli.system.streams import exact

Block = dict[str, Array]
WORKBOOK_ROWS = 1_048_575  # below the header

_COMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_BINARY = (".parquet", ".pq", ".xlsx")
_NOT_WRITTEN = (
    ".xls .xlsm .xlsb .ods .h5 .hdf5 .feather .arrow .orc .avro .pkl .pickle .npy .npz .mat .mtx "
    ".rds .sav .dta .db .sqlite .duckdb .xml .html .htm .yaml .yml .toml .md .tex .pdf .docx "
    ".zip .zst .zstd .lz4 .7z .tar .tgz"
)


def check_format(path: Path | None, rows: int = 0) -> None:
    """Refuse, before the work, a format that is not written or that cannot hold so many rows."""
    if path is None:
        return
    suffix, compression = _suffixes(path)
    if suffix in _NOT_WRITTEN.split() or (compression and suffix in _BINARY):
        raise OrdrecError(
            f"Cannot write {suffix}{compression} files. End the name in .parquet or .xlsx, or in "
            ".csv, .tsv, .json or .jsonl, to which .gz, .bz2 or .xz may be added."
        )
    if suffix == ".xlsx" and rows > WORKBOOK_ROWS:
        raise OrdrecError(
            f"A workbook holds {WORKBOOK_ROWS + 1:,} rows with its header, and the result has at "
            f"least {rows:,}. Write .csv or .parquet instead."
        )


def write_blocks(
    blocks: Iterable[Block], path: Path | None, shown: Callable[[Block], Block] | None = None
) -> None:
    """The path's suffix chooses the format. With no path, CSV goes to standard output.

    But if that is a terminal, it gets a table of the columns that `shown` makes of each block.
    """
    check_format(path)
    rest = iter(blocks)
    first = next(rest)  # bad input fails here, before anything is written
    blocks = chain([first], rest)
    if path is None and shown and sys.stdout.isatty():
        from ordrec_cli.io.writers.terminal import print_table  # slow to import

        print_table(map(shown, blocks))
        return
    if path is None:
        if isinstance(stream := exact(sys.stdout), io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", newline="\n")  # as in a file, so no id changes
        write_csv(blocks, sys.stdout if stream.isatty() else stream)
        return
    suffix, compression = _suffixes(path)
    with replacing(path) as temporary:
        if suffix == ".xlsx":
            _write_workbook(blocks, temporary)
        elif suffix in _BINARY:
            _write_parquet(first, blocks, temporary)
        else:
            opener = _COMPRESSORS.get(compression, open)
            with opener(temporary, "wt", encoding="utf-8", newline="") as file:
                _TEXT_WRITERS.get(suffix, write_csv)(blocks, file)


def _suffixes(path: Path) -> tuple[str, str]:
    """Those of the format and of the compression. Either may be empty."""
    last = path.suffix.lower()
    return (Path(path.stem).suffix.lower(), last) if last in _COMPRESSORS else (last, "")


def _rows(blocks: Iterable[Block]) -> Iterator[Iterable[Any]]:
    for number, block in enumerate(blocks):
        if not number:
            yield list(block)
        yield from zip(*(column.tolist() for column in block.values()), strict=True)


def _objects(blocks: Iterable[Block]) -> Iterator[str]:
    names = next(rows := _rows(blocks))
    return (json.dumps(dict(zip(names, row, strict=True)), ensure_ascii=False) for row in rows)


def _write_json_lines(blocks: Iterable[Block], file: TextIO) -> None:
    file.writelines(f"{one}\n" for one in _objects(blocks))


def _write_json(blocks: Iterable[Block], file: TextIO) -> None:
    file.write("[")
    file.writelines(f"{',' if n else ''}\n{one}" for n, one in enumerate(_objects(blocks)))
    file.write("\n]\n")


_TEXT_WRITERS: dict[str, Callable[[Iterable[Block], TextIO], None]] = {
    ".tsv": partial(write_csv, delimiter="\t"),
    ".json": _write_json,
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
}


def _write_parquet(first: Block, blocks: Iterable[Block], path: Path) -> None:
    from pyarrow import parquet

    types = {"O": pa.string(), "b": pa.bool_(), "i": pa.int64(), "f": pa.float64()}
    schema = pa.schema({name: types[column.dtype.kind] for name, column in first.items()})
    with path.open("wb") as file, parquet.ParquetWriter(file, schema) as writer:
        for block in blocks:
            writer.write_table(pa.table(block, schema))


def _write_workbook(blocks: Iterable[Block], path: Path) -> None:
    """Text cells are typed as text, so a spreadsheet neither runs =1+1 nor shortens 007."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    # The scratch files lie beside the output, so a full disk is the one that the message names.
    with scratch_folder(path.with_suffix(".sheets.partial")) as scratch:
        book = Workbook(path, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
        sheet = book.add_worksheet()
        try:
            for number, row in enumerate(_rows(blocks)):
                for column, cell in enumerate(row):
                    if _write_cell(sheet, number, column, cell):
                        raise OrdrecError(
                            "A workbook holds 1,048,576 rows, and 32,767 characters in a cell. "
                            "Write .csv or .parquet instead."
                        )
            book.close()
        except FileCreateError as error:
            # XlsxWriter leaves its zip file open, to fail again with a traceback when it is freed.
            hook, sys.unraisablehook = sys.unraisablehook, lambda _: None
            traceback.clear_frames(error.args[0].__traceback__)
            sys.unraisablehook = hook
            raise error.args[0] from None
        finally:
            with suppress(OSError):
                sheet.row_data_fh.close()


def _write_cell(sheet: Any, row: int, column: int, cell: object) -> Any:
    """Gives something other than 0 if the cell does not fit."""
    if not isinstance(cell, str):
        return sheet.write(row, column, cell)
    if cell.startswith("<r>") and cell.endswith("</r>"):  # XlsxWriter would take it for markup
        return sheet.write_rich_string(row, column, cell[0], cell[1], cell[2:])
    return sheet.write_string(row, column, cell)
