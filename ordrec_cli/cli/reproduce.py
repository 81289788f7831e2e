"""`ordrec reproduce`: an experiment's config to the paper's tables."""

import shlex
import sys
from pathlib import Path
from typing import Any

import click

from ordrec_cli.cli import options
from ordrec_cli.cli.progress import progress
from ordrec_cli.errors import OrdrecError

PAPER = ("netflix", "ymusic1", "ymusic2")


@click.command()
@click.argument("name", metavar="NAME|FILE.yaml")
@click.option(
    "--data",
    multiple=True,
    metavar="PATH",
    help="The ratings, if the config has none. For `paper`: NAME=PATH, repeated.",
)
@click.option(
    "--out",
    type=options.OUTPUT,
    metavar="DIR",
    help="For the report and the run cache.  [default: out/NAME]",
)
@click.option("--tune", is_flag=True, help="Search rates and penalties on validation first.")
@click.option("--models", type=options.CommaList(str), help="Only these rows.")
@click.option("--factors", type=options.CommaList(int), help="Only these numbers of factors.")
@click.option(
    "--seeds",
    type=click.IntRange(1, 100),
    default=1,
    show_default=True,
    help="Training seeds to average over.",
)
@options.assignments("A key of the config, such as held_out_pairs=true.")
@options.resources
def reproduce(
    name: str,
    data: tuple[str, ...],
    out: Path | None,
    tune: bool,
    models: list[str] | None,
    factors: list[int] | None,
    seeds: int,
    assignments: tuple[str, ...],
    dry_run: bool,
    **where: Any,
) -> None:
    """Run an experiment, print the paper's tables and write a report.

    NAME is movielens-small or insteval, which need nothing more; movielens-100k, -1m, -10m or
    -20m, which are downloaded; or movietweetings, jester, netflix, ymusic1, ymusic2 or paper,
    which need --data. The same command resumes after an interruption.
    """
    from ordrec_cli.experiment import config, datasets
    from ordrec_cli.experiment.cache import RunCache
    from ordrec_cli.experiment.reproduce import Reproduction
    from ordrec_cli.experiment.resources import Resources
    from ordrec_cli.report.folder import FILE_NAMES, write_report
    from ordrec_cli.report.forecast_table import forecast_table
    from ordrec_cli.report.paper_tables import tables
    from ordrec_cli.report.table import as_text
    from ordrec_cli.system.files import check_output

    resources = Resources(**where)
    overrides = options.parse_assignments(assignments) | ({"factors": factors} if factors else {})
    chosen = []
    for one, given in _data_by_experiment(name, data).items():
        path = config.find_config(one)
        experiment = config.load_experiment(path, overrides)
        if models:
            experiment = config.with_rows(experiment, models)
        try:
            source = datasets.locate(experiment, path.parent, given)
        except datasets.NoDataError as error:
            if paper := experiment.paper:
                raise OrdrecError(f"{error}{_simulating(paper, f'{paper} --data ')}") from error
            raise
        chosen.append((path, experiment, source, datasets.asked_keys(path, overrides, given)))
    out = out or Path("out", Path(name).stem)
    cache = RunCache.inside(out)
    inputs = [file for path, _, source, _ in chosen for file in (path, source) if file]
    for file_name in FILE_NAMES:
        check_output(out / file_name, inputs)

    results = []
    for path, experiment, source, asked in chosen:
        data_file = datasets.obtain(experiment, source, cache, asked)
        run = Reproduction(path.stem, experiment, data_file, cache, resources, tune, seeds)
        if dry_run:
            title = data_file.load().origin.labelled(experiment.title)
            click.echo(as_text(forecast_table(title, list(run.forecasts()))))
            continue
        with progress() as update:
            results.append(run.run(update))
    if results:
        click.echo("\n\n".join(map(as_text, tables(results))))
        write_report(results, out, shlex.join(["ordrec", *sys.argv[1:]]))
        click.echo(f"Wrote the tables and report.html in {out}.", err=True)


def _data_by_experiment(name: str, data: tuple[str, ...]) -> dict[str, Path | None]:
    if name != "paper":
        if len(data) > 1:
            raise OrdrecError("Give --data once. Only `reproduce paper` takes several.")
        return {name: _existing(data[0]) if data else None}
    given = dict(word.partition("=")[::2] for word in data)
    if not given or len(given) < len(data) or set(given) - set(PAPER) or "" in given.values():
        raise OrdrecError(
            f"`reproduce paper` needs --data NAME=PATH once for each of {', '.join(PAPER)} that "
            "you have. `ordrec reproduce netflix` says where a data set is published."
            + _simulating("netflix", "paper --data netflix=")
        )
    return {one: _existing(given[one]) for one in PAPER if one in given}


def _simulating(name: str, words_before_path: str) -> str:
    return (
        f"\nTo try a simulated copy:\n  ordrec simulate {name} -o simulated-{name}"
        f"\n  ordrec reproduce {words_before_path}simulated-{name}"
    )


def _existing(text: str) -> Path:
    # A shell leaves the ~ of NAME=~/data alone.
    if not (path := Path(text).expanduser()).exists():
        raise OrdrecError(f"--data {text} does not exist.")
    return path
