"""Data files: a Dataset as plain HDF5."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path

from pydantic import TypeAdapter

from ordrec_cli.data.columns import PARTS, Part, RatingColumns, SideTable
from ordrec_cli.data.dataset import Dataset, Origin, ReadRules
from ordrec_cli.data.events import SPLITS
from ordrec_cli.store import columns, hdf5
from ordrec_cli.store.arrays import require
from ordrec_cli.store.histories import (
    read_events,
    read_seen,
    read_split,
    write_events,
    write_ratings,
    write_seen,
)
from ordrec_cli.system.files import Version


def save_data(data: Dataset, path: Path) -> None:
    with hdf5.writing(path, "data", data.source) as file, ThreadPoolExecutor(1) as pool:
        fingerprint = pool.submit(lambda: data.fingerprint)  # hashed while the arrays are written
        hdf5.write_json(file, "origin", asdict(data.origin))
        hdf5.write_json(file, "time_problem", data.time_problem)
        hdf5.write_json(file, "rules", asdict(data.rules))
        write_seen(file, data.seen)
        write_events(file, data.events)
        hdf5.write_vocabulary(file, data.users, data.items, data.scale)
        for name, split in data.splits.items():
            write_ratings(file.create_group(name), split)
        columns.write_side_table(file, "user_table", data.user_table)
        columns.write_side_table(file, "item_table", data.item_table)
        hdf5.write_json(file, "fingerprint", fingerprint.result())


def load_data(path: Path, only: Collection[Part] | None = None) -> Dataset:
    """The whole file or, to save memory, the ratings with `only` these parts."""
    source = Version.of(path) if path.is_file() else None
    with hdf5.reading(path, "data") as file:
        users, items, scale = hdf5.read_vocabulary(file)
        train, validation, test = (
            read_split(file[name], len(users), len(items), len(scale)) for name in SPLITS
        )
        data = Dataset(users, items, scale, train, validation, test, read_origin(file))
        events = read_events(file, len(users), len(items), len(scale))
        data = replace(_with_columns(data, file, only), events=events, source=source)
        require(
            data.fingerprint == hdf5.read_json(file, "fingerprint"),
            "its ratings do not match its fingerprint",
        )
        return data


def load_user_table(path: Path) -> SideTable | None:
    with hdf5.reading(path, "data") as file:
        return columns.read_side_table(file.root, "user_table")


def narrowed(data: Dataset, only: Collection[Part]) -> Dataset:
    """What `load_data` would give of this data's file."""

    def kept(found: RatingColumns) -> RatingColumns:
        times = found.times if "time" in only else None
        return RatingColumns(times, found.context if "context" in only else {})

    train, validation, test = (
        replace(one, columns=kept(one.columns)) for one in data.splits.values()
    )
    if "attributes" not in only:
        data = replace(data, user_table=None, item_table=None)
    return replace(data, train=train, validation=validation, test=test)


def read_origin(file: hdf5.StoredFile) -> Origin:
    return TypeAdapter(Origin).validate_python(hdf5.read_json(file, "origin"))


def read_rules(file: hdf5.StoredFile) -> ReadRules:
    return TypeAdapter(ReadRules).validate_python(hdf5.read_json(file, "rules"))


def _with_columns(data: Dataset, file: hdf5.StoredFile, only: Collection[Part] | None) -> Dataset:
    parts = PARTS if only is None else only
    unread = {"source_rows": only is not None, "times": "time" not in parts}
    skip = [name for name, left in (unread | {"context": "context" not in parts}).items() if left]
    tables = "attributes" in parts
    train, validation, test = (
        replace(split, columns=columns.read_rating_columns(file[name], len(split), skip))
        for name, split in data.splits.items()
    )
    layouts = {_layout(split.columns) for split in (train, validation, test) if len(split)}
    require(len(layouts) <= 1, "its splits have different columns")
    return replace(
        data,
        train=train,
        validation=validation,
        test=test,
        user_table=columns.read_side_table(file.root, "user_table") if tables else None,
        item_table=columns.read_side_table(file.root, "item_table") if tables else None,
        time_problem=str(hdf5.read_json(file, "time_problem")),
        seen=read_seen(file),
        rules=read_rules(file),
    )


def _layout(found: RatingColumns) -> object:
    context = tuple((name, column.kind, column.texts) for name, column in found.context.items())
    return found.times is None, context
