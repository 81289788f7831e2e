"""The `ordrec` command. Commands import the library when they run, so `--help` answers at once."""

import click

from ordrec_cli import __version__
from ordrec_cli.cli.calibrate import calibrate
from ordrec_cli.cli.console import ReportingGroup
from ordrec_cli.cli.convert import convert
from ordrec_cli.cli.evaluate import evaluate
from ordrec_cli.cli.forget import forget
from ordrec_cli.cli.info import info
from ordrec_cli.cli.predict import predict
from ordrec_cli.cli.recommend import recommend
from ordrec_cli.cli.reproduce import reproduce
from ordrec_cli.cli.serve import serve
from ordrec_cli.cli.similar import similar
from ordrec_cli.cli.simulate import simulate
from ordrec_cli.cli.split import split
from ordrec_cli.cli.train import train
from ordrec_cli.cli.tune import tune
from ordrec_cli.cli.update import update
from ordrec_cli.errors import OrdrecError


def _print_version(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        try:
            from ordrec_cli import _kernels
        except OrdrecError as error:
            raise click.ClickException(str(error)) from error
        click.echo(f"ordrec {__version__} ({_kernels.describe()})")
        context.exit()


@click.group(
    cls=ReportingGroup,
    commands=[
        convert,
        split,
        info,
        train,
        update,
        forget,
        evaluate,
        predict,
        recommend,
        similar,
        serve,
        calibrate,
        tune,
        reproduce,
        simulate,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option(
    "--version",
    is_flag=True,
    expose_value=False,
    callback=_print_version,
    help="Show the version and which kernels run here.",
)
def main() -> None:
    """Ordinal collaborative filtering: from raw ratings to models, predictions and tables."""
