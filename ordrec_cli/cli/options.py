"""Options that several commands share."""

import os
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ordrec_cli.errors import OrdrecError, refuse_url

if TYPE_CHECKING:
    from ordrec_cli.api import Recommender

Command = Callable[..., Any]


class _Existing(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not os.path.lexists(value):
            refuse_url(str(value))
        return super().convert(value, param, ctx)


EXISTING_FILE = _Existing(exists=True, dir_okay=False, path_type=Path)
EXISTING_PATH = _Existing(exists=True, path_type=Path)
OUTPUT = click.Path(path_type=Path)
SEED = click.IntRange(0, 2**32 - 1)

as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
threads = click.option(
    "--threads",
    type=click.IntRange(min=1),
    help="Threads to use. Results do not depend on it.  [default: every core]",
)


class CommaList(click.ParamType):  # type: ignore[type-arg]
    name = "a,b,..."

    def __init__(self, kind: type) -> None:
        self.each = click.types.convert_type(kind)

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        words = value.replace(",", " ").split() or self.fail("the list is empty.", param, ctx)
        return [self.each.convert(word, param, ctx) for word in words]


def assignments(what: str) -> Callable[[Command], Command]:
    return click.option(
        "--set", "assignments", multiple=True, metavar="KEY=VALUE", help=f"{what} May be repeated."
    )


def _together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


levels = click.option("--levels", metavar="F,D,C,B,A", help="The ordered scale, worst first.")
step = click.option("--step", type=float, help="Round ratings to multiples of this, halves up.")
missing = click.option(
    "--missing", metavar="V,...", help="Ratings that mean 'not rated'. '' is an empty cell."
)
duplicates = click.option(
    "--duplicates",
    type=click.Choice(["latest", "highest", "error"]),
    help="Which rating counts when a user rated an item twice.  "
    "[default: latest; highest for a log's actions; for a model, the rule of its data]",
)
wide = click.option("--wide", is_flag=True, help="The table has a row a user and a column an item.")
events = click.option(
    "--events",
    is_flag=True,
    help="Keep every row, with repeats and in order.  [default: with actions, or no rating]",
)
exposure = click.option(
    "--exposure",
    type=click.Choice(["chosen", "random"]),
    help="Whether the users chose these items, or were given them.  "
    "[default: random for a model with a sample, otherwise chosen]",
)
skip_bad_rows = click.option(
    "--skip-bad-rows", is_flag=True, help="Leave out and count unreadable rows."
)
table = _together(
    click.option(
        "--columns", metavar="user=U,item=I,...", help="Column names, or positions from 1."
    ),
    click.option("--delimiter", help="Such as ';', '::', tab or space.  [default: from the file]"),
    click.option(
        "--encoding", default="utf-8", show_default=True, help="Such as cp1252 or utf-16."
    ),
)
ratings_for_model = _together(table, wide, step, missing, duplicates, skip_bad_rows)
side_tables = _together(
    click.option("--users", type=EXISTING_PATH, help="A table of attributes, one row a user."),
    click.option("--items", type=EXISTING_PATH, help="A table of attributes, one row an item."),
)
user_table = click.option(
    "--users", "user_table", type=EXISTING_PATH, help="A table of attributes, one row a user."
)
item_table = click.option(
    "--items", type=EXISTING_PATH, help="A table of titles and attributes, one row an item."
)
rows_output = click.option(
    "-o",
    "--output",
    type=OUTPUT,
    metavar="FILE",
    help="A .csv, .tsv, .json, .jsonl, .parquet or .xlsx file.  [default: standard output]",
)

FILTERS = ("candidates", "exclude", "where", "max_per")  # those below that can shorten a list
item_filters = _together(
    click.option(
        "--min-support",
        type=click.IntRange(min=0),
        default=0,
        help="Only items with at least this many training ratings.",
    ),
    click.option(
        "--candidates",
        type=EXISTING_PATH,
        help="Only these items: ids or, for `recommend`, user,item pairs.",
    ),
    click.option("--exclude", type=EXISTING_PATH, help="Never these items, given likewise."),
    click.option(
        "--where",
        multiple=True,
        metavar="COLUMN=VALUE",
        help="Only items with this attribute, or with either of 'A|B'. Also !=, <, <=, > and >=, "
        "as in 'price<20'. May be repeated.",
    ),
    click.option(
        "--max-per",
        multiple=True,
        metavar="COLUMN=N",
        help="At most N items of a list share a value of this column. May be repeated.",
    ),
    click.option(
        "--diversity",
        type=float,
        default=0,
        metavar="0..1",
        help="How much it counts that an item is unlike those above it.",
    ),
    click.option(
        "--boost",
        multiple=True,
        metavar="COLUMN=VALUE:FACTOR",
        help="Raise these items' scores by a factor, or lower them by one below 1. "
        "May be repeated.",
    ),
    item_table,
)

resources = _together(
    click.option(
        "--workers",
        type=click.IntRange(min=1),
        help="Local processes.  [default: as many as cores and memory allow]",
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster instead."),
    click.option("--threads", type=click.IntRange(min=1), help="Threads for each run."),
    click.option("--dry-run", is_flag=True, help="Only count the runs, with time and memory."),
)

# The options that `chosen_settings` takes
model_settings = _together(
    click.option(
        "--model",
        help="ordrec, svdpp, multimf, rbm, bayes-ordrec, biases, or one that another package "
        "registers.  [default: ordrec; none for a log without levels]",
    ),
    click.option(
        "--factors",
        type=int,
        help="Latent factors.  [default: 50; for bayes-ordrec 14, or 30 on dense data]",
    ),
    click.option(
        "--use",
        metavar="time,attributes,context|none",
        help="What to learn from beside the ratings.  "
        "[default: all that the data has for bayes-ordrec, otherwise none]",
    ),
    click.option("--config", type=EXISTING_FILE, help="A YAML file of settings."),
    assignments("One setting, such as item_factors.rate=0.03."),
    click.option("--seed", type=SEED, help="Of the start and the order.  [default: 0]"),
)


def with_tables(
    model: "Recommender", users: Path | None, items: Path | None, encoding: str
) -> "Recommender":
    """The model with the tables of --users and --items."""
    model = model.with_users(users, encoding) if users else model
    return model.with_items(items, encoding) if items else model


def given(choices: dict[str, Any]) -> dict[str, Any]:
    """The options for reading that depart from their defaults."""
    from ordrec_cli.io.options import ReadOptions

    chosen = ReadOptions.of(choices)
    return {name: value for name, value in choices.items() if chosen.given(name)}


def parse_assignments(assignments: tuple[str, ...]) -> dict[str, Any]:
    """The values of --set: ("a.b=1",) as {"a": {"b": 1}}."""
    from ordrec_cli.system.settings import merged, nested
    from ordrec_cli.system.yaml_files import parse_yaml

    layers = []
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise OrdrecError(f"--set takes KEY=VALUE, such as decay=0.95, not {assignment!r}.")
        layers.append(nested(key.strip().split("."), parse_yaml(text, f"--set {key}")))
    return merged(*layers)


def chosen_settings(
    config: Path | None, assignments: tuple[str, ...], **flags: object
) -> dict[str, Any]:
    """The file's settings, under those of --set, under the flags."""
    from ordrec_cli.system.settings import merged

    from_file = {}
    if config:
        from ordrec_cli.system.yaml_files import read_yaml

        from_file = read_yaml(config)
    given = {name: value for name, value in flags.items() if value is not None}
    values = merged(from_file, parse_assignments(assignments) if assignments else {}, given)
    if "model" in from_file and from_file["model"] != values["model"]:
        raise OrdrecError(
            f"{config} holds settings for {from_file['model']}, not {values['model']}."
        )
    return values
