"""`ordrec simulate`: a look-alike of a licensed dump."""

from pathlib import Path

import click

from ordrec_cli.cli import options
from ordrec_cli.cli.console import print_json
from ordrec_cli.cli.progress import progress


@click.command()
@click.argument("name", type=click.Choice(["netflix", "ymusic1", "ymusic2"]))
@click.option(
    "-o",
    "--output",
    type=options.OUTPUT,
    metavar="DIR",
    required=True,
    help="A new or empty folder, or an earlier simulation to replace.",
)
@click.option(
    "--scale",
    type=float,
    default=0.01,
    show_default=True,
    help="The share of the paper's users and ratings: above 0, at most 1.",
)
@click.option("--seed", type=options.SEED, default=0, show_default=True, help="Of every draw.")
@options.as_json
def simulate(name: str, output: Path, scale: float, seed: int, as_json: bool) -> None:
    """Write made-up ratings in the raw layout of one of the paper's data sets."""
    from ordrec_cli.simulation import write_simulation

    with progress() as update:
        description = write_simulation(name, output, scale, seed, update)
    if as_json:
        print_json({"output": str(output), **description})
        return
    click.echo(
        "SIMULATED {name}: {users:,} users, {items:,} items; {train:,} train, {validation:,} "
        "validation and {test:,} test ratings.".format(name=name, **description["counts"])
    )
    for split, figures in description["planted"].items():
        click.echo(
            f"Planted model on {split}: RMSE {figures['rmse']:.4f}, NLL {figures['nll']:.4f}"
        )
    click.echo(f"Wrote {output}.")
