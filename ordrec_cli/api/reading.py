"""Reading ratings in Python."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import partial, reduce
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ordrec_cli.api.arguments import File
from ordrec_cli.api.dataset import Dataset, public
from ordrec_cli.data import dataset
from ordrec_cli.data.columns import Part, SideTable
from ordrec_cli.data.ids import abridged
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.data.splits import TEST
from ordrec_cli.errors import OrdrecError, logger, option, refuse_url, spelling
from ordrec_cli.evaluation.slices import BUILT_IN
from ordrec_cli.io import conversion
from ordrec_cli.io.columns.roles import position_of_name, usual_names
from ordrec_cli.io.options import ReadOptions
from ordrec_cli.io.readers.item_lists import bare_items
from ordrec_cli.io.readers.schema import Schema, naming_the_time, warn_of_unreadable_times
from ordrec_cli.io.sources.databases import Database
from ordrec_cli.io.sources.files import is_stream
from ordrec_cli.models.features.attributes import Attribute
from ordrec_cli.store import hdf5
from ordrec_cli.store.data import load_data, load_user_table
from ordrec_cli.store.model import matching_data
from ordrec_cli.trained import TrainedModel

log = logger(__name__)


def load_ratings(source: File | Any, *, query: str | None = None, **options: Any) -> Dataset:
    """Read ratings or events and split them, as `ordrec convert` does, or open a data file.

    Parameters
    ----------
    source : path, list of paths, binary stream, table in memory, or database URL
        A data file, a ratings table or a dump. In memory: a pandas, polars or Arrow frame, a
        mapping of names to columns, a tuple of columns (user, item, rating and perhaps time), a
        list of rows, a 2-D array, or a SciPy sparse matrix of users by items.
    query : str, optional
        SQL for the database whose SQLAlchemy URL is `source`. Nothing is committed.
    **options
        Any of the following. A list may also be one text with commas. A data file takes none.

        columns : mapping
            The column of ``user``, ``item``, ``rating`` or ``time``, or a log's ``action`` or
            ``count``, by name or position from 1.
        levels : list
            The scale, worst first. An ordered categorical column brings its own.
        step : float
            Round the ratings to multiples of this.
        missing : value or list
            Ratings that mean "not rated", whose rows are left out. ``""`` is an empty cell.
        duplicates : {"latest", "highest", "error"}
            Which rating counts when a user rated an item twice. By default, the latest.
        users, items : path or table in memory
            Side tables, with one row for each id.
        user_columns, item_columns, context : list
            Columns of the ratings that describe the user, the item, or the one rating.
        min_ratings : (int, int)
            The fewest ratings of a user and of an item. Others are dropped before the split.
        split : str, default "random:0.1,0.1"
            As in `Dataset.split`. A log's default is "baskets:1,1", and a dump's the paper's split.
        validation, test : path or table in memory
            Ready-made parts.
        seed : int, default 0
            For a random split.
        events : bool, default False
            Keep every row, with repeats and in order. A table with actions, or without ratings,
            implies it.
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
    if query is not None:
        return public(conversion.convert_query(Database(source), query, chosen))
    return _read(source, options, chosen)


def _read(
    source: Any, options: Mapping[str, Any], chosen: ReadOptions, schema: Schema | None = None
) -> Dataset:
    if is_stream(source):
        return public(conversion.convert([source], chosen, schema))
    named = source if isinstance(source, list | tuple) else [source]
    if not all(isinstance(one, str | PathLike) for one in named):
        return public(conversion.convert_columns(source, chosen, schema=schema))
    paths = [Path(one) for one in named]
    for path in paths:
        if not path.exists():
            refuse_url(str(path))
            raise OrdrecError(f"{path} does not exist.")
    if len(paths) != 1 or not hdf5.looks_like(paths[0]):
        return public(conversion.convert(paths, chosen, schema))
    _refuse(options, str(paths[0]))
    return public(load_data(paths[0]))


def is_converted(source: Any) -> bool:
    """Whether a source is a data set or a data file, and so already split."""
    is_file = isinstance(source, str | PathLike) and hdf5.looks_like(Path(source))
    return is_file or isinstance(source, dataset.Dataset)


def schema_of(trained: TrainedModel) -> Schema:
    features = trained.model.shape.features
    columns = {one.by for one in features.groupings if isinstance(one.by, Attribute)}
    sides = {
        "user": (trained.users, trained.user_table),
        "item": (trained.items, trained.item_table),
    }
    return Schema(
        trained.rules.columns,
        {side: [ids, table.ids] if table else [ids] for side, (ids, table) in sides.items()},
        features.now,
        trained.context,
        {one.name: one.texts for one in columns},
    )


def read_for_model(
    source: Any,
    trained: TrainedModel,
    options: Mapping[str, Any],
    times: bool = False,
    by: str | None = None,
    one_user: bool = False,
    unstated_level: int | None = None,
) -> dataset.Dataset:
    """Converted data as it is, but a table on a model's scale and with every rating in train.

    It has what the model uses of time and context. `times` asks for those in any case,
    and `by` for the column that the ratings are to be sliced by. The others are as in `Schema`.
    """
    schema = schema_of(trained)
    parts: dict[Part, object] = {
        "time": times or schema.uses_time,
        "context": schema.context or by,
        "attributes": by,
    }
    context = (*schema.context, *_column_to_slice(by, trained.user_table, trained.item_table))
    widened = replace(schema, context=context, one_user=one_user, unstated_level=unstated_level)
    data = _read_on_scale(source, trained, options, widened, [p for p in parts if parts[p]])
    if schema.context:
        train, validation, test = (
            replace(one, columns=schema.renamed(one.columns, bool(by)))
            for one in data.splits.values()
        )
        data = replace(data, train=train, validation=validation, test=test)
    columns = max(data.splits.values(), key=len).columns
    schema.review(columns, "ratings", "" if is_converted(source) else naming_the_time())
    if schema.uses_time and columns.times is not None and data.time_problem:
        warn_of_unreadable_times(data.time_problem)
    return data


def _read_on_scale(
    source: Any,
    trained: TrainedModel,
    options: Mapping[str, Any],
    schema: Schema,
    parts: list[Part],
) -> dataset.Dataset:
    rules, scale = asdict(trained.rules), trained.scale
    if is_converted(source):
        return replace(_open(source, options, parts), rules=trained.rules)
    usual = spelling.get()
    del rules["columns"]  # which the schema has

    def spelled(name: str, value: object) -> str:
        """The levels are not the caller's to choose here, so no message may advise that."""
        if name != "levels" or "levels" in options:
            return usual(name, value)
        return f"the model's levels ({abridged(scale.labels)})"

    earlier = spelling.set(spelled)
    try:
        return _read_whole(
            source, {"levels": scale.labels if len(scale) > 1 else None, **rules}, options, schema
        )
    finally:
        spelling.reset(earlier)


def _read_whole(
    source: Any, defaults: Mapping[str, Any], options: Mapping[str, Any], schema: Schema
) -> dataset.Dataset:
    """A table with every rating in train."""
    return _read(source, options, ReadOptions.of({**defaults, "split": "none", **options}), schema)


def _column_to_slice(by: str | None, *tables: SideTable | None) -> tuple[str, ...]:
    """`by`, if a ratings table must supply it. The time stays the time."""
    others = [*BUILT_IN, *usual_names("time"), *(n for one in tables if one for n in one.columns)]
    return (by,) if by and position_of_name(by, others) is None else ()


def read_batch(
    source: Any, trained: TrainedModel, options: Mapping[str, Any], one_user: bool = False
) -> dataset.Dataset:
    """Ratings or events for a model to learn from: on its scale, and all in train.

    With `one_user`, events that name no level have the commonest one, which in a shop is a view.
    """
    usual = None
    if one_user and (stored := trained.histories.events) is not None:
        source = _with_bare_items(source, trained, options)
        usual = stored.usual_level
    data = read_for_model(source, trained, options, True, one_user=one_user, unstated_level=usual)
    ratings, empty = reduce(Ratings.joined, data.splits.values()), Ratings.empty(len(data.users))
    if len(trained.scale) == 1:
        levels = np.zeros(len(data.scale), np.uint8)
    elif len(data.scale) == 1:
        raise OrdrecError("The model's data has levels, so new events need them too.")
    else:
        levels = trained.scale.positions(data.scale.labels)
    train = replace(
        ratings, levels=levels[ratings.levels], columns=ratings.columns.only(trained.context)
    )
    if (events := data.events) is not None:
        events = replace(events, levels=levels[events.levels])
    return replace(
        data, scale=trained.scale, train=train, validation=empty, test=empty, events=events
    )


def _with_bare_items(source: Any, trained: TrainedModel, options: Mapping[str, Any]) -> Any:
    """A file with one item on each line becomes a table, and any other source stays as it is."""
    is_file = isinstance(source, str | PathLike) and Path(source).is_file()
    if not is_file or is_converted(source) or options.keys() & {"columns", "delimiter", "wide"}:
        return source
    items = bare_items(source, "ratings", schema_of(trained), options.get("encoding", "utf-8"))
    return source if items is None else {"item": items}


def read_for_scoring(
    source: Any,
    trained: TrainedModel,
    split: str,
    options: Mapping[str, Any],
    by: str | None = None,
) -> dataset.Dataset:
    """As `read_for_model`, but all of a table is the test."""
    hit = len(trained.scale) - 1  # the level of a log's rows that name none
    data = _as_test(
        source, split, lambda: read_for_model(source, trained, options, by=by, unstated_level=hit)
    )
    if by and not data.user_table and trained.user_table:  # of which a model keeps only a part
        first = matching_data(trained.data_paths, trained.data_fingerprint)
        data = replace(data, user_table=load_user_table(first) if first else None)
    return data


def read_without_model(
    source: Any, split: str, options: Mapping[str, Any], by: str | None
) -> dataset.Dataset:
    """As `read_for_scoring`, but a table gives its own scale."""
    if is_converted(source):
        return _open(source, options, ["context", "attributes"] if by else ["attributes"])
    read = partial(_read_whole, source, {}, options, Schema(context=_column_to_slice(by)))
    return _as_test(source, split, read)


def _open(source: Any, options: Mapping[str, Any], parts: list[Part]) -> dataset.Dataset:
    in_memory = isinstance(source, dataset.Dataset)
    _refuse(options, "The data set" if in_memory else str(source))
    return source if in_memory else load_data(Path(source), parts)


def _as_test(source: Any, split: str, read: Callable[[], dataset.Dataset]) -> dataset.Dataset:
    if is_converted(source):
        return read()
    if split != "test":
        raise OrdrecError(f"A table is scored whole, so leave out {option('split', split)}.")
    data = read()
    if (events := data.events) is not None:
        events = replace(events, parts=np.full_like(events.parts, TEST))
    return replace(data, train=data.test, test=data.train, events=events)


def _refuse(options: Mapping[str, Any], converted: str) -> None:
    for name in options:
        raise OrdrecError(
            f"{converted} is already converted and split, so it takes no {option(name)}."
        )


def read_sample(source: Any, data: dataset.Dataset) -> dataset.Dataset:
    """Ratings of random items and their times, all in train, by the rules and scale of `data`."""
    rules, scale = data.rules, data.scale
    if len(scale) == 1:
        raise OrdrecError(
            f"{option('sample')} corrects the probabilities of levels, and this log has no levels."
        )
    try:
        if is_converted(source):
            sample = _open(source, {}, ["time"])
        else:
            schema = Schema(rules.columns, {"user": [data.users], "item": [data.items]})
            defaults = {"levels": scale.labels, "step": rules.step, "missing": rules.missing}
            sample = _read_whole(source, defaults, {}, schema)
        ratings = reduce(Ratings.joined, sample.splits.values())
        levels = scale.positions(sample.scale.labels)[ratings.levels]
    except OrdrecError as error:
        raise OrdrecError(
            f"Cannot use {option('sample')}, which must be a table of ratings on the data's scale "
            f"({abridged(scale.labels)}). {error}"
        ) from error
    train = replace(ratings, levels=levels, columns=ratings.columns.only())
    nothing = Ratings.empty(train.user_count)
    return replace(sample, scale=scale, train=train, validation=nothing, test=nothing)
