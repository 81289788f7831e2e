"""`ordrec predict`: pairs of a user and an item to distributions."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ordrec_cli.cli import options
from ordrec_cli.cli.outputs import claim
from ordrec_cli.errors import logger, option

if TYPE_CHECKING:
    from ordrec_cli.models.exposure import Exposure
    from ordrec_cli.serving.columns import Columns
    from ordrec_cli.trained import TrainedModel

log = logger(__name__)


@click.command()
@click.argument("model_path", metavar="MODEL", type=options.EXISTING_FILE)
@click.argument("pairs", metavar="PAIRS", type=options.EXISTING_PATH)
@click.option(
    "--at-least", metavar="LEVEL", help="Add the probability of this rating or a higher one."
)
@click.option(
    "--interval",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="0.8",
    help="Add the lower and the upper level of a range that holds the rating with at least this "
    "probability.",
)
@click.option(
    "--margin",
    type=click.FloatRange(min=0),
    help="Add the probability that the prediction misses by more than this.",
)
@options.exposure
@options.user_table
@options.item_table
@options.rows_output
@options.table
@options.wide
@options.threads
def predict(
    model_path: Path,
    pairs: Path,
    at_least: str | None,
    interval: float | None,
    margin: float | None,
    exposure: "Exposure | None",
    user_table: Path | None,
    items: Path | None,
    output: Path | None,
    threads: int | None,
    **table: Any,
) -> None:
    """Predict each row of PAIRS, a table of users and items, in its order.

    PAIRS may also have the time and the context columns, for a model that uses them.
    With a MODEL from `ordrec calibrate`, PAIRS also needs the other recommender's score.
    """
    from ordrec_cli import api
    from ordrec_cli.api.reading import schema_of
    from ordrec_cli.api.recommender import predicted_columns
    from ordrec_cli.io.options import ReadOptions
    from ordrec_cli.io.readers.schema import NO_SCHEMA
    from ordrec_cli.io.readers.scores import read_pairs
    from ordrec_cli.io.writers.output import check_format, write_blocks
    from ordrec_cli.store import hdf5

    if output:
        claim(output, [model_path, pairs, user_table, items])
        check_format(output)
    with hdf5.reading(model_path, "model", "calibration") as file:
        scored = file.kind == "calibration"
    model = api.load_calibrator(model_path) if scored else api.load(model_path, threads)

    predicted: Callable[..., Columns] = model.predict_columns
    schema = NO_SCHEMA
    if isinstance(model, api.Recommender):
        model = options.with_tables(model, user_table, items, table["encoding"])
        predicted, schema = (
            partial(predicted_columns, model, exposure=exposure),
            schema_of(model.trained),
        )
    elif exposure:
        raise click.UsageError("A calibration has no sample. Leave out --exposure.")
    elif user_table or items:
        raise click.UsageError("A calibration uses no attributes. Leave out --users and --items.")
    predicted = partial(predicted, at_least=at_least, interval=interval, margin=margin)
    predicted(*[[]] * (3 if scored else 2))  # refuses those options before a long table is read

    def is_known(user: str, item: str) -> bool:
        row: list[Any] = [[user], [item], [0.0]] if scored else [[user], [item]]
        return bool(predicted(*row)["known"][0])

    def blocks() -> Iterator["Columns"]:
        count = known = described = 0
        fits = partial(check_format, output)
        for batch in read_pairs(pairs, ReadOptions.of(table), scored, is_known, fits, schema):
            yield (block := predicted(*batch))
            count, known = count + len(block["known"]), known + int(block["known"].sum())
            if isinstance(model, api.Recommender):
                described += _described(model.trained, block)
        summary = f"{count - known:,} of {count:,} pairs have a user or an item new to the model."
        if described and isinstance(model, api.Recommender):
            features = model.trained.model.shape.features
            summary += f" For {described:,} of them, the side tables have its attributes"
            uses = features.user_attributes or features.item_attributes
            summary += (
                "." if uses else f", which only a model with {option('use', 'attributes')} uses."
            )
        if 2 * (known + described) < count:
            log.warning(
                f"{summary} Are the columns the right way round, and the ids spelled alike?"
            )
        elif known < count:
            log.info(summary)

    write_blocks(blocks(), output)


def _described(trained: "TrainedModel", block: "Columns") -> int:
    """The pairs that are not known, and in which each id has ratings or a row in a side table."""
    from ordrec_cli.data.ids import UNKNOWN

    placed = ~block["known"]
    for ids, own, support, table in (
        (block["user"], trained.users, trained.user_support, trained.user_table),
        (block["item"], trained.items, trained.item_support, trained.item_table),
    ):
        listed = table is not None and table.ids.numbers(ids[placed]) != UNKNOWN
        placed[placed.copy()] = (support[own.numbers(ids[placed])] > 0) | listed
    return int(placed.sum())
