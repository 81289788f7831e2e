"""Data files: a Dataset as plain HDF5."""

from dataclasses import asdict
from pathlib import Path

import h5py
import numpy as np
from pydantic import TypeAdapter

from ordrec_cli.data.dataset import SPLITS, Dataset, Origin
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.store import hdf5


def save_data(data: Dataset, path: Path) -> None:
    with hdf5.writing(path, "data") as file:
        file.attrs["fingerprint"] = data.fingerprint
        hdf5.write_json(file, "origin", asdict(data.origin))
        hdf5.write_vocabulary(file, data.users, data.items, data.scale)
        for name, split in data.splits.items():
            file[f"{name}/offsets"] = split.offsets
            file[f"{name}/items"] = split.items
            file[f"{name}/levels"] = split.levels


def load_data(path: Path) -> Dataset:
    with hdf5.reading(path, "data") as file:
        users, items, scale = hdf5.read_vocabulary(file)
        train, validation, test = (
            _read_split(file[name], len(users), len(items), len(scale)) for name in SPLITS
        )
        data = Dataset(users, items, scale, train, validation, test, read_origin(file))
        hdf5.require(
            data.fingerprint == file.attrs["fingerprint"],
            "its ratings do not match its fingerprint",
        )
        return data


def read_origin(file: h5py.File) -> Origin:
    return TypeAdapter(Origin).validate_python(hdf5.read_json(file, "origin"))


def _read_split(group: h5py.Group, user_count: int, item_count: int, level_count: int) -> Ratings:
    offsets, items = hdf5.read_pairs(group, user_count, item_count)
    levels = hdf5.read_array(group, "levels", np.uint8, len(items))
    hdf5.require(levels.max(initial=0) < level_count, f"{group.name}/levels is out of range")
    return Ratings(offsets, items, levels)
