"""`ordrec eval`: a model's accuracy on held-out ratings."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ordrec_cli.cli import options
from ordrec_cli.cli.console import print_json

if TYPE_CHECKING:
    from ordrec_cli.serving.ranking import Rank


@click.command("eval")
@click.argument(
    "model_path", metavar="[MODEL]", default="model.h5", type=click.Path(path_type=Path)
)
@click.argument("data_path", metavar="[DATA]", required=False, type=options.EXISTING_PATH)
@click.option(
    "--metric",
    "metrics",
    multiple=True,
    metavar="NAME",
    help="rmse, mae, fcp, nll, ece or ndcg; for top-K lists, ndcg@K, recall@K, precision@K, map@K, "
    "mrr@K, hit@K, coverage@K, novelty@K or disliked@K. May be repeated.  "
    "[default: all but those of lists]",
)
@click.option(
    "--liked",
    metavar="LEVEL",
    help="The lowest rating that is a hit in a list.  [default: three quarters up the scale]",
)
@click.option(
    "--rank",
    type=click.Choice(["best", "expected", "learned", "safe", "daring"]),
    help="How the lists are ranked.  [default: as for `recommend`]",
)
@click.option(
    "--split", type=click.Choice(["train", "validation", "test"]), default="test", show_default=True
)
@options.later_users
@options.later_items
@options.ratings_for_model
@options.threads
@options.as_json
def evaluate(
    model_path: Path,
    data_path: Path | None,
    metrics: tuple[str, ...],
    liked: str | None,
    rank: "Rank | None",
    split: str,
    user_table: Path | None,
    items: Path | None,
    threads: int | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Score MODEL (default: model.h5) on DATA (default: the data file it was trained on).

    DATA may also be a ratings table, all of which is then scored.
    """
    from ordrec_cli import api
    from ordrec_cli.api.reading import is_converted, read_for_scoring
    from ordrec_cli.evaluation import scoring
    from ordrec_cli.evaluation.lists import metric_named
    from ordrec_cli.evaluation.metrics import METRICS, metric_title
    from ordrec_cli.report.table import Table, as_text, figure
    from ordrec_cli.store.model import find_training_data

    trained = options.with_tables(
        api.load(model_path), user_table, items, reading["encoding"]
    ).trained
    source = data_path or find_training_data(model_path)
    whole = not is_converted(source)
    if not whole and (user_table or items):
        del reading["encoding"]  # it was meant for those tables
    data = read_for_scoring(source, trained, split, options.given(reading))
    result = scoring.evaluate(trained, data, metrics, split, threads, liked, rank)
    lists = {}
    if result.lists:
        lists = {"rank": result.lists.rank, "liked": trained.scale.labels[result.lists.liked]}
    if as_json:
        print_json(
            {
                **result.metrics,
                "split": "all" if whole else split,
                "ratings": len(result.truth),
                "unknown_users": result.unknown_users,
                "unknown_items": result.unknown_items,
                "trained_on": result.trained_on,
                "simulated": data.origin.simulated,
                **lists,
            }
        )
        return
    counts = (
        f"{len(result.truth):,} ratings; the model never saw the user of {result.unknown_users:,} "
        f"and the item of {result.unknown_items:,}."
    )
    if result.lists:
        counts += (
            f" Lists rank all {result.lists.items:,} items by `{lists['rank']}`, and a hit is a "
            f"rating of {lists['liked']} or above."
        )
    part = "all" if whole else f"the {split} split"
    titles = {name: metric_title(name, trained.scale.numeric) for name in METRICS}
    table = Table(
        f"{trained.model.title} on {part} of {data.origin.labelled()}",
        ["Metric", "Value"],
        [
            [titles.get(name, metric_named(name).title), figure(name, value)]
            for name, value in result.metrics.items()
        ],
        [*data.origin.caveats, counts],
    )
    click.echo(as_text(table))
