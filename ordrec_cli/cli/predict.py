"""`ordrec predict`: pairs of a user and an item to distributions."""

import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click

from ordrec_cli.cli import options

log = logging.getLogger(__name__)


@click.command()
@click.argument("model_path", metavar="MODEL", type=options.EXISTING_FILE)
@click.argument("pairs", metavar="PAIRS", type=options.EXISTING_PATH)
@options.rows_output
@options.table
@options.wide
@options.threads
def predict(
    model_path: Path, pairs: Path, output: Path | None, threads: int | None, **table: Any
) -> None:
    """Predict each row of PAIRS, a table of users and items, in its order.

    With a MODEL from `ordrec calibrate`, PAIRS also needs the other recommender's score.
    """
    from ordrec_cli import api
    from ordrec_cli.io.options import ReadOptions
    from ordrec_cli.io.output import check_format, write_blocks
    from ordrec_cli.io.scores import read_pairs
    from ordrec_cli.serving.columns import Columns
    from ordrec_cli.store import hdf5
    from ordrec_cli.system.files import check_output

    if output:
        check_output(output, [model_path, pairs])
        check_format(output)
    with hdf5.reading(model_path, "model", "calibration") as file:
        scored = file.kind == "calibration"
    model = api.load_calibrator(model_path) if scored else api.load(model_path, threads)

    def is_known(user: str, item: str) -> bool:
        row: list[Any] = [[user], [item], [0.0]] if scored else [[user], [item]]
        return bool(model.predict_columns(*row)["known"][0])

    def blocks() -> Iterator[Columns]:
        count = known = 0
        fits = partial(check_format, output)
        for batch in read_pairs(pairs, ReadOptions.of(table), scored, is_known, fits):
            yield (block := model.predict_columns(*batch))
            count, known = count + len(block["known"]), known + int(block["known"].sum())
        summary = f"{count - known:,} of {count:,} pairs have a user or an item new to the model."
        if 2 * known < count:
            log.warning(
                f"{summary} Are the columns the right way round, and the ids spelled alike?"
            )
        elif known < count:
            log.info(summary)

    write_blocks(blocks(), output)
