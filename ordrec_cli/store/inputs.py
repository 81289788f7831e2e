"""DATA on the command line: a data file, or a ratings table that is converted on the way."""

import logging
from collections.abc import Collection
from pathlib import Path

from ordrec_cli.data.columns import Part
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.io import conversion
from ordrec_cli.io.options import DEFAULTS, ReadOptions
from ordrec_cli.store import hdf5
from ordrec_cli.store.data import load_data, narrowed, save_data
from ordrec_cli.system.files import check_output

log = logging.getLogger(__name__)


def load_or_convert(
    source: Path,
    output: Path,
    options: ReadOptions = DEFAULTS,
    only: Collection[Part] = (),
) -> tuple[Dataset, Path]:
    """The data with `only` these parts, and its file. A table's is kept beside `output`."""
    if hdf5.looks_like(source):
        for name in filter(options.given, ReadOptions.model_fields):
            raise OrdrecError(
                f"{source} is already converted, so it takes no {option(name)}. Give the ratings "
                "table in its place, or convert that again with the option."
            )
        return load_data(source, only), source
    # Not plain NAME.h5, which may be the user's own conversion with other options.
    kept = output.parent / f"{source.resolve().name.removesuffix('.gz')}.data.h5"
    if kept.resolve() == output.resolve():
        raise OrdrecError(f"{output} is where the converted data goes. Choose another output.")
    check_output(kept, [source, *options.files])
    try:
        data = conversion.convert([source], options)
    except OrdrecError as error:
        raise OrdrecError(
            f"{error}\nMost options for reading a table belong to `ordrec convert`: run it first, "
            "and give its data file here."
        ) from error
    save_data(data, kept)
    log.info("\n".join([*data.origin.summary, f"Converted {source} to {kept}."]))
    log.info(f"Validation and test ratings are held out; {option('fit_on', 'all')} uses them too.")
    return narrowed(data, only), kept
