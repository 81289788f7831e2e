"""A data set's ratings as named columns, and its parts as CSV files for another tool."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import TextIO, cast

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import Column
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.events import SPLITS
from ordrec_cli.data.interactions import Interactions
from ordrec_cli.data.splitting import to_table
from ordrec_cli.errors import OrdrecError
from ordrec_cli.io.writers.delimited import write_csv
from ordrec_cli.io.writers.output import Block
from ordrec_cli.system.files import check_output, real, replacing, write_text
from ordrec_cli.system.locks import locked

BLOCK = 100_000  # rows that are held as text at a time
FILE_NAMES = tuple(f"{name}.csv" for name in SPLITS)
CHECKSUMS = ".ordrec-parts"  # nothing in a part itself tells it from a user's own train.csv


def write_parts(data: Dataset, folder: Path, inputs: Iterable[Path] = ()) -> list[Path]:
    """Write train.csv, validation.csv and test.csv, each in the order of the ratings' source.

    An empty part gets only its header. Only parts that were written here earlier are replaced, and
    never one of `inputs` or a table that the data was converted from.
    """
    paths, inputs = [folder / name for name in FILE_NAMES], list(inputs)
    for path in paths:
        check_output(path, inputs)
    table, listing = to_table(data), real(folder) / CHECKSUMS
    with locked(listing):
        listed = listing.read_text("utf-8", "replace").split() if listing.exists() else []
        found = {path: _checksum(real(path)) for path in paths if real(path).exists()}
        # Another file may stay as it is, if it holds just what would be written.
        sources = [
            path for path in found if (path.name, path.stat().st_size) in data.origin.sources
        ]
        others = [path for path in found if found[path] not in listed or path in sources]
        for path in others:
            if found[path] != _checksum_of_part(table, paths.index(path)):
                raise OrdrecError(
                    f"{path} exists, and is either a source of this data or not as ordrec wrote "
                    "it. Choose another folder, or move that file away."
                )
        own = [found[path] for path in found if path not in others]
        for path in (path for path in paths if path not in others):
            with replacing(path, data.source) as temporary:
                with temporary.open("w", encoding="utf-8", newline="") as file:
                    write_csv(_blocks(table, paths.index(path)), file)
                # Listed first and beside the old one, so that an interruption disowns neither.
                own.append(_checksum(temporary))
                write_text(listing, "".join(f"{one}\n" for one in sorted(set(own))))
    return paths


def _blocks(table: Interactions, part: int) -> Iterator[Block]:
    rows = np.flatnonzero(table.parts == part)
    for start in range(0, max(len(rows), 1), BLOCK):
        yield _spelled(rating_columns(table, rows[start : start + BLOCK]))


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _checksum_of_part(table: Interactions, part: int) -> str:
    digest = hashlib.sha256()
    sink = SimpleNamespace(write=lambda line: digest.update(line.encode()))
    write_csv(_blocks(table, part), cast(TextIO, sink))
    return digest.hexdigest()


def rating_columns(table: Interactions, rows: Array | slice) -> dict[str, Array]:
    """User, item, and any rating or action, time, count and context. `split` is kept free."""
    scale = table.scale
    levels = scale.points if scale.numeric else np.array(scale.labels, object)
    found = {
        "user": table.user_ids.array[table.users[rows]],
        "item": table.item_ids.array[table.items[rows]],
    }
    if len(scale) > 1:
        name = "action" if table.rules.events and not scale.numeric else "rating"
        found[name] = levels[table.levels[rows]]
    columns = replace(table.columns, source_rows=None).take(rows)
    if columns.times is not None:
        found["time"] = columns.times.astype(np.float64)
    if table.amounts is not None:  # by way of text, or 0.1 would be 0.10000000149
        amounts, codes = np.unique(table.amounts[rows], return_inverse=True)
        found["count"] = amounts.astype(str).astype(np.float64)[codes]
    return found | named_cells(columns.context, [*found, "split"])


def named_cells(columns: Mapping[str, Column], taken: Iterable[str]) -> dict[str, Array]:
    """The columns' cells. A name that is taken gets an underscore at its end."""
    found: dict[str, Array] = {}
    taken = set(taken)
    for name, column in columns.items():
        key = name
        while key in taken or key in found or (key != name and key in columns):
            key += "_"
        found[key] = column.cells().copy()
    return found


def _spelled(columns: Mapping[str, Array]) -> dict[str, Array]:
    """Whole numbers have no point, since tools may read them as integers. NaN is an empty cell."""
    return {
        name: cells if cells.dtype == object else Column("number", cells).as_texts().cells()
        for name, cells in columns.items()
    }
