"""`ordrec update`: a model and new ratings to a new model file."""

from pathlib import Path
from typing import Any

import click

from ordrec_cli.cli import options
from ordrec_cli.cli.console import print_json
from ordrec_cli.cli.outputs import claim
from ordrec_cli.cli.progress import progress


@click.command()
@click.argument("model_path", metavar="MODEL", type=options.EXISTING_FILE)
@click.argument("ratings", type=options.EXISTING_PATH, required=False)
@click.option(
    "--store",
    metavar="URL",
    help="In place of RATINGS, a server's SQLite file or PostgreSQL database.",
)
@click.option(
    "-o", "--output", type=options.OUTPUT, required=True, help="The new model. It may be MODEL."
)
@click.option(
    "--data",
    type=options.EXISTING_PATH,
    help="What MODEL was first trained on.  [default: the data file that it notes]",
)
@options.side_tables
@options.ratings_for_model
@options.threads
@options.as_json
def update(
    model_path: Path,
    ratings: Path | None,
    store: str | None,
    output: Path,
    data: Path | None,
    users: Path | None,
    items: Path | None,
    threads: int | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Add a table of new RATINGS or events to MODEL, or what a server has stored."""
    from ordrec_cli import api
    from ordrec_cli.api.reading import is_converted
    from ordrec_cli.api.stores import store_file
    from ordrec_cli.api.updating import update_from
    from ordrec_cli.store.model import matching_data, save_model
    from ordrec_cli.system.files import check_output

    # Before the model is read, so that an update which had to wait builds on the other's result
    claim(
        output,
        [ratings, data, users, items, store_file(store) if store else None],
        replaceable=model_path,
    )
    model = api.load(model_path, threads)
    before = model.trained
    check_output(output, before.data_paths)
    with progress() as report:
        done = update_from(
            model, ratings, data, users, items, options.given(reading), report, store
        )
    named = [data] if data and is_converted(data) else []
    save_model(done.trained, output, matching_data(named, before.data_fingerprint))

    new_users = len(before.users.extended(done.trained.users.ids)) - len(before.users)
    new_items = len(done.trained.items) - len(before.items)
    added = done.trained.added_share
    if as_json:
        print_json(
            {
                "output": str(output),
                "model": before.model.settings.model,
                "new_ratings": done.new_ratings,
                "changed_ratings": done.changed_ratings,
                "new_users": new_users,
                "new_items": new_items,
                "forgotten_users": done.forgotten_users,
                "item_changes": done.item_changes,
                "epochs": done.epochs,
                "refitted": done.refitted,
                "added_share": added,
            }
        )
        return
    if store:
        click.echo(
            f"Forgot {done.forgotten_users:,} user(s), and made {done.item_changes:,} change(s) "
            "to items."
        )
    if before.histories.events is not None:
        click.echo(
            f"{before.title}: {done.new_ratings:,} new event(s), {new_users:,} new user(s) and "
            f"{new_items:,} new item(s). {added:.1%} of its pairs came by updates.\n"
            f"Wrote {output}."
        )
        return
    start = "the beginning" if done.refitted else "the stored parameters"
    click.echo(
        f"{before.model.title}: {done.new_ratings:,} new and {done.changed_ratings:,} changed "
        f"rating(s), {new_users:,} new user(s) and {new_items:,} new item(s).\n"
        f"Ran {done.epochs} epoch(s) from {start}. {added:.1%} of its ratings came by updates.\n"
        f"Wrote {output}."
    )
