"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Command = Callable[..., Any]

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
EXISTING_PATH = click.Path(exists=True, path_type=Path)
OUTPUT = click.Path(path_type=Path)
SEED = click.IntRange(0, 2**32 - 1)

as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
threads = click.option(
    "--threads",
    type=click.IntRange(min=1),
    help="Threads to use. Results do not depend on it.  [default: every core]",
)


def model_settings(command: Command) -> Command:
    """The options that `chosen_settings` takes."""
    for option in reversed(
        [
            click.option("--model", help="ordrec, svdpp, multimf or rbm.  [default: ordrec]"),
            click.option("--factors", type=int, help="Latent factors.  [default: 50]"),
            click.option("--config", type=EXISTING_FILE, help="A YAML file of settings."),
            click.option(
                "--set",
                "assignments",
                multiple=True,
                metavar="KEY=VALUE",
                help="One setting, such as item_factors.rate=0.03. May be repeated.",
            ),
            click.option("--seed", type=SEED, help="Of the start and the order.  [default: 0]"),
        ]
    ):
        command = option(command)
    return command


def chosen_settings(
    config: Path | None, assignments: tuple[str, ...], **flags: object
) -> dict[str, Any]:
    """The file's settings, under those of --set, under the flags."""
    from ordrec_cli.errors import OrdrecError
    from ordrec_cli.settings import merged, parse_assignments, read_yaml

    from_file = read_yaml(config) if config else {}
    given = {name: value for name, value in flags.items() if value is not None}
    values = merged(from_file, parse_assignments(assignments), given)
    if "model" in from_file and from_file["model"] != values["model"]:
        raise OrdrecError(
            f"{config} holds settings for {from_file['model']}, not {values['model']}."
        )
    return values
