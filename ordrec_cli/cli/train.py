"""`ordrec train`: data to a model file."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ordrec_cli.cli import options
from ordrec_cli.cli.console import print_json
from ordrec_cli.cli.info import LEFT_OUT, choice_facts, feature_facts, feature_lines
from ordrec_cli.cli.outputs import claim, hold
from ordrec_cli.cli.progress import progress

if TYPE_CHECKING:
    from ordrec_cli.data.columns import Part
    from ordrec_cli.trained import FitOn
    from ordrec_cli.training.epochs import Run

BAYES_SUGGESTED_UP_TO = 5_000_000  # ratings, on which it trains in a few minutes

_FINDINGS = {
    "rated": "users seldom come back to one",
    "liked": "users go on to like what they have seen, but seldom like it twice",
    "none": "users come back to what they like",
}


@click.command()
@click.argument("source", metavar="DATA", type=options.EXISTING_PATH)
@click.option("-o", "--output", type=options.OUTPUT, default="model.h5", show_default=True)
@options.events
@options.wide
@options.missing
@options.side_tables
@click.option(
    "--split",
    metavar="RULE",
    help="How to split a table, as in `ordrec convert`. `none` trains on all of it.",
)
@options.model_settings
@click.option(
    "--epochs",
    type=click.IntRange(min=1),
    help="Train for exactly this many.  [default: the best number on validation]",
)
@click.option(
    "--fit-on",
    type=click.Choice(["train", "train+validation", "all"]),
    default="train",
    show_default=True,
    help="Wider sets are refitted for the epochs that validation chose.",
)
@click.option(
    "--choice",
    metavar="auto|none|NAME",
    default="auto",
    show_default=True,
    help="The ranker that `recommend --rank best` uses: the blend, none, popularity, or "
    "one that another package registers.",
)
@click.option(
    "--sample",
    type=options.EXISTING_PATH,
    help="At least 100 ratings of items that were drawn at random, to correct the probabilities.",
)
@options.threads
@options.as_json
def train(
    source: Path,
    output: Path,
    events: bool,
    wide: bool,
    missing: str | None,
    users: Path | None,
    items: Path | None,
    split: str | None,
    epochs: int | None,
    fit_on: "FitOn",
    choice: str,
    sample: Path | None,
    threads: int | None,
    as_json: bool,
    **choices: Any,
) -> None:
    """Train a model on DATA: a data file, or a table to convert with the defaults."""
    from ordrec_cli import api
    from ordrec_cli.evaluation.metrics import metric_title
    from ordrec_cli.io.options import ReadOptions
    from ordrec_cli.models import resolve_settings
    from ordrec_cli.store import hdf5
    from ordrec_cli.store.inputs import data_and_file

    config = choices["config"]
    given = options.chosen_settings(**choices)
    settings = resolve_settings(given, str(config or "Settings"))
    claim(output, [source, config, users, items, sample], lambda path: hdf5.holds("model", path))
    reading = ReadOptions(
        events=events, wide=wide, missing=missing, users=users, items=items, split=split
    )
    # Every model keeps the side tables, and the ranker takes the order of the times.
    parts: list[Part] = [*settings.uses, "attributes"]
    parts += [] if choice == "none" else ["time"]
    data, keep_data = hold(data_and_file(source, output, reading, parts))
    with progress() as update:
        model = api.fit(
            data,
            epochs=epochs,
            fit_on=fit_on,
            choice=choice,
            sample=sample,
            threads=threads,
            progress=update,
            observe=lambda run: update(_status(run), run.epoch, run.limit),
            settings=given,
        )
    data_path = keep_data()
    model.save(output, data_path)

    trained = model.trained
    history, settings = trained.training, trained.model.settings
    score = history.validation[history.epochs - 1] if history.validation else None
    chosen = choice_facts(trained)
    if as_json:
        print_json(
            {
                "output": str(output),
                "data": str(data_path),
                "model": settings.model,
                "factors": settings.factors,
                "fit_on": fit_on,
                "epochs": history.epochs,
                "seconds_per_epoch": history.seconds_per_epoch,
                "validation": {} if score is None else {history.metric: score},
                "diagnostics": trained.diagnostics,
                "choice": chosen,
                "sample": len(trained.sample),
                "leave_out": trained.leave_out,
                **feature_facts(trained),
            }
        )
        return
    if has_levels := trained.has_levels:
        click.echo(
            f"{trained.model.title}, {settings.factors} factors, fitted on {fit_on}: "
            f"{history.epochs} epochs of {history.seconds_per_epoch:.3g} s."
        )
    if score is not None:
        click.echo(f"Validation {metric_title(history.metric, data.scale.numeric)}: {score:.4f}")
    for name, value in trained.diagnostics.items():
        click.echo(f"{name}: {value:.4g}")
    for line in feature_lines(trained):
        click.echo(line)
    if chosen and trained.ranker:
        values = [f"{name.replace('_', ' ')} {_spelled(one)}" for name, one in chosen.items()]
        click.echo(f"{trained.ranker.title}, for lists: {'; '.join(values)}.")
    if trained.histories.events is not None:
        click.echo(f"{LEFT_OUT[trained.leave_out]}, since {_FINDINGS[trained.leave_out]}.")
    if trained.correction:
        click.echo(f"Corrected for random items by a sample of {len(trained.sample):,} ratings.")
    click.echo(f"Wrote {output}.")
    if (
        has_levels
        and data.events is None
        and "model" not in given
        and len(data.train) <= BAYES_SUGGESTED_UP_TO
    ):
        click.echo("--model bayes-ordrec is usually more accurate, and needs no tuning.", err=True)


def _spelled(value: object) -> str:
    return ", ".join(value) if isinstance(value, list) else "none" if value is None else str(value)


def _status(run: "Run") -> str:
    text = f"Epoch {run.epoch} of {'' if run.exact else 'at most '}{run.limit}"
    return f"{text}: validation {run.metric} {run.scores[-1]:.4f}" if run.scores else text
