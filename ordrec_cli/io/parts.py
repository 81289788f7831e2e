"""A data set's ratings as named columns, and its parts as CSV files for another tool."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import Column
from ordrec_cli.data.dataset import SPLITS, Dataset
from ordrec_cli.data.splitting import to_table
from ordrec_cli.data.table import Table
from ordrec_cli.io.output import write_blocks
from ordrec_cli.system.files import check_output

BLOCK = 100_000  # rows that are held as text at a time


def write_parts(data: Dataset, folder: Path, inputs: Iterable[Path] = ()) -> list[Path]:
    """Write train.csv, validation.csv and test.csv, each in the order of the ratings' source.

    An empty part gets only its header. None of `inputs` is overwritten.
    """
    paths, inputs = [folder / f"{name}.csv" for name in SPLITS], list(inputs)
    for path in paths:
        check_output(path, inputs)
    table = to_table(data)
    for part, path in enumerate(paths):
        rows = np.flatnonzero(table.parts == part)
        blocks = (rows[start : start + BLOCK] for start in range(0, max(len(rows), 1), BLOCK))
        write_blocks((_spelled(rating_columns(table, block)) for block in blocks), path)
    return paths


def rating_columns(table: Table, rows: Array | slice) -> dict[str, Array]:
    """User, item, rating, any time, and the context. The name `split` is kept free."""
    scale = table.scale
    levels = scale.points if scale.numeric else np.array(scale.labels, object)
    found = {
        "user": table.user_ids.array[table.users[rows]],
        "item": table.item_ids.array[table.items[rows]],
        "rating": levels[table.levels[rows]],
    }
    columns = replace(table.columns, source_rows=None).take(rows)
    if columns.times is not None:
        found["time"] = columns.times.astype(np.float64)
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
