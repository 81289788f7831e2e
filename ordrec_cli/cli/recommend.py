"""`ordrec recommend`: each user's best items."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ordrec_cli.cli import options
from ordrec_cli.cli.outputs import claim
from ordrec_cli.errors import option

if TYPE_CHECKING:
    from ordrec_cli.serving.columns import Columns

RULES = (*options.FILTERS, "diversity", "boost")
RANKING = ("top", "rank", "min_support", "leave_out", "liked", "explain", *RULES)


@click.command()
@click.argument("model_path", metavar="MODEL", type=options.EXISTING_FILE)
@click.argument("more_users", metavar="", nargs=-1)
@click.option("--user", "users", multiple=True, metavar="ID...", help="One user, or several.")
@click.option("--all", "everyone", is_flag=True, help="Every user of the model.")
@click.option(
    "--ratings",
    type=options.EXISTING_PATH,
    help="A table of users' new ratings or events, or a list of one visitor's items.",
)
@click.option(
    "--keep-history/--no-keep-history",
    default=None,
    help="Whether a known user in --ratings keeps their earlier ratings.  [default: keep]",
)
@click.option("--top", type=click.IntRange(min=1), default=10, show_default=True)
@click.option(
    "--rank",
    type=click.Choice(["best", "expected", "learned", "safe", "daring"]),
    help="By what the user would choose and like, by the expected rating, by learned level "
    "weights, by the least chance of the lowest level, or by the most of the highest.  "
    "[default: best; without a ranker expected, or learned on a scale of names]",
)
@click.option(
    "--liked",
    metavar="LEVEL",
    help="The lowest rating that counts as liked.  [default: three quarters up the scale]",
)
@click.option("--explain", is_flag=True, help="Name the user's own items behind each pick.")
@options.user_table
@options.item_filters
@click.option(
    "--leave-out",
    type=click.Choice(["rated", "liked", "none", "trained"]),
    help="Which of the user's own items: all, the liked ones or none. `trained` is the default, "
    "for lists that know nothing of the held-out ratings.  "
    "[default: rated; for a log, what it shows]",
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
    keep_history: bool | None,
    user_table: Path | None,
    items: Path | None,
    output: Path | None,
    threads: int | None,
    **choices: Any,
) -> None:
    """List the top items for --user, for --all, or for the new users of --ratings."""
    from ordrec_cli import api
    from ordrec_cli.io.writers.output import check_format, write_blocks
    from ordrec_cli.serving.ranking import fewest_rows

    if bool(users) + everyone + bool(ratings) != 1 or (more_users and not users):
        raise click.UsageError("Give one of --user ID, --all and --ratings FILE.")
    ranking = {name: choices.pop(name) for name in RANKING}
    lists = [
        path for path in (user_table, items, ranking["candidates"], ranking["exclude"]) if path
    ]
    if output:
        claim(output, [model_path, ratings, *lists])
        check_format(output)
    reading = options.given(choices) | (
        {} if keep_history is None else {"keep_history": keep_history}
    )
    if not ratings and (unused := reading.keys() - ({"encoding"} if lists else set())):
        raise click.UsageError(
            f"{option(min(unused))} is for the table of --ratings. Leave it out."
        )
    model = options.with_tables(
        api.load(model_path, threads), user_table, items, choices["encoding"]
    )
    if ratings:
        model = model.fold_in(ratings, **reading)
    named = [*users, *more_users] or None
    if not any(ranking[name] for name in options.FILTERS):
        rows = fewest_rows(model.trained, named, ranking["top"], ranking["min_support"])
        check_format(output, rows)
    blocks = model.recommend_blocks(named, encoding=choices["encoding"], **ranking)
    write_blocks(blocks, output, _on_terminal)


def _on_terminal(block: "Columns") -> "Columns":
    from ordrec_cli.serving.columns import texts
    from ordrec_cli.serving.explaining import REASONS

    names = ("user", "rank", "item", "title", "prediction", "liked")
    shown = {name: block[name] for name in names if name in block}
    if "because_1" in block:
        reasons = zip(*(block[f"because_{n + 1}"] for n in range(REASONS)), strict=True)
        shown["because"] = texts(["; ".join(filter(None, row)) for row in reasons])
    return shown
