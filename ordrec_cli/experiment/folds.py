"""An experiment's folds or windows. Each is a data file in the cache, and runs like any other."""

from collections.abc import Sequence
from pathlib import Path

from ordrec_cli.data.folds import fold_of
from ordrec_cli.data.splits import parse_split
from ordrec_cli.data.windows import window_of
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
    if experiment.windows and folds > 1:
        raise OrdrecError(f"Ask for folds or windows, not both. {option('folds', 1)} means none.")
    starts = (experiment.settings(row, 0) for row in experiment.rows)
    if experiment.windows and any(getattr(one, "held_out_pairs", False) for one in starts):
        raise OrdrecError("held_out_pairs would train on the future, which windows never do.")
    if folds == 1:
        return
    remedy = f"Remove that key, or test on that one split with {option('folds', 1)}."
    if data.split and parse_split(data.split).needs_times:
        raise OrdrecError(
            f"{experiment.title} asks for data.split {data.split}, but {folds} folds are drawn at "
            f"random, and would train on ratings that are later than the tested ones. {remedy}"
        )
    for key in filter(data.given, ("test", "test_member", "validation")):
        raise OrdrecError(
            f"{experiment.title} has a ready-made part in data.{key}, but {folds} folds choose "
            f"their own parts from all the ratings. {remedy}"
        )


def fold_files(whole: DataFile, experiment: Experiment, cache: RunCache) -> list[DataFile]:
    """One file for each fold or window or, with neither, the data itself."""
    folds, seed, files = experiment.tests, experiment.data.seed, []
    if not experiment.splits_anew:
        return [whole]
    data = whole.load()
    source = whole.fingerprint, whole.parts, whole.columns_fingerprint, repr(data.origin)
    for number in range(1, folds + 1):
        key = key_of(source, folds, experiment.windows, number, seed, conversion_version())
        path = cache.path(key, ".data.h5")
        if not (file := cached_data(path, whole.parts)):
            fold = (
                window_of(data, folds, number)
                if experiment.windows
                else fold_of(data, folds, number, seed)
            )
            save_data(fold, path := writable(path))
            file = DataFile.of(fold, path, whole.parts)
        files.append(file)
    return files


def write_folds(folds: Sequence[DataFile], folder: Path, inputs: Sequence[Path]) -> None:
    """As CSV, in the folders 1, 2 and so on."""
    for number, fold in enumerate(folds, 1):
        write_parts(fold.load(), folder / str(number), inputs)
