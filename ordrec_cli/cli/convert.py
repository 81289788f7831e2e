"""`ordrec convert`: ratings tables, a query or the paper's dumps to a data file."""

import sys
from pathlib import Path
from typing import Any

import click

from ordrec_cli.cli import options
from ordrec_cli.cli.info import report_written
from ordrec_cli.cli.outputs import claim

STANDARD_INPUT = Path("/dev/stdin")


@click.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option("-o", "--output", required=True, type=options.OUTPUT, help="The data file to write.")
@click.option(
    "--query", metavar="SQL", help="Read the rows of this query. SOURCE is a database URL."
)
@click.option(
    "--format",
    type=click.Choice(["table", "netflix", "ymusic"]),
    help="What the sources are.  [default: from the files]",
)
@click.option(
    "--split",
    metavar="random:V,T|time:V,T|latest:V,T|baskets:V,T|none",
    help="Validation and test: random or newest shares of all ratings, or counts or shares of "
    "each user's latest rows or times.  "
    "[default: random:0.1,0.1; for a log, baskets:1,1; for a dump, the paper's]",
)
@click.option("--validation", type=options.EXISTING_PATH, help="A ready-made validation table.")
@click.option(
    "--test",
    type=options.EXISTING_PATH,
    help="A ready-made test table. Without --validation, a part of SOURCE validates.",
)
@click.option("--min-ratings", metavar="U,I", help="First drop users and items with fewer ratings.")
@options.side_tables
@click.option("--user-columns", metavar="C,...", help="Columns of SOURCE that describe the user.")
@click.option("--item-columns", metavar="C,...", help="Columns of SOURCE that describe the item.")
@click.option("--context", metavar="C,...", help="Columns of SOURCE that belong to one rating.")
@options.table
@options.events
@options.wide
@options.levels
@options.step
@options.missing
@options.duplicates
@options.skip_bad_rows
@click.option("--seed", type=options.SEED, default=0, show_default=True, help="For the split.")
@options.as_json
def convert(
    sources: tuple[str, ...], output: Path, query: str | None, as_json: bool, **choices: Any
) -> None:
    """Turn ratings or events into a data file with train, validation and test splits.

    A SOURCE is delimited text, JSON Lines or MatrixMarket, plain or compressed; a workbook; or a
    Parquet file or folder. It can also be a folder, archive or file of the Netflix Prize or
    Yahoo! Music (KDD Cup 2011) data. A SOURCE of - is standard input. With --query, it is
    sqlite:///FILE, postgresql://USER:PASSWORD@HOST/DATABASE or another URL of SQLAlchemy.
    """
    from ordrec_cli.io import conversion
    from ordrec_cli.io.options import ReadOptions
    from ordrec_cli.io.sources.databases import Database
    from ordrec_cli.store.data import save_data

    chosen = ReadOptions.of(choices)
    if query is not None:
        if len(sources) > 1:
            raise click.UsageError("--query takes one SOURCE. Put the URL and the SQL in quotes.")
        database = Database(sources[0])
        claim(output, [*database.files, *chosen.files])
        data = conversion.convert_query(database, query, chosen)
    else:
        paths = {one: Path(str(options.EXISTING_PATH(one))) for one in sources if one != "-"}
        redirected = [STANDARD_INPUT] if "-" in sources and STANDARD_INPUT.is_file() else []
        claim(output, [*paths.values(), *redirected, *chosen.files])
        data = conversion.convert([paths.get(one) or sys.stdin.buffer for one in sources], chosen)
    save_data(data, output)
    report_written(data, output, as_json)
