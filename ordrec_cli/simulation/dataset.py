"""A simulation in memory."""

import numpy as np

from ordrec_cli.data.arrays import offsets_of
from ordrec_cli.data.dataset import Dataset, Origin
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.data.scale import Scale
from ordrec_cli.errors import OrdrecError
from ordrec_cli.simulation.planted import PlantedModel
from ordrec_cli.simulation.profiles import scaled_profile
from ordrec_cli.system.machine import free_memory, gigabytes

BYTES_PER_RATING = 5


def simulate_dataset(name: str, scale: float, seed: int = 0, items: int | None = None) -> Dataset:
    """The ratings, ids and splits that `write_simulation` writes. `items` sets the item count."""
    profile = scaled_profile(name, scale, items)
    if (needed := BYTES_PER_RATING * profile.size.ratings) > free_memory():
        raise OrdrecError(f"{name} needs {gigabytes(needed)} of free memory. Lower the scale.")
    model = PlantedModel(profile, seed)
    splits = [
        Ratings(offsets_of(n), np.empty(n.sum(), np.int32), np.empty(n.sum(), np.uint8))
        for n in model.counts.T
    ]
    for block in model.blocks():
        for split, part in zip(splits, block.parts, strict=True):
            grouped = Ratings.group(part.users, part.items, part.levels, len(block.thresholds))
            start = split.offsets[block.first_user]
            split.items[start : start + len(grouped)] = grouped.items
            split.levels[start : start + len(grouped)] = grouped.levels
    train, validation, test = splits
    return Dataset(
        IdMap([str(user) for user in model.user_ids.tolist()]),
        IdMap([str(item) for item in model.item_ids.tolist()]),
        Scale.of_numbers(profile.lowest_rating + r for r in range(len(profile.level_shares))),
        train,
        validation,
        test,
        Origin(name, simulated=True),
    )
