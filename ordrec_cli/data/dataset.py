"""A data set: ids, a scale, three splits of ratings, and side tables."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from ordrec_cli.data.columns import SideTable
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.data.scale import Scale

SIMULATED_MARKER = "SIMULATED.json"  # the file that marks a folder of made-up ratings
SPLITS = ("train", "validation", "test")


@dataclass(frozen=True)
class Origin:
    """Where a data set came from, and what a reader of its figures must be told."""

    name: str = "ratings"
    simulated: bool = False
    caveats: tuple[str, ...] = ()  # sentences printed above every table from this data
    summary: tuple[str, ...] = ()  # what the conversion found, dropped and merged

    def labelled(self, title: str | None = None) -> str:
        """The data's name for a title, which must never pass off simulated data as real."""
        return ("SIMULATED " if self.simulated else "") + (title or self.name)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Three splits over one set of users, items and levels. No pair is in two splits."""

    users: IdMap
    items: IdMap
    scale: Scale
    train: Ratings
    validation: Ratings
    test: Ratings
    origin: Origin = field(default_factory=Origin)
    user_table: SideTable | None = None
    item_table: SideTable | None = None

    @property
    def splits(self) -> dict[str, Ratings]:
        return {"train": self.train, "validation": self.validation, "test": self.test}

    def sample(self, user_count: int, seed: int) -> Self:
        """A random choice of the users, with all of their ratings."""
        if user_count >= len(self.users):
            return self
        chosen = np.sort(np.random.default_rng(seed).permutation(len(self.users))[:user_count])
        users = IdMap([self.users.ids[user] for user in chosen])
        train, validation, test = (split.of_users(chosen) for split in self.splits.values())
        return replace(self, users=users, train=train, validation=validation, test=test)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the ids, the scale and every rating with its split."""
        header = [self.users.ids, self.items.ids, self.scale.labels, self.scale.values]
        digest = hashlib.sha256(json.dumps(header).encode())
        for split in self.splits.values():
            for array in (split.offsets, split.items, split.levels):
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()
