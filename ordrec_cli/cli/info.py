"""`ordrec info`: what a data or model file holds."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Any

import click

from ordrec_cli.cli import options
from ordrec_cli.cli.console import print_json

if TYPE_CHECKING:
    from ordrec_cli.data.dataset import Dataset
    from ordrec_cli.trained import TrainedModel


LEFT_OUT = {
    "rated": "Lists leave out every item that the user has had",
    "liked": "Lists leave out only the items that the user has liked",
    "none": "Lists may hold any item that the user has had",
}


@click.command()
@click.argument("path", metavar="FILE.h5", type=options.EXISTING_FILE)
@click.option(
    "--user", metavar="ID", help="Show this user's scale in a model, and the typical one."
)
@options.as_json
def info(path: Path, user: str | None, as_json: bool) -> None:
    """Describe a data, model or calibration file."""
    import yaml

    from ordrec_cli.store import hdf5

    if user is not None:
        _show_scale(path, user, as_json)
        return
    with hdf5.reading(path, "data", "model", "calibration") as file:
        kind, version = file.kind, file.version
    facts: dict[str, Any] = {"kind": kind, "format_version": version}
    facts |= {"data": _of_data, "model": _of_model, "calibration": _of_calibration}[kind](path)
    if as_json:
        print_json(facts)
        return
    summary = "\n".join(facts.get("origin", {}).pop("summary", ()))
    text = yaml.safe_dump(facts, sort_keys=False, allow_unicode=True, default_flow_style=None)
    if summary:  # as a literal block, in which sentences need no quotes
        text += f"summary: |\n{indent(summary, '  ')}\n"
    click.echo(text, nl=False)


def _show_scale(path: Path, user: str, as_json: bool) -> None:
    from ordrec_cli import api
    from ordrec_cli.report.table import TextTable, as_text

    model = api.load(path)
    scale, origin = model.user_scale(user), model.trained.origin
    if as_json:
        print_json(scale | {"simulated": origin.simulated})
        return
    shares = ([f"{one:.1%}" for one in scale[key]] for key in ("shares", "typical_shares"))
    edges = (
        [*(f"{one:.2f}" for one in scale[key]), ""] for key in ("thresholds", "typical_thresholds")
    )
    table = TextTable(
        f"The scale of user {scale['user']} in {model.trained.model.title} on {origin.labelled()}",
        ["Level", "Share", "Typical share", "Threshold", "Typical threshold"],
        [list(row) for row in zip(model.levels, *shares, *edges, strict=True)],
        [f"Learned from {scale['ratings']:,} rating(s)."],
        [
            "A share is the probability of that level for an average item. A threshold parts a "
            "level from the next, and higher thresholds mean lower ratings. The typical ones are "
            f"the medians over {scale['users']:,} user(s)."
        ],
    )
    click.echo(as_text(table))


def report_written(
    data: "Dataset",
    output: Path | None,
    as_json: bool,
    first_line: int = 0,
    tables: Sequence[Path] = (),
) -> None:
    """What `convert` and `split` say of what they wrote: the summary from `first_line` on."""
    if data.origin.simulated:
        click.echo("These ratings are SIMULATED.", err=True)
    for caveat in data.origin.caveats:
        click.echo(caveat, err=True)
    if as_json:
        written: dict[str, Any] = {"output": output and str(output)}
        written |= {"csv": [*map(str, tables)]} if tables else {}
        print_json({**written, **_facts(data), "summary": data.origin.summary})
    else:
        files = ", ".join(str(path) for path in (output, *tables) if path)
        click.echo("\n".join([*data.origin.summary[first_line:], f"Wrote {files}."]))


def choice_facts(trained: "TrainedModel") -> dict[str, Any] | None:
    """The ranker's size and chosen settings, if there is one."""
    return trained.ranker.facts(trained.scale) if trained.ranker else None


def feature_facts(trained: "TrainedModel") -> dict[str, Any]:
    """What the model learned from beside the ratings."""
    features = trained.model.shape.features
    return {
        "used": {
            "time": features.now is not None,
            "context": list(trained.context),
            "user_attributes": [one.title for one in features.user_attributes],
            "item_attributes": [one.title for one in features.item_attributes],
        },
        "left_out": trained.left_out,
        "explained": {name: round(float(x), 4) for name, x in trained.explained.items()},
    }


def feature_lines(trained: "TrainedModel") -> list[str]:
    facts = feature_facts(trained)
    used = [
        name if found is True else f"{name.replace('_', ' ')} ({', '.join(found)})"
        for name, found in facts["used"].items()
        if found
    ]
    lines = [f"Used {'; '.join(used)}."] if used else []
    lines += [f"Left out {name}: {reason}." for name, reason in facts["left_out"].items()]
    if shares := sorted(facts["explained"].items(), key=lambda pair: -pair[1]):
        lines.append("Shares of the variance of the scores:")
        lines += [f"  {share:6.1%}  {name}" for name, share in shares]
    return lines


def _facts(data: "Dataset") -> dict[str, Any]:
    from ordrec_cli.data.arrays import count_values
    from ordrec_cli.evaluation.summary import describe, describe_columns

    facts = asdict(describe(data)) | describe_columns(data)
    if data.events is not None:
        counts = count_values(data.events.parts, len(data.splits)).tolist()
        facts["events"] = dict(zip(data.splits, counts, strict=True))
    return facts


def _of_data(path: Path) -> dict[str, Any]:
    from ordrec_cli.store.data import load_data

    return _facts(load_data(path))


def _of_model(path: Path) -> dict[str, Any]:
    from ordrec_cli.store.model import load_model

    trained = load_model(path)
    return {
        "model": trained.model.settings.model,
        "trained": trained.trained_at,
        "updated": trained.updated_at,
        "users": len(trained.users),
        "items": len(trained.items),
        "levels": trained.scale.values or trained.scale.labels,
        "epochs": trained.training.epochs,
        "fit_on": trained.training.fit_on,
        "diagnostics": trained.diagnostics,
        "settings": trained.model.settings.model_dump(exclude={"model"}),
        "choice": choice_facts(trained),
        "sample": len(trained.sample),
        "leave_out": trained.leave_out,
        "user_columns": list(trained.user_table.columns) if trained.user_table else [],
        "item_columns": list(trained.item_table.columns) if trained.item_table else [],
        **feature_facts(trained),
        "data_fingerprint": trained.data_fingerprint,
        "origin": asdict(trained.origin),
    }


def _of_calibration(path: Path) -> dict[str, Any]:
    from ordrec_cli.store.calibration import load_calibration

    found = load_calibration(path)
    return {
        "users": len(found.users),
        "levels": found.scale.values or found.scale.labels,
        "penalties": dict(zip(("first_threshold", "gaps"), found.penalties.tolist(), strict=True)),
    }
