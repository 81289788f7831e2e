"""From users' ratings to a Dataset: read, drop duplicates, add side tables, and split."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ordrec_cli.data.core import k_core
from ordrec_cli.data.dataset import Dataset, Origin, ReadRules
from ordrec_cli.data.duplicates import without_duplicates
from ordrec_cli.data.interactions import Interactions
from ordrec_cli.data.order import has_baskets, without_false_order
from ordrec_cli.data.splits import (
    TEST,
    TRAIN,
    VALIDATION,
    BasketSplit,
    LatestSplit,
    RandomSplit,
    Split,
    parse_split,
)
from ordrec_cli.data.splitting import split_anew_caveat, split_table
from ordrec_cli.errors import OrdrecError, logger, option
from ordrec_cli.io.dumps.finding import READERS, Dump, looks_like_dump, marked_simulated
from ordrec_cli.io.options import DEFAULTS, ReadOptions, listed
from ordrec_cli.io.readers.ratings import read_ratings
from ordrec_cli.io.readers.schema import Schema
from ordrec_cli.io.readers.side_tables import SIDES, with_side_table
from ordrec_cli.io.sources.databases import Database
from ordrec_cli.io.sources.files import is_stream
from ordrec_cli.system.files import with_inputs

log = logger(__name__)

# A dump's side tables are tables, to which the others may apply.
_NOT_FOR_DUMPS = (
    *("validation", "test", "columns", "levels", "step", "missing", "delimiter", "wide"),
    *("events", "context", "user_columns", "item_columns"),
)


def convert(
    tables: Sequence[Any], options: ReadOptions = DEFAULTS, schema: Schema | None = None
) -> Dataset:
    """Convert tables, which are read as one, or the folders, archives and files of a dump.

    A table is a path or a stream of bytes. Ratings for a trained model come with its `schema`.
    """
    if not tables:
        raise OrdrecError("Name at least one ratings table.")
    sources = [Path(one) for one in tables if not is_stream(one)]
    if len(sources) < len(tables):
        _require_table(options, "A stream")
        tables = [one if is_stream(one) else Path(one) for one in tables]
        data = _convert_tables(tables, "ratings", options, [*sources, *options.files], schema)
        return replace(data, source=with_inputs(data.source, *tables))
    if options.format in READERS or (options.format is None and any(map(looks_like_dump, sources))):
        if schema and schema.ids:
            found = next(filter(looks_like_dump, sources), sources[0])
            raise OrdrecError(
                f"{found} is a folder, an archive or a dump, and not a table of ratings. Name the "
                "table's own file, or a data file that `ordrec convert` made."
            )
        return _convert_dump(sources, options)
    name = Path(re.sub(r"\.(gz|bz2|xz|zst|zip)$", "", sources[0].absolute().name)).stem
    return _convert_tables(sources, name, options, [*sources, *options.files], schema)


def convert_columns(
    table: Any, options: ReadOptions = DEFAULTS, name: str = "ratings", schema: Schema | None = None
) -> Dataset:
    """Convert a table in memory: anything that `frames.open_frame` takes."""
    _require_table(options, "A table in memory")
    return _convert_tables([table], name, options, options.files, schema)


def convert_query(database: Database, query: str, options: ReadOptions = DEFAULTS) -> Dataset:
    """Neither the URL nor the query is kept, since either may hold a secret."""
    _require_table(options, "A query's result")
    files = [*database.files, *options.files]
    return _convert_tables([database.read(query)], "ratings", options, files, None)


def _require_table(options: ReadOptions, source: str) -> None:
    if options.format not in (None, "table"):
        raise OrdrecError(f"{source} is read as a table, so the format is not {options.format}.")


def _convert_tables(
    sources: Sequence[Any],
    name: str,
    options: ReadOptions,
    files: Sequence[Path],
    schema: Schema | None,
) -> Dataset:
    read = tuple((file.name, file.stat().st_size) for file in files if file.is_file())
    origin = Origin(name, marked_simulated(files), sources=read)
    return _to_dataset(
        _read_tables(sources, name, options, schema),
        None,
        options,
        origin,
        files,
        for_model=bool(schema),
    )


def _read_tables(
    sources: Sequence[Any], name: str, options: ReadOptions, schema: Schema | None
) -> Interactions:
    tables = [(source, name, TRAIN) for source in sources]
    for key, part in (("validation", VALIDATION), ("test", TEST)):
        if options.given(key):
            tables.append((getattr(options, key), key, part))
    rows = read_ratings(tables, options, _chosen_split(options).needs_times, schema)
    return _with_side_tables(rows, options)


def _convert_dump(sources: Sequence[Path], options: ReadOptions) -> Dataset:
    unused = (
        () if any(options.given(f"{side}s") for side in SIDES) else ("encoding", "skip_bad_rows")
    )
    for name in filter(options.given, (*_NOT_FOR_DUMPS, *unused)):
        raise OrdrecError(
            f"{option(name)} is for ratings tables, not for folders, archives or the Netflix and "
            "Yahoo! Music files. Leave it out, or for a table name the file itself and add "
            f"{option('format', 'table')}."
        )
    paper_split = options.split is None
    split = RandomSplit(0, 0) if paper_split else _chosen_split(options)
    dump = Dump(sources, options.format, with_titles=not options.given("items"))
    origin = dump.origin
    if not paper_split:
        origin = replace(origin, caveats=(split_anew_caveat(options.split),))
    # No name holds the rows here, so that dropping duplicates frees the first copy.
    return _to_dataset(
        _with_side_tables(dump.rows(paper_split, options.seed), options),
        split,
        options,
        origin,
        [*sources, *options.files],
    )


def _with_side_tables(rows: Interactions, options: ReadOptions) -> Interactions:
    for side in SIDES:
        if options.given(key := f"{side}s"):
            rows = with_side_table(rows, getattr(options, key), side, options)
    return rows


def _to_dataset(
    rows: Interactions,
    split: Split | None,
    options: ReadOptions,
    origin: Origin,
    files: Sequence[Path],
    for_model: bool = False,
) -> Dataset:
    """The steps that follow reading, which are the same for every format.

    Nobody sees the summary of a table `for_model`, so warnings tell of the rows that are left out.
    """
    missing = None if options.missing is None else tuple(listed(options.missing))
    is_log = rows.rules.events
    if is_log and options.duplicates == "error":
        raise OrdrecError(f"A log keeps its repeats, so leave out {option('duplicates', 'error')}.")
    rule = options.duplicates or ("highest" if is_log and not rows.scale.numeric else "latest")
    rows = replace(rows, rules=ReadRules(rule, options.step, missing, is_log, rows.rules.columns))
    if not is_log:
        rows = without_duplicates(rows)
    elif options.split is None:  # to name a split is to vouch for the order
        rows = without_false_order(rows, options.seed)
    rounding = f", after rounding to multiples of {options.step:g}" if options.step else ""
    scale = f"Scale: {len(rows.scale)} levels, {' < '.join(rows.scale.labels)}{rounding}."
    if len(rows.scale) == 1:
        scale = "There are no levels, so this is a log of events, for lists and not for ratings."
    problem, *summary = _by_file_name([rows.time_problem, *rows.summary, scale], files)
    rows = replace(rows, summary=tuple(summary), time_problem=problem)
    if options.min_ratings is not None:
        rows = k_core(rows, options.min_ratings)
    for line in rows.dropped if for_model else ():
        log.warning(line)
    split = split or _chosen_split(options, rows if is_log else None)
    data = split_table(rows, split, seed=options.seed, origin=origin)
    return replace(data, source=with_inputs(None, *files))


def _by_file_name(lines: list[str], files: Sequence[Path]) -> list[str]:
    """These lines are stored and shared, so they must not show the files' folders."""
    for file in sorted(files, key=lambda file: -len(str(file))):
        lines = [line.replace(str(file), file.name or str(file)) for line in lines]
    return lines


def _chosen_split(options: ReadOptions, log: Interactions | None = None) -> Split:
    """How to split the source itself, given the parts that come ready-made."""
    validation, test = options.given("validation"), options.given("test")
    if options.split is None and log is not None and not validation:
        return (BasketSplit if has_baskets(log) else LatestSplit)(1, 0 if test else 1)
    if options.split is None:
        return RandomSplit(0, 0) if validation else RandomSplit(0.1, 0 if test else 0.1)
    split = parse_split(options.split)
    if (validation and split.validation) or (test and split.test):
        raise OrdrecError(
            f"{option('split', options.split)} holds out a part that {option('validation')} or "
            f"{option('test')} already gives. Leave it out, or write 0 for that part."
        )
    return split
