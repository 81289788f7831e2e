"""Options that several commands share."""

from pathlib import Path

import click

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
EXISTING_PATH = click.Path(exists=True, path_type=Path)
OUTPUT = click.Path(path_type=Path)
SEED = click.IntRange(0, 2**32 - 1)

as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
threads = click.option(
    "--threads",
    type=click.IntRange(min=1),
    help="Threads to use. Results do not depend on it.  [default: every core]",
)
