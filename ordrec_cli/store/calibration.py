"""Calibration files: thresholds for another recommender's scores, as plain HDF5."""

from pathlib import Path

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.ids import IdMap
from ordrec_cli.models.base import is_bounded
from ordrec_cli.serving.calibration import Calibration
from ordrec_cli.store import hdf5
from ordrec_cli.store.arrays import read_arrays, require, write_arrays
from ordrec_cli.system.files import Version

LARGEST_SCORE = 1e200  # past any that calibrating accepts


def save_calibration(calibration: Calibration, path: Path, source: Version | None = None) -> None:
    with hdf5.writing(path, "calibration", source) as file:
        hdf5.write_vocabulary(file, calibration.users, IdMap([]), calibration.scale)
        write_arrays(file.create_group("parameters"), _arrays(calibration))


def load_calibration(path: Path) -> Calibration:
    with hdf5.reading(path, "calibration") as file:
        users, _, scale = hdf5.read_vocabulary(file)
        terms = np.zeros((len(users) + 1, len(scale) - 1), np.float32)
        calibration = Calibration(
            users, scale, np.zeros(2), np.zeros(len(scale) - 1), terms, np.zeros(2)
        )
        read_arrays(file["parameters"], _arrays(calibration), LARGEST_SCORE)
        require(
            is_bounded(calibration.global_terms) and is_bounded(terms),
            "its thresholds are out of range",
        )
        return calibration


def _arrays(calibration: Calibration) -> dict[str, Array]:
    return {
        name: value for name, value in vars(calibration).items() if isinstance(value, np.ndarray)
    }
