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
    """Read a data file, a table, a dump, a data frame, or a mapping of column names to arrays.

    The options are those of `ordrec convert`, such as split="none" or levels="F,D,C,B,A".
    """
    chosen = ReadOptions.of(options)
    if not isinstance(source, str | PathLike):
        return public(conversion.convert_columns(source, chosen))
    if not (path := Path(source)).exists():
        raise OrdrecError(f"{path} does not exist.")
    if not hdf5.looks_like(path):
        return public(conversion.convert([path], chosen))
    if options:
        raise OrdrecError(f"{path} is already converted and split, so it takes no options.")
    return public(load_data(path))
