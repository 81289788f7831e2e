"""Reading ratings in Python."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from ordrec_cli.api.arguments import File
from ordrec_cli.api.dataset import Dataset, public
from ordrec_cli.data import dataset
from ordrec_cli.data.ids import abridged
from ordrec_cli.data.scale import Scale
from ordrec_cli.errors import OrdrecError, option, spelling
from ordrec_cli.io import conversion
from ordrec_cli.io.circumstances import Wanted, naming_the_time, warn_of_unreadable_times
from ordrec_cli.io.options import OptionsForModel, ReadOptions
from ordrec_cli.models.attributes import Attribute
from ordrec_cli.models.features import Part
from ordrec_cli.models.trained import TrainedModel
from ordrec_cli.store import hdf5
from ordrec_cli.store.data import load_data

log = logging.getLogger(__name__)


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
        missing : value or list
            Ratings that mean "not rated", whose rows are left out. ``""`` is an empty cell.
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
    return _read(source, options, ReadOptions.of(options))


def _read(source: Any, options: Mapping[str, Any], chosen: ReadOptions) -> Dataset:
    named = source if isinstance(source, list | tuple) else [source]
    if not all(isinstance(one, str | PathLike) for one in named):
        return public(conversion.convert_columns(source, chosen))
    paths = [Path(one) for one in named]
    for path in paths:
        if not path.exists():
            raise OrdrecError(f"{path} does not exist.")
    if len(paths) != 1 or not hdf5.looks_like(paths[0]):
        return public(conversion.convert(paths, chosen))
    _refuse(options, str(paths[0]))
    return public(load_data(paths[0]))


def is_converted(source: Any) -> bool:
    """Whether a source is a data set or a data file, and so already split."""
    is_file = isinstance(source, str | PathLike) and hdf5.looks_like(Path(source))
    return is_file or isinstance(source, dataset.Dataset)


def wanted_by(trained: TrainedModel) -> Wanted:
    features = trained.model.shape.features
    columns = {one.by for one in features.groupings if isinstance(one.by, Attribute)}
    return Wanted(features.now, trained.context, {one.name: set(one.texts) for one in columns})


def read_for_model(
    source: Any, trained: TrainedModel, options: Mapping[str, Any], times: bool = False
) -> dataset.Dataset:
    """Converted data as it is, but a table on a model's scale and with every rating in train.

    It has what the model uses of time and context. `times` asks for those in any case.
    """
    wanted = wanted_by(trained)
    parts: dict[Part, object] = {"time": times or wanted.time, "context": wanted.context}
    data = _read_on_scale(source, trained.scale, options, wanted, [p for p in parts if parts[p]])
    if wanted.context:
        train, validation, test = (
            replace(one, columns=wanted.renamed(one.columns)) for one in data.splits.values()
        )
        data = replace(data, train=train, validation=validation, test=test)
    columns = max(data.splits.values(), key=len).columns
    wanted.review(columns, "ratings", "" if is_converted(source) else naming_the_time())
    if wanted.time and columns.times is not None and data.time_problem:
        warn_of_unreadable_times(data.time_problem)
    return data


def _read_on_scale(
    source: Any, scale: Scale, options: Mapping[str, Any], wanted: Wanted, parts: list[Part]
) -> dataset.Dataset:
    if isinstance(source, dataset.Dataset):
        _refuse(options, "The data set")
        return source
    if is_converted(source):
        _refuse(options, str(source))
        return load_data(Path(source), parts)
    usual = spelling.get()

    def spelled(name: str, value: object) -> str:
        """The levels are not the caller's to choose here, so no message may advise that."""
        if name != "levels" or "levels" in options:
            return usual(name, value)
        return f"the model's levels ({abridged(scale.labels)})"

    earlier = spelling.set(spelled)
    try:
        chosen = ReadOptions.of({"levels": scale.labels, "split": "none", **options})
        widened = OptionsForModel.model_construct(**dict(chosen), wanted_context=wanted.context)
        data = _read(source, options, widened)
    finally:
        spelling.reset(earlier)
    for line in data.origin.summary:
        if line.startswith(("Dropped", "Skipped", "Left out")):
            log.warning(line)
    return data


def read_for_scoring(
    source: Any, trained: TrainedModel, split: str, options: Mapping[str, Any]
) -> dataset.Dataset:
    """As `read_for_model`, but all of a table is the test."""
    if is_converted(source):
        return read_for_model(source, trained, options)
    if split != "test":
        raise OrdrecError(f"A table is scored whole, so leave out {option('split', split)}.")
    data = read_for_model(source, trained, options)
    return replace(data, train=data.test, test=data.train)


def _refuse(options: Mapping[str, Any], converted: str) -> None:
    for name in options:
        raise OrdrecError(
            f"{converted} is already converted and split, so it takes no {option(name)}."
        )
