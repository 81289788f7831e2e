"""A data set: ids, a scale, three splits of ratings, and side tables."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import numpy as np

from ordrec_cli.data.arrays import Array, chunks
from ordrec_cli.data.columns import Column, SideTable
from ordrec_cli.data.events import Events
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.data.scale import Scale
from ordrec_cli.data.seen import NOTHING_SEEN, Seen
from ordrec_cli.system.files import Version

Duplicates = Literal["latest", "highest", "error"]

SIMULATED_MARKER = "SIMULATED.json"  # the file that marks a folder of made-up ratings
STAND_IN = "STAND-IN: a seeded half of another data set's users, not the paper's own data."


@dataclass(frozen=True)
class Origin:
    """Where a data set came from, and what a reader of its figures must be told."""

    name: str = "ratings"
    simulated: bool = False
    caveats: tuple[str, ...] = ()  # sentences printed above every table from this data
    summary: tuple[str, ...] = ()  # what the conversion found, dropped and merged
    sources: tuple[tuple[str, int], ...] = ()  # the name and size of each table that was read
    from_dump: bool = False  # whether it is one of the paper's data sets, in its own files

    def was_read_from(self, path: Path) -> bool:
        return path.is_file() and (path.name, path.stat().st_size) in self.sources

    def labelled(self, title: str | None = None) -> str:
        """The data's name for a title, which must never pass off simulated data as real."""
        return ("SIMULATED " if self.simulated else "") + (title or self.name)


@dataclass(frozen=True)
class ReadRules:
    """The options by which rows became ratings. They also hold for a model's later ratings."""

    duplicates: Duplicates = "latest"
    step: float | None = None
    missing: tuple[str, ...] | None = None
    events: bool = False
    # Each role's column: its name, its position from 1 in a file without a header, or "none"
    columns: tuple[tuple[str, str | int], ...] = ()


DEFAULT_RULES = ReadRules()


@dataclass(frozen=True, eq=False)
class Dataset:
    """Three splits over one set of users, items and levels. No pair is in two splits.

    A log also has its `events`. Its splits then hold each pair once, where it first came.
    """

    users: IdMap
    items: IdMap
    scale: Scale
    train: Ratings
    validation: Ratings
    test: Ratings
    origin: Origin = field(default_factory=Origin)
    user_table: SideTable | None = None
    item_table: SideTable | None = None
    time_problem: str = ""  # why times are absent or NaN, which matters only if they are used
    seen: Seen = NOTHING_SEEN
    rules: ReadRules = DEFAULT_RULES
    events: Events | None = None
    source: Version | None = None  # the files that it was read from, which `save` must respect

    def __repr__(self) -> str:
        sizes = ", ".join(f"{len(split):,} {name}" for name, split in self.splits.items())
        extras = {
            f"{len(self.events or ()):,} events": self.events is not None,
            "times": self.train.columns.times is not None,
            "context": self.train.columns.context,
            "user table": self.user_table,
            "item table": self.item_table,
        }
        held = ", ".join(name for name, present in extras.items() if present)
        return (
            f"<Dataset {self.origin.labelled()!r}: {len(self.users):,} users, {len(self.items):,} "
            f"items, {len(self.scale)} levels; {sizes}{held and f'; with {held}'}>"
        )

    @property
    def splits(self) -> dict[str, Ratings]:
        return {"train": self.train, "validation": self.validation, "test": self.test}

    def outcomes(self, split: str) -> Ratings:
        """The pairs that lists are measured against. In a log they may repeat earlier ones."""
        if self.events is None:
            return self.splits[split]
        return self.events.in_splits([split]).pairs()

    def with_events(self, events: Events) -> Self:
        """The log of these events, which are of the same users and items."""
        train, validation, test = events.split_pairs(self.rules.duplicates == "highest")
        return replace(self, train=train, validation=validation, test=test, events=events)

    def sample(self, user_count: int, seed: int) -> Self:
        """A random choice of the users, with all of their ratings."""
        if user_count >= len(self.users):
            return self
        chosen = np.sort(np.random.default_rng(seed).permutation(len(self.users))[:user_count])
        users = IdMap([self.users.ids[user] for user in chosen])
        train, validation, test = (split.of_users(chosen) for split in self.splits.values())
        events = None if self.events is None else self.events.of_users(chosen)
        return replace(
            self, users=users, train=train, validation=validation, test=test, events=events
        )

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the ids, the scale and every rating or event with its split."""
        header = [self.users.ids, self.items.ids, self.scale.labels, self.scale.values]
        digest = hashlib.sha256(json.dumps(header).encode())
        arrays = [a for one in self.splits.values() for a in (one.offsets, one.items, one.levels)]
        for array in arrays if self.events is None else self.events.arrays.values():
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    @cached_property
    def columns_fingerprint(self) -> str:
        """A hash of what `fingerprint` leaves out: times, context, side tables and seen pairs."""
        digest = hashlib.sha256()
        for split in self.splits.values():
            times = split.columns.times
            digest.update(json.dumps(None if times is None else len(times)).encode())
            if times is not None:
                _hash_numbers(digest, times)
            _hash_columns(digest, split.columns.context)
        for table in (self.user_table, self.item_table):
            digest.update(json.dumps(table and table.ids.ids).encode())
            _hash_columns(digest, table.columns if table else {})
        digest.update(json.dumps([self.seen.users.ids, self.seen.items.ids]).encode())
        digest.update(self.seen.pairs.pair_keys().data)
        return digest.hexdigest()


def _hash_columns(digest: "hashlib._Hash", columns: Mapping[str, Column]) -> None:
    header = [(name, c.kind, c.texts, len(c.values)) for name, c in columns.items()]
    digest.update(json.dumps(header).encode())
    for column in columns.values():
        _hash_numbers(digest, column.values)


def _hash_numbers(digest: "hashlib._Hash", numbers: Array) -> None:
    """By value, whatever the array's type and whichever bits spell its NaN."""
    for chunk in chunks(len(numbers)):
        values = numbers[chunk].astype(np.float64)
        values[np.isnan(values)] = np.nan
        digest.update(values.data)
