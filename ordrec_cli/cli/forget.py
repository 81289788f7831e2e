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
@click.option(
    "--store",
    metavar="URL",
    help="Erase their events from a model's store too.  [default: the one beside the output]",
)
def forget(
    path: Path, more: tuple[str, ...], users: tuple[str, ...], output: Path, store: str | None
) -> None:
    """Remove users from a data, model or calibration file."""
    from ordrec_cli import api
    from ordrec_cli.api.stores import forget_in_store, store_beside, store_file
    from ordrec_cli.store import hdf5
    from ordrec_cli.system.files import check_output
    from ordrec_cli.training.forgetting import named_users

    claim(output, [store_file(store) if store else None], replaceable=path)
    with hdf5.reading(path, "data", "model", "calibration") as file:
        kind = file.kind
    ids = [*users, *more]
    if kind != "model":
        if store:
            raise click.UsageError(f"--store goes with a model, and {path} is a {kind} file.")
        load = api.load_ratings if kind == "data" else api.load_calibrator
        load(path).forget(ids).save(output)
    else:
        model = api.load(path)
        check_output(output, model.trained.data_paths)
        model.forget(ids).save(output)
        # Their stored events would bring them back, in lists and at the next update.
        served = store_beside(path, model.trained.positions)
        own = served if output.samefile(path) else store_beside(output)
        if store or own.is_file():
            forget_in_store(store or own, named_users(model.trained).spelled(ids))
            click.echo("Erased their events from the store.")
        elif served.is_file():
            click.echo(f"To erase their events too, add --store {served}.", err=True)
    click.echo(f"Wrote {output}.")
