"""`ordrec eval`: the accuracy of a model, or of another tool's predictions, on held-out ratings."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ordrec_cli.cli import options
from ordrec_cli.cli.console import print_json
from ordrec_cli.cli.info import LEFT_OUT

if TYPE_CHECKING:
    from ordrec_cli.data.dataset import Dataset
    from ordrec_cli.data.histories import LeaveOut
    from ordrec_cli.data.scale import Scale
    from ordrec_cli.evaluation.result import Evaluation
    from ordrec_cli.models.exposure import Exposure
    from ordrec_cli.serving.ranking import Rank
    from ordrec_cli.trained import FitOn


@click.command("eval")
@click.argument("model_path", metavar="[MODEL]", required=False, type=click.Path(path_type=Path))
@click.argument("data_path", metavar="[DATA]", required=False, type=options.EXISTING_PATH)
@click.option(
    "--metric",
    "metrics",
    multiple=True,
    metavar="NAME",
    help="rmse, mse, mae, fcp, nll, ece, rps, auc or ndcg; for top-K lists, ndcg@K, recall@K, "
    "precision@K, map@K, mrr@K, hit@K, coverage@K, novelty@K or disliked@K. "
    "May be repeated.  [default: all but those of lists; for a log, also four of those]",
)
@click.option(
    "--liked",
    metavar="LEVEL",
    help="The lowest liked rating, for auc and lists.  [default: three quarters up the scale]",
)
@click.option(
    "--rank",
    type=click.Choice(["best", "expected", "learned", "safe", "daring"]),
    help="How the lists are ranked.  [default: as for `recommend`]",
)
@click.option(
    "--leave-out",
    type=click.Choice(["rated", "liked", "none"]),
    help="Which of a user's own items the lists leave out.  [default: as for `recommend`]",
)
@click.option(
    "--split", type=click.Choice(["train", "validation", "test"]), default="test", show_default=True
)
@click.option(
    "--by",
    metavar="user-support|item-support|level|COLUMN",
    help="Also measure slices: cold and warm users or items, each level, or each value of a column "
    "of attributes or context.",
)
@click.option(
    "--predictions",
    type=options.EXISTING_PATH,
    metavar="FILE",
    help="In place of MODEL, another tool's user,item,prediction[,p_<level>...]. --columns, "
    "--delimiter and --encoding are then for this file.",
)
@click.option(
    "--lists",
    "listed",
    type=options.EXISTING_PATH,
    metavar="FILE",
    help="In place of MODEL, another tool's user,item,rank, read as --predictions is. Nothing is "
    "taken off these lists unless --leave-out says so.",
)
@click.option(
    "--fit-on",
    type=click.Choice(["train", "train+validation", "all"]),
    help="The splits that the tool behind --predictions or --lists learned from.  [default: train]",
)
@options.exposure
@options.user_table
@options.item_table
@options.ratings_for_model
@options.threads
@options.as_json
def evaluate(
    model_path: Path | None,
    data_path: Path | None,
    metrics: tuple[str, ...],
    liked: str | None,
    rank: "Rank | None",
    leave_out: "LeaveOut | None",
    exposure: "Exposure | None",
    split: str,
    by: str | None,
    predictions: Path | None,
    listed: Path | None,
    fit_on: "FitOn | None",
    user_table: Path | None,
    items: Path | None,
    threads: int | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Score MODEL (default: model.h5) on DATA (default: the data file it was trained on).

    DATA may also be a ratings table, all of which is then scored. To score another tool, run
    `ordrec eval --predictions FILE DATA` or `ordrec eval --lists FILE DATA`.
    """
    from ordrec_cli import api
    from ordrec_cli.api.outside_lists import score_lists
    from ordrec_cli.api.predictions import score_predictions
    from ordrec_cli.api.reading import is_converted, read_for_scoring
    from ordrec_cli.evaluation import scoring
    from ordrec_cli.store.model import find_training_data

    if listed:
        if data_path or not model_path:
            raise click.UsageError("With --lists, give DATA and no MODEL.")
        if predictions or rank or by or user_table or items:
            raise click.UsageError(
                "--lists does not go with --predictions, --rank, --by, --users or --items."
            )
        source, fit_on, given = model_path, fit_on or "train", options.given(reading)
        data, result = score_lists(
            listed, source, split, metrics, liked, leave_out or "none", fit_on, given
        )
        title, scale, learner = str(listed), data.scale, f"a fit on {fit_on}"
    elif predictions:
        if data_path or not model_path:
            raise click.UsageError("With --predictions, give DATA and no MODEL.")
        if rank or leave_out or exposure or user_table or items:
            raise click.UsageError(
                "--rank, --leave-out, --exposure, --users and --items need a MODEL."
            )
        source, fit_on = model_path, fit_on or "train"
        data, result = score_predictions(
            predictions, source, split, metrics, by, fit_on, options.given(reading), liked
        )
        title, scale, learner = str(predictions), data.scale, f"a fit on {fit_on}"
    else:
        if fit_on:
            raise click.UsageError(
                "--fit-on is for --predictions and --lists. A model knows its own."
            )
        model_path = model_path or Path("model.h5")
        model = options.with_tables(api.load(model_path), user_table, items, reading["encoding"])
        trained, source = model.trained, data_path or find_training_data(model_path)
        if is_converted(source) and (user_table or items):
            del reading["encoding"]  # it was meant for those tables
        data = read_for_scoring(source, trained, split, options.given(reading), by)
        result = scoring.evaluate(
            trained, data, metrics, split, threads, liked, rank, by, leave_out, exposure
        )
        title, scale, learner = trained.title, trained.scale, "the model"
        if trained.correction:
            title += " for chosen items" if exposure == "chosen" else " for random items"
    whole = not is_converted(source)
    unknown = whole and (predictions or listed)  # what the other tool was trained on
    if not as_json:
        part = "all" if whole else f"the {split} split"
        title = f"{title} on {part} of {data.origin.labelled()}"
        _print_tables(title, result, data, scale, None if unknown else learner)
        return
    lists = result.lists
    print_json(
        {
            **result.figures,
            "split": "all" if whole else split,
            "ratings": len(result.truth),
            "unknown_users": None if unknown else result.unknown_users,
            "unknown_items": None if unknown else result.unknown_items,
            "trained_on": result.trained_on,
            "simulated": data.origin.simulated,
            **({} if result.liked is None else {"liked": scale.labels[result.liked]}),
            **(
                {
                    "rank": lists.rank,
                    "liked": scale.labels[lists.liked],
                    "leave_out": lists.leave_out,
                }
                if lists
                else {}
            ),
        }
    )


def _print_tables(
    title: str, result: "Evaluation", data: "Dataset", scale: "Scale", learner: str | None
) -> None:
    """`learner` is None if nothing tells what was trained on."""
    from ordrec_cli.evaluation.names import title_of
    from ordrec_cli.report.table import TextTable, as_text, figure

    counts = f"{len(result.truth):,} {'ratings' if data.events is None else 'pairs'}"
    if learner:
        counts += (
            f"; {learner} never saw the user of {result.unknown_users:,} and the item of "
            f"{result.unknown_items:,}"
        )
    if result.liked is not None:
        counts += f". The AUC is for a rating of {scale.labels[result.liked]} or above"
    if lists := result.lists:
        hit = f"a rating of {scale.labels[lists.liked]} or above" if len(scale) > 1 else "any event"
        if lists.rank:
            counts += f". Lists rank all {lists.items:,} items by `{lists.rank}`"
            counts += f", and a hit is {hit}"
            counts += "" if lists.leave_out == "rated" else f". {LEFT_OUT[lists.leave_out]}"
        else:
            counts += f". A hit is {hit}"
    titles = {name: title_of(name, scale.numeric) for name in result.sums}
    rows = [[titles[name], figure(name, value)] for name, value in result.metrics.items()]
    click.echo(
        as_text(TextTable(title, ["Metric", "Value"], rows, [*data.origin.caveats, f"{counts}."]))
    )
    if result.by:
        rows = [
            [one["slice"], f"{one['ratings']:,}", f"{one['users']:,}"]
            + [figure(name, one[name]) for name in titles]
            for one in result.slices
        ]
        headers = ["Slice", "Ratings", "Users", *titles.values()]
        click.echo("\n" + as_text(TextTable(f"By {result.by}", headers, rows)))
