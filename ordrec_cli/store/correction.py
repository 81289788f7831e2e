"""A model file's correction for random items."""

from dataclasses import replace

import h5py
import numpy as np

from ordrec_cli.models.exposure import SHARED_WEIGHTS, Correction
from ordrec_cli.store import hdf5
from ordrec_cli.store.arrays import read_arrays, require, write_arrays
from ordrec_cli.store.histories import read_seen, write_seen
from ordrec_cli.trained import TrainedModel


def write_correction(file: h5py.File, trained: TrainedModel) -> None:
    if trained.correction:
        write_arrays(file.create_group("correction"), vars(trained.correction))
        write_seen(file, trained.sample, "sample")


def with_stored_correction(trained: TrainedModel, file: hdf5.StoredFile) -> TrainedModel:
    if "correction" not in file.root:
        return trained
    correction = Correction(np.zeros(SHARED_WEIGHTS + len(trained.scale)), np.zeros(3))
    read_arrays(file["correction"], vars(correction), limit=1e6)
    sound = trained.model.has_distribution and (correction.moments[[0, 2]] > 0).all()
    require(sound, "its correction is out of range")
    return replace(trained, correction=correction, sample=read_seen(file, "sample"))
