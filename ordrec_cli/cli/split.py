"""`ordrec split`: a data file's ratings, split another way or written as CSV."""

from pathlib import Path

import click

from ordrec_cli.cli import options
from ordrec_cli.cli.info import report_written
from ordrec_cli.cli.outputs import claim, keep_private


@click.command()
@click.argument("source", metavar="DATA.h5", type=options.EXISTING_FILE)
@click.option("-o", "--output", type=options.OUTPUT, help="The data file to write.")
@click.option(
    "--csv",
    "folder",
    type=options.OUTPUT,
    metavar="FOLDER",
    help="Write the parts there as train.csv, validation.csv and test.csv, for another tool.",
)
@click.option(
    "--split",
    "rule",
    metavar="random:V,T|latest:V,T|baskets:V,T|time:V,T|none",
    help="Validation and test: random shares, counts or shares of each user's latest rows or "
    "times, or the newest shares of all rows. With --csv alone, the default is the file's own "
    "split.",
)
@click.option(
    "--min-ratings",
    metavar="U,I",
    help="First drop users with fewer than U ratings and items with fewer than I, repeatedly.",
)
@click.option("--seed", type=options.SEED, help="For a random split.  [default: 0]")
@options.as_json
def split(
    source: Path,
    output: Path | None,
    folder: Path | None,
    rule: str | None,
    min_ratings: str | None,
    seed: int | None,
    as_json: bool,
) -> None:
    """Split a data file's ratings or events anew, or write its parts as CSV files, or both."""
    from ordrec_cli.data.core import parse_min_ratings
    from ordrec_cli.data.splits import parse_split
    from ordrec_cli.data.splitting import SPLIT_LINES, split_again
    from ordrec_cli.errors import OrdrecError
    from ordrec_cli.io.writers.parts import FILE_NAMES, write_parts
    from ordrec_cli.store import hdf5
    from ordrec_cli.store.data import load_data, save_data
    from ordrec_cli.system.files import check_folder, real

    if not (output or folder):
        raise click.UsageError("Give -o for a data file, --csv for CSV files, or both.")
    if rule is None and (output or min_ratings is not None or seed is not None):
        raise click.UsageError("Missing option '--split', which -o, --min-ratings and --seed need.")
    if not hdf5.looks_like(source):
        raise OrdrecError(
            f"{source} is not a data file. For a ratings table, run `ordrec convert` with the "
            "same options."
        )
    chosen = None if rule is None else parse_split(rule)
    least = None if min_ratings is None else parse_min_ratings(min_ratings)
    if output and folder and real(output) in (real(folder / name) for name in FILE_NAMES):
        raise OrdrecError(f"{output} is where a part goes. Choose another output.")
    if output:
        claim(output, [source])
    if folder:
        check_folder(folder)
        keep_private(folder, [source])
    if chosen is None:
        data = load_data(source)
    else:
        data = split_again(load_data(source), chosen, seed=seed or 0, min_ratings=least)
    tables = write_parts(data, folder, [source]) if folder else []
    if output:  # after the parts, which may be refused
        save_data(data, output)
    new_lines = SPLIT_LINES + (least is not None)  # the k-core adds one
    report_written(data, output, as_json, -new_lines, tables)
