"""A model file's choice models."""

from typing import Any

import h5py
import numpy as np

from ordrec_cli.models.choice import ChoiceModel, ChoiceSettings
from ordrec_cli.models.trained import TrainedModel
from ordrec_cli.store import hdf5
from ordrec_cli.store.arrays import read_array, read_arrays, require, write_array, write_arrays

_ITEM_ARRAYS = ("eigenvectors", "eigenvalues", "popularity", "trends")


def write_choice(file: h5py.File, name: str, choice: ChoiceModel) -> None:
    facts = {"liked": choice.liked, "splits": choice.splits, **choice.settings.model_dump()}
    hdf5.write_json(file, name, facts)
    write_arrays(file.create_group(f"{name}/items"), {n: getattr(choice, n) for n in _ITEM_ARRAYS})
    write_array(file, f"{name}/support", choice.support)
    if choice.tags.size:
        write_array(file, f"{name}/items/tags", choice.tags)


def read_choice(file: hdf5.StoredFile, name: str, trained: TrainedModel) -> ChoiceModel | None:
    if name not in file.metadata:
        return None
    values, group = hdf5.read_json(file, name), file[f"{name}/items"]
    liked, splits = int(values.pop("liked")), tuple(values.pop("splits"))
    items, rank = len(trained.items), len(group["eigenvalues"])
    require(group["eigenvectors"].shape == (items, rank), "its choice model has the wrong shape")
    zeros = np.zeros((items, rank), np.float16), np.zeros(rank), np.zeros(items), np.zeros(items)
    arrays: dict[str, Any] = dict(zip(_ITEM_ARRAYS, zeros, strict=True))
    if "tags" in group:
        arrays["tags"] = np.zeros((items, group["tags"].shape[1]), np.float16)
    read_arrays(group, arrays, limit=1e15)
    arrays.setdefault("tags", np.zeros((items, 0), np.float16))
    support = trained.item_support[:-1]
    if "support" in file[name]:
        support = read_array(file[name], "support", np.int64, items)
    require(
        0 <= liked < len(trained.scale)
        and splits
        and set(splits) <= set(trained.histories.rated)
        and all((array > 0).all() for array in zeros[1:])
        and (arrays["tags"] >= 0).all()
        and support.min(initial=0) >= 0,
        "its choice model is out of range",
    )
    return ChoiceModel(ChoiceSettings(**values), liked, **arrays, support=support, splits=splits)
