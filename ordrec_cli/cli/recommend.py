"""`ordrec recommend`: each user's best unrated items."""

from pathlib import Path
from typing import Any

import click

from ordrec_cli.cli import options
from ordrec_cli.errors import option


@click.command()
@click.argument("model_path", metavar="MODEL", type=options.EXISTING_FILE)
@click.argument("more_users", metavar="", nargs=-1)
@click.option("--user", "users", multiple=True, metavar="ID...", help="One user, or several.")
@click.option("--all", "everyone", is_flag=True, help="Every user of the model.")
@click.option("--ratings", type=options.EXISTING_PATH, help="A table of new users' ratings.")
@click.option("--top", type=click.IntRange(min=1), default=10, show_default=True)
@click.option(
    "--rank",
    type=click.Choice(["best", "expected", "learned", "safe", "daring"]),
    help="By what the user would choose and like, by the expected rating, by learned level "
    "weights, by the least chance of the lowest level, or by the most of the highest.  "
    "[default: best; without a choice model expected, or learned on a scale of names]",
)
@click.option(
    "--min-support",
    type=click.IntRange(min=0),
    default=0,
    help="Only items with at least this many training ratings.",
)
@click.option(
    "--leave-out",
    type=click.Choice(["rated", "trained"]),
    default="rated",
    show_default=True,
    help="What the user rated in any split, or only what the model trained on.",
)
@options.rows_output
@options.ratings_for_model
@options.threads
def recommend(
    model_path: Path,
    more_users: tuple[str, ...],
    users: tuple[str, ...],
    everyone: bool,
    ratings: Path | None,
    output: Path | None,
    threads: int | None,
    **choices: Any,
) -> None:
    """List the top items for --user, for --all, or for the new users of --ratings."""
    from ordrec_cli import api
    from ordrec_cli.io.output import check_format, write_blocks
    from ordrec_cli.serving.ranking import fewest_rows
    from ordrec_cli.system.files import check_output

    if bool(users) + everyone + bool(ratings) != 1 or (more_users and not users):
        raise click.UsageError("Give one of --user ID, --all and --ratings FILE.")
    if output:
        check_output(output, filter(None, (model_path, ratings)))
        check_format(output)
    ranking = {name: choices.pop(name) for name in ("top", "rank", "min_support", "leave_out")}
    reading = options.given(choices)
    if reading and not ratings:
        raise click.UsageError(
            f"{option(min(reading))} is for the table of --ratings. Leave it out."
        )
    model = api.load(model_path, threads)
    if ratings:
        model = model.fold_in(ratings, **reading)
    named = [*users, *more_users] or None
    check_format(output, fewest_rows(model.trained, named, ranking["top"], ranking["min_support"]))
    write_blocks(model.recommend_blocks(named, **ranking), output)
