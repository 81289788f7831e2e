"""Model files: a TrainedModel as plain HDF5."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import NonNegativeInt, TypeAdapter

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import NO_COLUMNS, SideTable
from ordrec_cli.data.histories import Histories, LeaveOut
from ordrec_cli.errors import OrdrecError
from ordrec_cli.models import model_class, resolve_settings
from ordrec_cli.models.base import MAX_EPOCHS, RUNAWAY, Shape
from ordrec_cli.models.features import NO_FEATURES, Features
from ordrec_cli.models.features.attributes import attributes_of
from ordrec_cli.store import hdf5
from ordrec_cli.store.arrays import (
    DamagedError,
    read_array,
    read_arrays,
    require,
    write_array,
    write_arrays,
)
from ordrec_cli.store.columns import read_side_table, write_side_table
from ordrec_cli.store.correction import with_stored_correction, write_correction
from ordrec_cli.store.data import read_origin, read_rules
from ordrec_cli.store.histories import read_histories, read_ratings, write_histories, write_ratings
from ordrec_cli.store.ranker import with_stored_rankers, write_rankers
from ordrec_cli.store.upgrade.model import (
    held_by_older_file,
    mend_strangers_of_format_2,
    with_choice_ratings,
)
from ordrec_cli.system.files import Version
from ordrec_cli.trained import FITTED_SPLITS, TrainedModel, TrainingRecord


def save_model(trained: TrainedModel, path: Path, data_path: Path | None = None) -> None:
    """`data_path` is noted so that `eval` can find the data again."""
    if data_path is None and trained.added is not None and trained.data_paths:
        data_path = next(filter(Path.is_file, trained.data_paths), trained.data_paths[0])
    with hdf5.writing(path, "model", trained.source) as file:
        hdf5.write_json(file, "data_fingerprint", trained.data_fingerprint)
        if data_path is not None:
            hdf5.write_json(file, "data_paths", _places(data_path.resolve(), path.resolve().parent))
        hdf5.write_json(file, "rules", asdict(trained.rules))
        hdf5.write_json(file, "settings", trained.model.settings.model_dump())
        hdf5.write_json(file, "history", asdict(trained.training))
        hdf5.write_json(file, "origin", asdict(trained.origin))
        if (features := trained.model.shape.features) != NO_FEATURES:
            hdf5.write_json(file, "features", asdict(features))
        if trained.trained_at or trained.updated_at:
            dates = {"trained": trained.trained_at, "updated": trained.updated_at}
            hdf5.write_json(file, "dates", dates)
        if trained.positions:
            hdf5.write_json(file, "store_positions", trained.positions)
        if trained.left_out:
            hdf5.write_json(file, "left_out", trained.left_out)
        if trained.model.shape.items < len(trained.items):
            hdf5.write_json(file, "learned_items", trained.model.shape.items)
        hdf5.write_vocabulary(file, trained.users, trained.items, trained.scale)
        write_histories(file, _used_of_histories(trained))
        hdf5.write_json(file, "leave_out", trained.leave_out)
        write_array(file, "item_support", trained.item_support[:-1])
        write_arrays(file.create_group("parameters"), trained.model.stored)
        write_side_table(file, "user_table", _used_of_users(trained))
        write_side_table(file, "item_table", trained.item_table)
        if trained.added is not None:
            write_ratings(file.create_group("added"), trained.added)
        write_rankers(file, trained)
        write_correction(file, trained)


def _used_of_histories(trained: TrainedModel) -> Histories:
    """Only a ranker needs levels and events. It takes a log's times from the events."""
    histories = trained.histories
    if not trained.ranker:
        return replace(histories, rated=(), events=None)
    if histories.events is None or trained.model.shape.features.now is not None:
        return histories
    splits = {name: replace(one, columns=NO_COLUMNS) for name, one in histories.splits.items()}
    return replace(histories, splits=splits)


def _used_of_users(trained: TrainedModel) -> SideTable | None:
    """The users' table with only the columns and categories that something learns from."""
    if not (table := trained.user_table):
        return None
    used = [*trained.model.shape.features.user_attributes]
    for splits in dict.fromkeys([trained.ranker_splits, trained.fitted] if trained.ranker else []):
        used += attributes_of(table, trained.users, trained.histories.counts(splits)[:-1])
    columns = {}
    for name, column in table.columns.items():
        if own := [one for one in used if one.name == name]:
            categories = {text for one in own for text in one.texts}
            columns[name] = column.with_only(categories) if categories else column
    return SideTable(table.ids, columns)


def _places(data: Path, folder: Path) -> list[str]:
    """Ways to the data from the model's folder. None shows a home folder, as models are shared."""
    home, places = Path.home().resolve(), []
    with suppress(ValueError):  # on Windows, no way leads to another drive
        way = Path(os.path.relpath(data, folder))
        enters_home = data.is_relative_to(home) and not folder.is_relative_to(home)
        if not enters_home and not {"home", "Users"}.intersection(way.parent.parts):
            places.append(way.as_posix())
    if data.is_relative_to(home):
        places.append(f"~/{data.relative_to(home).as_posix()}")
    return places or [data.name]


def load_model(path: Path) -> TrainedModel:
    source = Version.of(path) if path.is_file() else None  # first, so that no change is missed
    with hdf5.reading(path, "model") as file:
        users, items, scale = hdf5.read_vocabulary(file)
        values = hdf5.read_json(file, "settings")
        require(isinstance(values["model"], str), "its settings name no model")
        kind = model_class(values["model"])  # a missing outside package is no damage
        try:
            settings = resolve_settings(values, "its settings")
        except OrdrecError as error:
            raise DamagedError(str(error).rstrip(".")) from error
        features = NO_FEATURES
        if "features" in file.metadata:
            features = TypeAdapter(Features).validate_python(hdf5.read_json(file, "features"))
        learned = int(_optional(file, "learned_items", len(items)))
        require(0 <= learned <= len(items), "its number of learned items is out of range")
        shape = Shape(len(users), learned, scale, features)
        # Settings size the arrays, so weigh them against the file before allocating.
        require(
            kind.memory(settings, shape, 0) < 2**28 + 200 * file.root.id.get_filesize(),
            "its settings do not match its parameters",
        )
        # A few parameters are in the ratings' own unit.
        limit = RUNAWAY**2 * max(1, np.abs(scale.points).max())
        sizes = {name: array.shape for name, array in file["parameters"].items()}

        def fill(arrays: dict[str, Array]) -> None:
            wanted = held_by_older_file(arrays, sizes) if file.version <= 2 else arrays
            read_arrays(file["parameters"], wanted, limit)

        model = kind.load(settings, shape, sizes, fill)
        histories = read_histories(file, len(users), len(items), len(scale))
        training = TypeAdapter(TrainingRecord).validate_python(hdf5.read_json(file, "history"))
        require(1 <= training.epochs <= MAX_EPOCHS, "its history is out of range")
        if file.version == 2 and "choice" in file.metadata:
            fitted = FITTED_SPLITS[training.fit_on]
            histories = with_choice_ratings(file["choice"], histories, fitted)
        fingerprint = str(hdf5.read_json(file, "data_fingerprint"))
        support = np.append(read_array(file.root, "item_support", np.int64, len(items)), 0)
        origin = read_origin(file)
        trained = TrainedModel(
            model, users, items, histories, support, training, origin, fingerprint, read_rules(file)
        )
        _check_support(trained)
        if file.version == 2:
            mend_strangers_of_format_2(trained)
        dates = TypeAdapter(dict[str, str | None]).validate_python(_optional(file, "dates", {}))
        positions = _optional(file, "store_positions", {})
        trained = replace(
            trained,
            trained_at=dates.get("trained"),
            updated_at=dates.get("updated"),
            positions=TypeAdapter(dict[str, NonNegativeInt]).validate_python(positions),
            user_table=read_side_table(file.root, "user_table"),
            item_table=read_side_table(file.root, "item_table"),
            left_out=TypeAdapter(dict[str, str]).validate_python(_optional(file, "left_out", {})),
            data_paths=_data_paths(file, path),
            source=source,
            leave_out=TypeAdapter(LeaveOut).validate_python(_optional(file, "leave_out", "rated")),
        )
        if "added" in file.root:
            added = read_ratings(file["added"], len(users), len(items), len(scale))
            trained = replace(trained, added=added)
        return with_stored_correction(with_stored_rankers(trained, file), file)


def _optional(file: hdf5.StoredFile, name: str, default: object) -> Any:
    return hdf5.read_json(file, name) if name in file.metadata else default


def _check_support(trained: TrainedModel) -> None:
    support = trained.item_support[:-1]
    require(support.min(initial=0) >= 0, "item_support is out of range")
    if trained.data_fingerprint:  # a model of folded-in users has none, and other pairs
        counted = sum(pairs.item_counts(len(support)) for pairs in trained.fitted_pairs)
        require(np.array_equal(support, counted), "item_support does not match its pairs")


def _data_paths(file: hdf5.StoredFile, path: Path) -> tuple[Path, ...]:
    """Those that it notes, and then the data's name in the current folder."""
    noted = [str(place) for place in _optional(file, "data_paths", [])]
    folder, home = path.resolve().parent, Path.home()
    places = [home / one[2:] if one.startswith("~/") else folder / one for one in noted]
    return tuple(dict.fromkeys([*places, *(Path.cwd() / one.name for one in places[:1])]))


def matching_data(places: Iterable[Path], fingerprint: str) -> Path | None:
    """The first of these places that holds the data with this fingerprint."""
    for place in filter(Path.is_file, places):
        with suppress(OrdrecError), hdf5.reading(place, "data") as file:  # it may be any file
            if hdf5.read_json(file, "fingerprint") == fingerprint:
                return place
    return None


def find_training_data(path: Path) -> Path:
    """The data file that the model at `path` was trained on."""
    with hdf5.reading(path, "model") as file:
        places = _data_paths(file, path)
        fingerprint = hdf5.read_json(file, "data_fingerprint")
    if found := matching_data(places, fingerprint):
        return found
    if present := [place for place in places if place.is_file()]:
        raise OrdrecError(
            f"{present[0]} has changed since {path} was trained on it. Train again, or name it as "
            "DATA to evaluate on it as it is now."
        )
    where = f" at {os.path.normpath(places[0])}" if places else ""
    raise OrdrecError(f"Cannot find the data of {path}{where}. Name it as DATA, after the model.")
