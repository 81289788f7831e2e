"""The `ordrec` command. Commands import the library when they run, so `--help` answers at once."""

import click

from ordrec_cli import __version__
from ordrec_cli.cli.console import ReportingGroup
from ordrec_cli.cli.convert import convert
from ordrec_cli.cli.info import info


@click.group(
    cls=ReportingGroup,
    commands=[convert, info],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__)
def main() -> None:
    """Ordinal collaborative filtering: from raw ratings to models, predictions and tables."""
