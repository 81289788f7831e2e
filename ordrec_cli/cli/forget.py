"""`ordrec forget`: a data, model or calibration file without some users."""

from pathlib import Path

import click

from ordrec_cli.cli import options
from ordrec_cli.cli.outputs import claim


@click.command()
@click.argument("path", metavar="FILE.h5", type=options.EXISTING_FILE)
@click.argument("more", metavar="", nargs=-1)
@click.option(
    "--user", "users", metavar="ID...", multiple=True, required=True, help="Whom to forget."
)
@click.option(
    "-o", "--output", type=options.OUTPUT, required=True, help="The new file. It may be FILE.h5."
)
def forget(path: Path, more: tuple[str, ...], users: tuple[str, ...], output: Path) -> None:
    """Remove users from a data, model or calibration file."""
    from ordrec_cli import api
    from ordrec_cli.store import hdf5
    from ordrec_cli.store.data import save_data
    from ordrec_cli.system.files import check_output

    claim(output, [], replaceable=path)
    with hdf5.reading(path, "data", "model", "calibration") as file:
        kind = file.kind
    ids = [*users, *more]
    if kind == "model":
        model = api.load(path)
        check_output(output, model.trained.data_paths)
        model.forget(ids).save(output)
    elif kind == "data":
        save_data(api.load_ratings(path).forget(ids), output)
    else:
        api.load_calibrator(path).forget(ids).save(output)
    click.echo(f"Wrote {output}.")
