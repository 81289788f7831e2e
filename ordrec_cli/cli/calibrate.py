"""`ordrec calibrate`: another recommender's held-out scores to thresholds."""

from pathlib import Path
from typing import Any

import click

from ordrec_cli.cli import options
from ordrec_cli.cli.console import print_json
from ordrec_cli.cli.outputs import claim


@click.command()
@click.argument("scores", metavar="SCORES", type=options.EXISTING_PATH)
@click.option("-o", "--output", type=options.OUTPUT, default="model.h5", show_default=True)
@options.table
@options.levels
@options.step
@options.missing
@click.option("--seed", type=options.SEED, default=0, help="Of the rows that choose the penalties.")
@options.as_json
def calibrate(scores: Path, output: Path, as_json: bool, **choices: Any) -> None:
    """Learn to turn another recommender's scores into distributions.

    SCORES is a table of user, item, score and true rating, for ratings on which that recommender
    did not train. Then give `ordrec predict` the output and a table of user, item and score.
    """
    from ordrec_cli import api
    from ordrec_cli.store import hdf5

    claim(output, [scores], lambda path: hdf5.holds("calibration", path))
    calibrator = api.calibrate(scores, **choices)
    calibrator.save(output)
    users, levels = len(calibrator.calibration.users), calibrator.levels
    if as_json:
        print_json({"output": str(output), "users": users, "levels": levels})
    else:
        click.echo(f"Wrote {output}: thresholds of {users:,} users, for {' < '.join(levels)}.")
