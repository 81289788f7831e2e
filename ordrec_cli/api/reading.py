"""Reading ratings in Python."""

from os import PathLike
from pathlib import Path
from typing import Any

from ordrec_cli.api.arguments import File
from ordrec_cli.api.dataset import Dataset, public
from ordrec_cli.errors import OrdrecError
from ordrec_cli.io import conversion
from ordrec_cli.io.options import ReadOptions
from ordrec_cli.store import hdf5
from ordrec_cli.store.data import load_data


def load_ratings(source: File | Any, **options: Any) -> Dataset:
    """Read ratings and split them, as `ordrec convert` does, or open a data file.

    Parameters
    ----------
    source : path, list of paths, or table in memory
        A data file, a ratings table or a dump. In memory: a pandas, polars or Arrow frame, a
        mapping of names to columns, a tuple of columns (user, item, rating and perhaps time), a
        list of rows, a 2-D array, or a SciPy sparse matrix of users by items.
    **options
        Any of the following. A list may also be one text with commas. A data file takes none.

        columns : mapping
            The column of ``user``, ``item``, ``rating`` or ``time``, by name or position from 1.
        levels : list
            The scale, worst first. An ordered categorical column brings its own.
        step : float
            Round the ratings to multiples of this.
        duplicates : {"latest", "highest", "error"}
            Which rating counts when a user rated an item twice.
        users, items : path or table in memory
            Side tables, with one row for each id.
        user_columns, item_columns, context : list
            Columns of the ratings that describe the user, the item, or the one rating.
        min_ratings : (int, int)
            The fewest ratings of a user and of an item. Others are dropped before the split.
        split : str, default "random:0.1,0.1"
            As in `Dataset.split`. A dump's default is the paper's split.
        validation, test : path or table in memory
            Ready-made parts.
        seed : int, default 0
            For a random split.
        wide : bool, default False
            The table has one row for each user and one column for each item.
        skip_bad_rows : bool, default False
            Leave out and count unreadable rows.
        format, delimiter, encoding : str
            How to read files. The encoding is UTF-8 unless given; the others are found.

    Returns
    -------
    Dataset
        Its ``origin.summary`` says what was made of each column.

    Examples
    --------
    >>> from ordrec_cli import load_ratings
    >>> rows = [("ann", 1, "A"), ("ann", 2, "F"), ("bob", 1, "C")]
    >>> films = {"item": [1, 2], "genres": ["Comedy|Drama", "Horror"]}
    >>> data = load_ratings(rows, levels=["F", "C", "A"], items=films, split="none")
    >>> data.scale.labels, data.item_table.columns["genres"].kind
    (('F', 'C', 'A'), 'list')
    """
    chosen = ReadOptions.of(options)
    named = source if isinstance(source, list | tuple) else [source]
    if not all(isinstance(one, str | PathLike) for one in named):
        return public(conversion.convert_columns(source, chosen))
    paths = [Path(one) for one in named]
    for path in paths:
        if not path.exists():
            raise OrdrecError(f"{path} does not exist.")
    if len(paths) != 1 or not hdf5.looks_like(paths[0]):
        return public(conversion.convert(paths, chosen))
    if options:
        raise OrdrecError(f"{paths[0]} is already converted and split, so it takes no options.")
    return public(load_data(paths[0]))
