"""`ordrec split`: a data file's ratings, split another way."""

from pathlib import Path

import click

from ordrec_cli.cli import options
from ordrec_cli.cli.info import report_written


@click.command()
@click.argument("source", metavar="DATA.h5", type=options.EXISTING_FILE)
@click.option("-o", "--output", required=True, type=options.OUTPUT, help="The data file to write.")
@click.option(
    "--split",
    "rule",
    required=True,
    metavar="random:V,T|latest:V,T|time:V,T|none",
    help="Validation and test: random shares, counts or shares of each user's latest ratings, or "
    "the newest shares of all ratings.",
)
@click.option(
    "--min-ratings",
    metavar="U,I",
    help="First drop users with fewer than U ratings and items with fewer than I, repeatedly.",
)
@click.option("--seed", type=options.SEED, default=0, show_default=True, help="For a random split.")
@options.as_json
def split(
    source: Path, output: Path, rule: str, min_ratings: str | None, seed: int, as_json: bool
) -> None:
    """Pool a data file's ratings and split them anew, without reading their source again."""
    from ordrec_cli.data.core import parse_min_ratings
    from ordrec_cli.data.splits import parse_split
    from ordrec_cli.data.splitting import SPLIT_LINES, split_again
    from ordrec_cli.errors import OrdrecError
    from ordrec_cli.store import hdf5
    from ordrec_cli.store.data import load_data, save_data
    from ordrec_cli.system.files import check_output

    if not hdf5.looks_like(source):
        raise OrdrecError(
            f"{source} is not a data file. For a ratings table, run `ordrec convert` with the "
            "same options."
        )
    chosen = parse_split(rule)
    least = None if min_ratings is None else parse_min_ratings(min_ratings)
    check_output(output, [source])
    data = split_again(load_data(source), chosen, seed=seed, min_ratings=least)
    save_data(data, output)
    new_lines = SPLIT_LINES + (least is not None)  # the k-core adds one
    report_written(data, output, as_json, first_line=-new_lines)
