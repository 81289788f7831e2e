"""A model file's choice model."""

from dataclasses import replace
from functools import reduce
from typing import Any

import h5py
import numpy as np

from ordrec_cli.data.ratings import Ratings
from ordrec_cli.models.choice import ChoiceModel, ChoiceSettings
from ordrec_cli.models.trained import TrainedModel
from ordrec_cli.store import hdf5
from ordrec_cli.store.arrays import read_array, read_arrays, require, write_array, write_arrays

_ITEM_ARRAYS = ("eigenvectors", "eigenvalues", "popularity", "trends")


def write_choice(file: h5py.File, choice: ChoiceModel) -> None:
    """Its ratings' users and items are the model's fitted pairs, which the file already holds."""
    hdf5.write_json(file, "choice", {"liked": choice.liked, **choice.settings.model_dump()})
    write_arrays(file.create_group("choice/items"), {n: getattr(choice, n) for n in _ITEM_ARRAYS})
    if choice.tags.size:
        write_array(file, "choice/items/tags", choice.tags)
    write_array(file, "choice/levels", choice.ratings.levels)
    write_array(file, "choice/recency", choice.recency)


def read_choice(file: hdf5.StoredFile, trained: TrainedModel) -> ChoiceModel:
    values, group = hdf5.read_json(file, "choice"), file["choice"]
    liked, items, rank = (
        int(values.pop("liked")),
        len(trained.items),
        len(group["items/eigenvalues"]),
    )
    require(
        group["items/eigenvectors"].shape == (items, rank), "its choice model has the wrong shape"
    )
    zeros = np.zeros((items, rank), np.float16), np.zeros(rank), np.zeros(items), np.zeros(items)
    arrays: dict[str, Any] = dict(zip(_ITEM_ARRAYS, zeros, strict=True))
    if "tags" in group["items"]:
        arrays["tags"] = np.zeros((items, group["items/tags"].shape[1]), np.float16)
    read_arrays(group["items"], arrays, limit=1e15)
    arrays.setdefault("tags", np.zeros((items, 0), np.float16))
    pairs = reduce(Ratings.joined, trained.fitted_pairs)
    ratings = replace(pairs, levels=read_array(group, "levels", np.uint8, len(pairs)))
    require(
        0 <= liked < len(trained.scale) > ratings.levels.max(initial=0)
        and all((array > 0).all() for array in zeros[1:])
        and (arrays["tags"] >= 0).all(),
        "its choice model is out of range",
    )
    recency = read_array(group, "recency", np.uint16, len(pairs))
    return ChoiceModel(ChoiceSettings(**values), liked, **arrays, ratings=ratings, recency=recency)
