"""A model file's rankers."""

from dataclasses import replace

import h5py
import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.rankers import Ranker, ranker_class
from ordrec_cli.store import hdf5
from ordrec_cli.store.arrays import read_array, read_arrays, require, write_array, write_arrays
from ordrec_cli.trained import TrainedModel

GROUPS = ("choice", "fitted_choice")  # of `ranker` and `fitted_ranker`


def write_rankers(file: h5py.File, trained: TrainedModel) -> None:
    for name, ranker in zip(GROUPS, (trained.ranker, trained.fitted_ranker), strict=True):
        if ranker:
            facts = {"ranker": trained.ranker_name, "settings": ranker.settings.model_dump()}
            hdf5.write_json(file, name, facts | {"items": ranker.item_count})
            write_arrays(file.create_group(f"{name}/items"), ranker.parameters)
    if trained.whole_support is not None:
        write_array(file, "choice/support", trained.whole_support)


def with_stored_rankers(trained: TrainedModel, file: hdf5.StoredFile) -> TrainedModel:
    if "choice" not in file.metadata:
        return trained
    name = str(hdf5.read_json(file, "choice")["ranker"])
    trained = replace(trained, ranker_name=name, ranker=_read(file, "choice", trained))
    if "fitted_choice" in file.metadata:
        support = read_array(file["choice"], "support", np.int64, len(trained.items))
        require(support.min(initial=0) >= 0, "its ranker is out of range")
        fitted = _read(file, "fitted_choice", trained)
        trained = replace(trained, fitted_ranker=fitted, whole_support=support)
    require(set(trained.fitted) <= set(trained.histories.rated), "it lacks its users' ratings")
    return trained


def _read(file: hdf5.StoredFile, name: str, trained: TrainedModel) -> Ranker:
    facts, group = hdf5.read_json(file, name), file[f"{name}/items"]
    kind, arrays = ranker_class(facts["ranker"]), dict[str, Array]()
    for key, node in group.items():
        stored = node.dtype.kind in "biuf" and node.nbytes <= node.id.get_storage_size()
        require(stored, f"{node.name} has the wrong type or shape")
        arrays[key] = np.zeros(node.shape, node.dtype)
    read_arrays(group, arrays, limit=1e15)
    if file.version == 2:  # which left out an array with no columns
        arrays.setdefault("tags", np.zeros((len(trained.items), 0), np.float16))
    count = int(facts.get("items", len(trained.items)))
    ranker = kind(kind.settings_class(**facts["settings"]), arrays, count)
    sound = 0 < count <= len(trained.items) and ranker.fits(len(trained.items), len(trained.scale))
    require(sound, "its ranker has the wrong shape, or is out of range")
    return ranker
