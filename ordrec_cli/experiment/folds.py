"""An experiment's folds. Each is a data file in the cache, so it runs like any other data."""

from collections.abc import Sequence
from pathlib import Path

from ordrec_cli.data.folds import fold_of
from ordrec_cli.data.splits import parse_split
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.experiment.cache import RunCache, conversion_version, key_of, writable
from ordrec_cli.experiment.config import Experiment
from ordrec_cli.experiment.datasets import cached_data
from ordrec_cli.experiment.tasks import DataFile
from ordrec_cli.io.writers.parts import write_parts
from ordrec_cli.store.data import save_data


def check_foldable(experiment: Experiment) -> None:
    """Refuse a config that asks both for folds and for one particular split."""
    data, folds = experiment.data, experiment.folds
    if folds == 1:
        return
    remedy = f"Remove that key, or test on that one split with {option('folds', 1)}."
    if data.split and parse_split(data.split).needs_times:
        raise OrdrecError(
            f"{experiment.title} asks for data.split {data.split}, but {folds} folds are drawn at "
            f"random, and would train on ratings that are later than the tested ones. {remedy}"
        )
    for key in filter(data.given, ("test", "validation")):
        raise OrdrecError(
            f"{experiment.title} has a ready-made part in data.{key}, but {folds} folds choose "
            f"their own parts from all the ratings. {remedy}"
        )


def fold_files(whole: DataFile, experiment: Experiment, cache: RunCache) -> list[DataFile]:
    """One file for each fold or, with no folds, the data itself."""
    folds, seed, files = experiment.folds, experiment.data.seed, []
    if folds == 1:
        return [whole]
    data = whole.load()
    source = whole.fingerprint, whole.parts, whole.columns_fingerprint, repr(data.origin)
    for number in range(1, folds + 1):
        path = cache.path(key_of(source, folds, number, seed, conversion_version()), ".data.h5")
        if not (file := cached_data(path, whole.parts)):
            save_data(fold := fold_of(data, folds, number, seed), path := writable(path))
            file = DataFile.of(fold, path, whole.parts)
        files.append(file)
    return files


def write_folds(folds: Sequence[DataFile], folder: Path, inputs: Sequence[Path]) -> None:
    """As CSV, in the folders 1, 2 and so on."""
    for number, fold in enumerate(folds, 1):
        write_parts(fold.load(), folder / str(number), inputs)
