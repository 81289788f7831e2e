"""From users' ratings to a Dataset: read, drop duplicates, split, and group by user."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ordrec_cli.data.dataset import Dataset, Origin
from ordrec_cli.data.duplicates import without_duplicates
from ordrec_cli.data.splits import (
    TEST,
    TRAIN,
    VALIDATION,
    RandomSplit,
    Split,
    parse_split,
)
from ordrec_cli.data.splitting import split_anew_caveat, split_table
from ordrec_cli.data.table import Table
from ordrec_cli.errors import OrdrecError
from ordrec_cli.io.database import Database, open_database
from ordrec_cli.io.dumps import READERS, Dump, looks_like_dump, marked_simulated
from ordrec_cli.io.levels import LevelRule
from ordrec_cli.io.options import DEFAULTS, ReadOptions
from ordrec_cli.io.rating_tables import rating_roles, read_ratings
from ordrec_cli.io.roles import Roles
from ordrec_cli.io.sources import Source, open_columns, open_file
from ordrec_cli.io.tables import load_table

_TABLE_OPTIONS = (
    "validation",
    "test",
    "columns",
    "levels",
    "step",
    "skip_bad_rows",
    "delimiter",
    "encoding",
)


def convert(sources: Sequence[Path], options: ReadOptions = DEFAULTS) -> Dataset:
    """Convert tables, which are read as one, or the folders, archives and files of a dump."""
    if not sources:
        raise OrdrecError("Name at least one ratings table.")
    sources = [Path(source) for source in sources]
    if options.format in READERS or (options.format is None and any(map(looks_like_dump, sources))):
        return _convert_dump(sources, options)
    rows = _read_tables(
        lambda database, roles: [_open(database, path, roles, options) for path in sources], options
    )
    name = Path(sources[0].name.removesuffix(".gz")).stem
    ready_made = [Path(path) for path in (options.validation, options.test) if path]
    return to_dataset(rows, options, Origin(name, marked_simulated([*sources, *ready_made])))


def convert_columns(
    columns: Mapping[str, Any] | Any, options: ReadOptions = DEFAULTS, name: str = "ratings"
) -> Dataset:
    """Convert a mapping from column names to arrays, or a pandas data frame."""
    if options.format not in (None, "table"):
        raise OrdrecError(f"Columns in memory are a table, so the format is not {options.format}.")
    rows = _read_tables(
        lambda database, roles: [open_columns(database, columns, roles, name)], options
    )
    return to_dataset(rows, options, Origin(name))


def to_dataset(rows: Table, options: ReadOptions, origin: Origin) -> Dataset:
    """The steps that follow reading, which are the same for every format."""
    rows = without_duplicates(rows, options.duplicates)
    rounding = f", after rounding to multiples of {options.step:g}" if options.step else ""
    scale = f"Scale: {len(rows.scale)} levels, {' < '.join(rows.scale.labels)}{rounding}."
    rows = replace(rows, summary=(*rows.summary, scale))
    return split_table(rows, _chosen_split(options), seed=options.seed, origin=origin)


def _convert_dump(sources: Sequence[Path], options: ReadOptions) -> Dataset:
    for name in _TABLE_OPTIONS:
        if getattr(options, name) != getattr(DEFAULTS, name):
            raise OrdrecError(
                f"--{name.replace('_', '-')} is for ratings tables, not for folders, archives or "
                "the Netflix and Yahoo! Music files. Leave it out, or for a table name the file "
                "itself and add --format table."
            )
    dump = Dump(sources, options.format, _chosen_split(options).needs_times)
    origin, paper_split = dump.origin, options.split is None
    if paper_split:
        options = options.model_copy(update={"split": "none"})  # only the dump's own parts
    else:
        origin = replace(origin, caveats=(split_anew_caveat(options.split),))
    # No name holds the rows here, so that dropping duplicates frees the first copy.
    return to_dataset(dump.rows(paper_split, options.seed), options, origin)


def _open(database: Database, path: Path, roles: Roles, options: ReadOptions) -> Source:
    return open_file(database, Path(path), roles, options.delimiter, options.encoding)


def _read_tables(
    open_sources: Callable[[Database, Roles], list[Source]], options: ReadOptions
) -> Table:
    """Read the sources and any ready-made splits. Options are checked first, as that is quick."""
    needs_times = _chosen_split(options).needs_times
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


def _chosen_split(options: ReadOptions) -> Split:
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
