"""Blocks of ratings to the files of the Netflix Prize and of Yahoo! Music."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from ordrec_cli._kernels import simulator
from ordrec_cli.data.arrays import Array
from ordrec_cli.simulation.planted import Block, PlantedModel

Update = Callable[[str, int, int], None]  # what is happening, steps done, steps in all

# Each layout's training data comes first.
NETFLIX_FILES = ("training_set", "probe.txt", "qualifying.txt", "judging.txt")
YMUSIC_FILES = ("trainIdx1.txt", "validationIdx1.txt", "testIdx1.txt")

FIRST_NETFLIX_DAY = np.datetime64("1999-11-11")
SECONDS_PER_DAY = 86_400
MOVIES_PER_SPILL = 250
VALIDATION, TEST = 1, 2
# A spilled rating is one 64-bit number that sorts by movie: each field's lowest bit and width.
FIELDS = {"movie": (40, 15), "user": (18, 22), "day": (6, 12), "stars": (2, 4), "split": (0, 2)}


def write_ymusic(folder: Path, blocks: Iterable[Block]) -> None:
    with ExitStack() as stack:
        files = [stack.enter_context((folder / name).open("wb")) for name in YMUSIC_FILES]
        for block in blocks:
            for split, (file, part) in enumerate(zip(files, block.parts, strict=True)):
                columns = part.offsets, part.items, part.levels, part.times
                file.write(simulator.ymusic_lines(block.first_user, *columns, block.key + split))


def write_netflix(
    folder: Path, blocks: Iterable[Block], model: PlantedModel, update: Update
) -> None:
    """Ratings arrive by user and leave by movie, so they wait on disk by range of movies."""
    movie_count = model.profile.size.items
    first_movies = np.arange(1, movie_count + 1, MOVIES_PER_SPILL)
    spills = [folder / f"from_{movie}.spill" for movie in first_movies]
    for block in blocks:
        ranges = _cut_at(_sorted_records(block, model), first_movies)
        for spill, records in zip(spills, ranges, strict=True):
            with spill.open("ab") as file:
                file.write(records.data)

    dates = (FIRST_NETFLIX_DAY + np.arange(model.profile.days)).astype(str).tolist()
    (folder / "training_set").mkdir()
    for first, spill in zip(first_movies.tolist(), spills, strict=True):
        last = min(first + MOVIES_PER_SPILL - 1, movie_count)
        records = np.sort(np.fromfile(spill, np.int64))
        spill.unlink()
        _write_movies(folder, np.arange(first, last + 1), records, dates)
        update(f"Wrote {last:,} of {movie_count:,} movies", last, movie_count)


def _sorted_records(block: Block, model: PlantedModel) -> Array:
    records = []
    for split, part in enumerate(block.parts):
        values = {
            "movie": model.item_ids[part.items],
            "user": model.user_ids[block.first_user + part.users],
            "day": part.times // SECONDS_PER_DAY,
            "stars": part.levels + 1,
        }
        packed = np.full(len(part.items), split, dtype=np.int64)
        for name, column in values.items():
            packed |= np.left_shift(column, FIELDS[name][0], dtype=np.int64)
        records.append(packed)
    return np.sort(np.concatenate(records))


def _field(records: Array, name: str) -> Array:
    lowest_bit, width = FIELDS[name]
    return (records >> lowest_bit).astype(np.int32) & ((1 << width) - 1)


def _cut_at(records: Array, movies: Array) -> list[Array]:
    """Sorted records, in one piece from each of the movies up to the next."""
    starts = movies[1:].astype(np.int64) << FIELDS["movie"][0]
    return np.split(records, np.searchsorted(records, starts))


def _write_movies(folder: Path, movies: Array, records: Array, dates: list[str]) -> None:
    calendar = np.frombuffer("".join(dates).encode(), np.uint8)
    lines: dict[str, list[str]] = {name: [] for name in NETFLIX_FILES[1:]}
    probe, qualifying, judging = lines.values()
    for movie, rated in zip(movies, _cut_at(records, movies), strict=True):
        heading = f"{movie}:\n"
        splits = _field(rated, "split")
        known, held_out, hidden = (
            rated[rows] for rows in (splits != TEST, splits == VALIDATION, splits == TEST)
        )
        with (folder / "training_set" / f"mv_{movie:07}.txt").open("wb") as file:
            file.write(heading.encode())
            file.write(simulator.netflix_lines(*_columns(known), calendar))
        if len(held_out):
            probe += [heading, *(f"{user}\n" for user in _field(held_out, "user").tolist())]
        if len(hidden):
            qualifying.append(heading)
            judging.append(heading)
            columns = (column.tolist() for column in _columns(hidden))
            for user, stars, day in zip(*columns, strict=True):
                qualifying.append(f"{user},{dates[day]}\n")
                judging.append(f"{stars},{day % 2}\n")  # the flag marks an arbitrary half
    for name, added in lines.items():
        with (folder / name).open("ab") as file:
            file.write("".join(added).encode())


def _columns(records: Array) -> tuple[Array, Array, Array]:
    return _field(records, "user"), _field(records, "stars"), _field(records, "day")
