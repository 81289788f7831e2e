"""What users did, in HDF5: their ratings or events, and what they saw without rating it."""

from dataclasses import replace

import h5py
import numpy as np

from ordrec_cli.data.events import SPLITS, Events
from ordrec_cli.data.histories import Histories
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.data.seen import NOTHING_SEEN, Seen
from ordrec_cli.store import hdf5
from ordrec_cli.store.arrays import read_array, read_texts, require, write_arrays, write_texts
from ordrec_cli.store.columns import read_rating_columns, write_rating_columns


def write_ratings(group: h5py.Group, split: Ratings) -> None:
    write_arrays(group, {"offsets": split.offsets, "items": split.items, "levels": split.levels})
    write_rating_columns(group, split.columns)


def read_split(group: h5py.Group, user_count: int, item_count: int, level_count: int) -> Ratings:
    """Without its times and context."""
    offsets, items = hdf5.read_pairs(group, user_count, item_count)
    levels = read_array(group, "levels", np.uint8, len(items))
    require(levels.max(initial=0) < level_count, f"{group.name}/levels is out of range")
    return Ratings(offsets, items, levels)


def read_ratings(group: h5py.Group, user_count: int, item_count: int, level_count: int) -> Ratings:
    split = read_split(group, user_count, item_count, level_count)
    return replace(split, columns=read_rating_columns(group, len(split), ()))


def write_histories(file: h5py.File, histories: Histories) -> None:
    hdf5.write_json(file, "histories", {"rated": histories.rated, "whole": histories.whole})
    for name, split in histories.splits.items():
        write = write_ratings if name in histories.rated else _write_pairs
        write(file.create_group(f"pairs/{name}"), split)
    write_seen(file, histories.seen)
    write_events(file, histories.events)


def read_histories(file: hdf5.StoredFile, users: int, items: int, levels: int) -> Histories:
    facts = hdf5.read_json(file, "histories")
    rated = tuple(name for name in SPLITS if name in facts["rated"])
    splits = {
        name: read_ratings(file[f"pairs/{name}"], users, items, levels)
        if name in rated
        else _read_pairs(file[f"pairs/{name}"], users, items)
        for name in SPLITS
    }
    events = read_events(file, users, items, levels)
    return Histories(splits, read_seen(file), rated, bool(facts["whole"]), events)


def write_events(file: h5py.File, events: Events | None) -> None:
    if events is not None:
        write_arrays(file.create_group("events"), events.arrays)


def read_events(file: hdf5.StoredFile, users: int, items: int, levels: int) -> Events | None:
    if "events" not in file.root:
        return None
    offsets, numbers = hdf5.read_pairs(group := file["events"], users, items, rising=False)
    types: dict[str, type] = {"levels": np.uint8, "parts": np.uint8}
    types |= {n: t for n, t in (("times", np.float64), ("amounts", np.float32)) if n in group}
    arrays = {name: read_array(group, name, kind, len(numbers)) for name, kind in types.items()}
    require(
        arrays["levels"].max(initial=0) < levels
        and arrays["parts"].max(initial=0) < len(SPLITS)
        and all(np.isfinite(one).all() for one in arrays.values()),
        "its events are out of range",
    )
    return Events(offsets, numbers, **arrays)


def write_seen(file: h5py.File, seen: Seen, name: str = "seen") -> None:
    if not (seen or seen.dropped_users or seen.dropped_items):
        return
    group = file.create_group(name)
    _write_pairs(group.create_group("pairs"), seen.pairs)
    write_texts(group, "users", seen.users.ids)
    write_texts(group, "items", seen.items.ids)
    write_texts(group, "dropped_users", sorted(seen.dropped_users))
    write_texts(group, "dropped_items", sorted(seen.dropped_items))


def read_seen(file: hdf5.StoredFile, name: str = "seen") -> Seen:
    if name not in file.root:
        return NOTHING_SEEN
    group = file[name]
    users, items = (IdMap(read_texts(group, side)) for side in ("users", "items"))
    dropped = (frozenset(read_texts(group, f"dropped_{side}")) for side in ("users", "items"))
    return Seen(users, items, _read_pairs(group["pairs"], len(users), len(items)), *dropped)


def _write_pairs(group: h5py.Group, pairs: Ratings) -> None:
    write_arrays(group, {"offsets": pairs.offsets, "items": pairs.items})


def _read_pairs(group: h5py.Group, user_count: int, item_count: int) -> Ratings:
    offsets, items = hdf5.read_pairs(group, user_count, item_count)
    return Ratings(offsets, items, np.zeros(len(items), np.uint8))
