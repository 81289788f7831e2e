"""`ordrec tune`: data to a config with searched settings."""

from pathlib import Path
from typing import Any

import click

from ordrec_cli.cli import options
from ordrec_cli.cli.console import print_json
from ordrec_cli.cli.outputs import claim, hold
from ordrec_cli.cli.progress import progress
from ordrec_cli.errors import OrdrecError


@click.command()
@click.argument("source", metavar="DATA", type=options.EXISTING_PATH)
@click.option("-o", "--output", type=options.OUTPUT, default="tuned.yaml", show_default=True)
@options.wide
@options.missing
@options.side_tables
@options.model_settings
@click.option(
    "--metric",
    type=str.lower,
    help="rmse, mae, fcp, nll or ndcg.  [default: rmse; nll on a scale without numbers]",
)
@click.option(
    "--method",
    type=click.Choice(["grid", "optuna"], case_sensitive=False),
    help="Optuna can search any setting.  [default: grid; optuna if there are ranges]",
)
@click.option(
    "--grid",
    "--search",
    "grid",
    type=options.EXISTING_FILE,
    help="A YAML file of grids or ranges, and budgets.",
)
@click.option("--max-trials", type=int, help="The budget of runs.  [default: 200]")
@click.option("--sample-users", type=int, help="Search on this many users, chosen at random.")
@options.resources
@options.as_json
def tune(
    source: Path,
    output: Path,
    wide: bool,
    missing: str | None,
    users: Path | None,
    items: Path | None,
    method: str | None,
    grid: Path | None,
    max_trials: int | None,
    sample_users: int | None,
    workers: int | None,
    scheduler: str | None,
    threads: int | None,
    dry_run: bool,
    as_json: bool,
    **choices: Any,
) -> None:
    """Search for a model's best settings on DATA's validation split.

    The grid searches each type of parameter's rate and penalty, and Optuna also the factors and
    any other setting. Writes a config for `train --config`, and every trial beside it. The same
    command resumes after an interruption.
    """
    from dataclasses import asdict

    from ordrec_cli.experiment import search
    from ordrec_cli.experiment.cache import RunCache
    from ordrec_cli.experiment.config import load_search
    from ordrec_cli.experiment.forecast import run_memory, search_forecast
    from ordrec_cli.experiment.resources import Resources
    from ordrec_cli.experiment.tasks import DataFile
    from ordrec_cli.io.options import ReadOptions
    from ordrec_cli.models import model_class, resolve_settings
    from ordrec_cli.report.forecast_table import forecast_table
    from ordrec_cli.report.records import is_trials_csv, trials_csv
    from ordrec_cli.report.search_tables import summary_table
    from ordrec_cli.report.table import as_text
    from ordrec_cli.store.inputs import data_and_file, load_or_convert
    from ordrec_cli.system.files import check_output, check_own, write_text
    from ordrec_cli.training.columns import warn_of_lacking_parts

    resources, start = Resources(workers, threads, scheduler), choices["config"]
    settings = resolve_settings(options.chosen_settings(**choices), str(start or "Settings"))
    config = load_search(grid, method=method, max_trials=max_trials, sample_users=sample_users)
    search.check_config(config, [settings])
    largest = config.largest(settings)
    trials_path = output.with_name(f"{output.stem}.trials.csv")
    reading = ReadOptions(wide=wide, missing=missing, users=users, items=items)
    if dry_run:
        data, data_path = load_or_convert(source, reading, largest.uses), source
    else:
        inputs = [path for path in (source, start, grid, users, items) if path]
        claim(output, inputs, lambda path: is_trials_csv(trials_path) and _is_as_written(path))
        check_output(trials_path, inputs)
        check_own(trials_path, is_trials_csv, "Move it away, or name another output with -o.")
        cache = hold(RunCache.in_use(output.parent))
        data, keep_data = hold(data_and_file(source, output, reading, largest.uses))
        data_path = keep_data()
    warn_of_lacking_parts(data, largest)
    data_file = DataFile.of(data, data_path, largest.uses)
    title = f"{model_class(settings.model).title} on {data.origin.labelled()}"

    if dry_run:
        forecast = search_forecast("Search", data_file, settings, config, resources)
        if as_json:
            print_json(asdict(forecast))
        else:
            click.echo(as_text(forecast_table(title, [forecast])))
        return
    with progress() as update, resources.executor(run_memory(data, largest), update) as executor:
        found = search.search(data_file, settings, config, cache, executor)
    write_text(trials_path, trials_csv({settings.model: found}, data.origin))
    write_text(output, _as_yaml(found.settings))
    if as_json:
        print_json({"output": str(output), **asdict(found)})
    else:
        click.echo(as_text(summary_table(found, title, data.origin, data.scale.numeric)))
        click.echo(f"Wrote {output}, and every trial in {trials_path}.")


def _as_yaml(settings: object) -> str:
    import yaml

    return yaml.safe_dump(settings, sort_keys=False, default_flow_style=None)


def _is_as_written(path: Path) -> bool:
    """Whether a config is laid out as ours are: with rates in braces, and with no comments."""
    from ordrec_cli.system.yaml_files import read_yaml

    try:
        settings = read_yaml(path)
    except OrdrecError:
        return False
    return "model" in settings and path.read_bytes() == _as_yaml(settings).encode()
