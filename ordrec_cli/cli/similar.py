"""`ordrec similar`: the items most like given ones."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ordrec_cli.cli import options
from ordrec_cli.cli.outputs import claim

if TYPE_CHECKING:
    from ordrec_cli.serving.columns import Columns


@click.command()
@click.argument("model_path", metavar="MODEL", type=options.EXISTING_FILE)
@click.argument("more_ids", metavar="", nargs=-1)
@click.option("--item", "ids", multiple=True, metavar="ID...", help="One item, or several.")
@click.option("--all", "everything", is_flag=True, help="Every item of the model.")
@click.option("--top", type=click.IntRange(min=1), default=10, show_default=True)
@options.item_filters
@click.option("--encoding", default="utf-8", show_default=True, help="Of the files of items.")
@options.rows_output
@options.threads
def similar(
    model_path: Path,
    more_ids: tuple[str, ...],
    ids: tuple[str, ...],
    everything: bool,
    items: Path | None,
    encoding: str,
    output: Path | None,
    threads: int | None,
    **choices: Any,
) -> None:
    """List the items that are most like --item, or like each of --all."""
    from ordrec_cli import api
    from ordrec_cli.io.writers.output import check_format, write_blocks
    from ordrec_cli.serving.similar import fewest_rows

    if bool(ids) == everything or (more_ids and not ids):
        raise click.UsageError("Give one of --item ID and --all.")
    if output:
        claim(output, [model_path, items, choices["candidates"], choices["exclude"]])
        check_format(output)
    model = api.load(model_path, threads)
    if items:
        model = model.with_items(items, encoding)
    named = [*ids, *more_ids] or None
    if not any(choices[name] for name in options.FILTERS):
        rows = fewest_rows(model.trained, named, choices["top"], choices["min_support"])
        check_format(output, rows)
    write_blocks(model.similar_blocks(named, encoding=encoding, **choices), output, _on_terminal)


def _on_terminal(block: "Columns") -> "Columns":
    names = ("item", "title", "rank", "similar_item", "similar_title", "score")
    return {name: block[name] for name in names if name in block}
