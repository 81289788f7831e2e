"""From users' ratings to a Dataset: read, drop duplicates, split, and group by user."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ordrec_cli.errors import OrdrecError
from ordrec_cli.formats.database import Database, open_database
from ordrec_cli.formats.duplicates import POLICIES, without_duplicates
from ordrec_cli.formats.levels import LevelRule
from ordrec_cli.formats.rating_tables import rating_roles, read_ratings
from ordrec_cli.formats.roles import Roles
from ordrec_cli.formats.rows import RatingRows
from ordrec_cli.formats.sources import Source, open_columns, open_file
from ordrec_cli.formats.tables import load_table
from ordrec_cli.ratings import Array, Dataset, Origin, Ratings
from ordrec_cli.splits import TEST, TRAIN, VALIDATION, LatestSplit, RandomSplit, Split, parse_split


@dataclass(frozen=True)
class ConvertOptions:
    """The options of `ordrec convert`, as typed. docs/data.md explains each."""

    split: str | None = None
    validation: Path | None = None
    test: Path | None = None
    columns: str | None = None
    levels: str | None = None
    step: float | None = None
    duplicates: str = "latest"
    skip_bad_rows: bool = False
    delimiter: str | None = None
    encoding: str = "utf-8"
    seed: int = 0


DEFAULTS = ConvertOptions()


def convert(sources: Sequence[Path], options: ConvertOptions = DEFAULTS) -> Dataset:
    """Convert one table, or several that are read as one."""
    if not sources:
        raise OrdrecError("Name at least one ratings table.")
    rows = _read_tables(
        lambda database, roles: [_open(database, path, roles, options) for path in sources], options
    )
    return to_dataset(rows, options, Path(Path(sources[0]).name.removesuffix(".gz")).stem)


def convert_columns(
    columns: Mapping[str, Any] | Any, options: ConvertOptions = DEFAULTS, name: str = "ratings"
) -> Dataset:
    """Convert a mapping from column names to arrays, or a pandas data frame."""
    rows = _read_tables(
        lambda database, roles: [open_columns(database, columns, roles, name)], options
    )
    return to_dataset(rows, options, name)


def to_dataset(rows: RatingRows, options: ConvertOptions, name: str) -> Dataset:
    """The steps that follow reading, which are the same for every format."""
    rows = without_duplicates(rows, options.duplicates)
    parts, held_out = _assign_parts(rows, _chosen_split(options), options.seed)
    train, validation, test = (
        Ratings.group(rows.users[mask], rows.items[mask], rows.levels[mask], len(rows.user_ids))
        for mask in (parts == part for part in (TRAIN, VALIDATION, TEST))
    )
    if not len(train):
        raise OrdrecError(
            "No rating is left for training. Hold out less with --split, and check that "
            "--validation and --test do not repeat the source."
        )
    rounding = f", after rounding to multiples of {options.step:g}" if options.step else ""
    summary = (
        *rows.summary,
        f"Scale: {len(rows.scale)} levels, {' < '.join(rows.scale.labels)}{rounding}.",
        f"Kept {len(rows):,} ratings of {len(rows.item_ids):,} items "
        f"by {len(rows.user_ids):,} users.",
        f"Split ({held_out}): {len(train):,} train, {len(validation):,} validation, "
        f"{len(test):,} test.",
    )
    origin = Origin(name, summary=summary)
    return Dataset(rows.user_ids, rows.item_ids, rows.scale, train, validation, test, origin)


def _open(database: Database, path: Path, roles: Roles, options: ConvertOptions) -> Source:
    return open_file(database, Path(path), roles, options.delimiter, options.encoding)


def _read_tables(
    open_sources: Callable[[Database, Roles], list[Source]], options: ConvertOptions
) -> RatingRows:
    """Read the sources and any ready-made splits. Options are checked first, as that is quick."""
    if options.duplicates not in POLICIES:
        raise OrdrecError(
            f"--duplicates is one of {', '.join(POLICIES)}, not {options.duplicates}."
        )
    needs_times = isinstance(_chosen_split(options), LatestSplit)
    rule = LevelRule.parse(options.levels, options.step)
    roles = rating_roles(options.columns, needs_times)
    with open_database() as database:
        sources = [(source, TRAIN) for source in open_sources(database, roles)]
        for path, part in ((options.validation, VALIDATION), (options.test, TEST)):
            if path is not None:
                sources.append((_open(database, path, roles, options), part))
        tables = [(load_table(database, source, roles), part) for source, part in sources]
        return read_ratings(
            tables, rule, skip_bad_rows=options.skip_bad_rows, needs_times=needs_times
        )


def _chosen_split(options: ConvertOptions) -> Split:
    """How to split the source itself, given the parts that come ready-made."""
    if options.split is None:
        if options.validation:
            return RandomSplit(0, 0)
        return RandomSplit(0.1, 0 if options.test else 0.1)
    split = parse_split(options.split)
    if (options.validation and split.validation) or (options.test and split.test):
        raise OrdrecError(
            f"--split {options.split} holds out a part that --validation or --test already gives. "
            "Leave out --split, or write 0 for that part."
        )
    return split


def _assign_parts(rows: RatingRows, split: Split, seed: int) -> tuple[Array, str]:
    """Each row's part, and words for how the parts were chosen."""
    parts = np.zeros(len(rows), np.uint8) if rows.parts is None else rows.parts.copy()
    ways = [] if rows.parts is None else ["ready-made"]
    free = slice(None) if rows.parts is None else parts == TRAIN
    if isinstance(split, LatestSplit):
        if rows.times is None:
            raise OrdrecError("--split latest needs times, and these ratings have none.")
        parts[free], short = split.parts(rows.users[free], rows.times[free], len(rows.user_ids))
        ways.append(f"latest:{split.validation},{split.test}")
        if short:
            ways.append(f"{short:,} user(s) with too few ratings stay in train")
    elif split.validation or split.test:
        parts[free] = split.parts(len(parts[free]), seed)
        ways.append(f"random:{split.validation:g},{split.test:g} with seed {seed}")
    return parts, "; ".join(ways) or "nothing held out"
