"""DATA on the command line: a data file, or a ratings table that is converted on the way."""

import hashlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from ordrec_cli.data.columns import Part
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.errors import OrdrecError, logger, option
from ordrec_cli.io import conversion
from ordrec_cli.io.options import DEFAULTS, ReadOptions
from ordrec_cli.store import hdf5
from ordrec_cli.store.data import load_data, narrowed, save_data
from ordrec_cli.system.files import real, temporary_beside
from ordrec_cli.system.locks import locked

log = logger(__name__)


def load_or_convert(source: Path, options: ReadOptions, only: Collection[Part]) -> Dataset:
    """A data file with `only` these parts, or all of a table. Nothing is written."""
    if hdf5.looks_like(source):
        for name in filter(options.given, ReadOptions.model_fields):
            raise OrdrecError(
                f"{source} is already converted, so it takes no {option(name)}. Give the ratings "
                "table in its place, or convert that again with the option."
            )
        return load_data(source, only)
    try:
        data = conversion.convert([source], options)
    except OrdrecError as error:
        raise OrdrecError(
            f"{error}\nMost options for reading a table belong to `ordrec convert`: run it first, "
            "and give its data file here."
        ) from error
    log.info("\n".join(data.origin.summary))
    return data


@contextmanager
def data_and_file(
    source: Path, output: Path, options: ReadOptions = DEFAULTS, only: Collection[Part] = ()
) -> Iterator[tuple[Dataset, Callable[[], Path]]]:
    """The data with `only` these parts, and a function that gives its file.

    A table's is kept beside `output`, but only once that function is called. It replaces no other
    data, since a model in any folder may note that file.
    """
    if hdf5.looks_like(source):
        yield load_or_convert(source, options, only), lambda: source
        return
    # Not plain NAME.h5, which may be the user's own conversion with other options.
    stem = source.resolve().name.removesuffix(".gz")
    if real(usual := output.parent / f"{stem}.data.h5") == real(output):
        raise OrdrecError(f"{output} is where the converted data goes. Choose another output.")
    data = load_or_convert(source, options, only)
    digest = _digest(data)
    other = output.parent / f"{stem}.{digest}.data.h5"
    if same := next((path for path in (usual, other) if _holds(path, data)), None):
        log.info(f"The same data is already in {same}.")
        data = narrowed(data, only)
        yield data, lambda: same
        return
    with temporary_beside(usual) as staged:
        save_data(data, staged)
        data = narrowed(data, only)  # which frees the rest

        def keep() -> Path:
            with locked(usual):
                kept = other if usual.exists() or usual.is_symlink() else usual
                staged.replace(kept)
            note = f" {usual} holds something else, and stays as it is." if kept == other else ""
            log.info(f"Converted {source} to {kept}.{note}")
            return kept

        yield data, keep


def _digest(data: Dataset) -> str:
    content = data.fingerprint, data.columns_fingerprint, data.origin.labelled(), data.rules
    return hashlib.sha256(repr(content).encode()).hexdigest()[:12]


def _holds(path: Path, data: Dataset) -> bool:
    try:
        with hdf5.reading(path, "data") as file:
            same_ratings = hdf5.read_json(file, "fingerprint") == data.fingerprint
        return bool(same_ratings) and _digest(load_data(path)) == _digest(data)
    except OrdrecError:
        return False
