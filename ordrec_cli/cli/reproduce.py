"""`ordrec reproduce`: an experiment's config to the paper's tables."""

import shlex
import sys
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ordrec_cli.cli import options
from ordrec_cli.cli.outputs import claim, hold, keep_private
from ordrec_cli.cli.progress import progress
from ordrec_cli.errors import OrdrecError

if TYPE_CHECKING:
    from ordrec_cli.experiment.results import Results
    from ordrec_cli.experiment.study import Job, Study

PAPER = ("netflix", "ymusic1", "ymusic2")


@click.command()
@click.argument("name", metavar="NAME|FILE.yaml")
@click.option(
    "--data",
    multiple=True,
    metavar="PATH",
    help="The ratings, if the config has none. For several data sets: NAME=PATH, repeated.",
)
@click.option(
    "--out",
    type=options.OUTPUT,
    metavar="DIR",
    help="For the report and the run cache.  [default: out/NAME]",
)
@click.option("--tune", is_flag=True, help="Search for settings on validation first.")
@click.option("--models", type=options.CommaList(str), help="Only these rows.")
@click.option("--factors", type=options.CommaList(int), help="Only these numbers of factors.")
@click.option(
    "--seeds",
    type=click.IntRange(1, 100),
    help="Training seeds to average over.  [default: the config's, or 1]",
)
@click.option(
    "--folds",
    type=int,
    metavar="K",
    help="Cross-validate: test every rating once, in K random folds. 1 keeps the data's split.",
)
@click.option(
    "--windows",
    type=int,
    metavar="K",
    help="Test on K successive periods of time, each after training on all that came before it.",
)
@click.option(
    "--write-parts",
    type=options.OUTPUT,
    metavar="DIR",
    help="Train nothing, and write DIR/DATA/FOLD/train.csv, validation.csv and test.csv for "
    "another tool.",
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
    seeds: int | None,
    folds: int | None,
    windows: int | None,
    write_parts: Path | None,
    assignments: tuple[str, ...],
    dry_run: bool,
    **where: Any,
) -> None:
    """Run an experiment, print the paper's tables and write a report.

    NAME is movielens-small or insteval, which need nothing more; movielens-100k, -1m, -10m or
    -20m, which are downloaded; or movietweetings, jester, coat, netflix, ymusic1, ymusic2, paper
    or log, which need --data. `study` also needs Surprise's predictions. The same command resumes
    after an interruption.
    """
    from ordrec_cli.experiment import datasets, outside
    from ordrec_cli.experiment.adapting import adapted
    from ordrec_cli.experiment.cache import RunCache, writing_nothing
    from ordrec_cli.experiment.folds import write_folds
    from ordrec_cli.experiment.reproduce import Reproduction
    from ordrec_cli.experiment.resources import Resources
    from ordrec_cli.report.folder import LISTING, check_report
    from ordrec_cli.report.forecast_table import forecast_table
    from ordrec_cli.report.table import as_text
    from ordrec_cli.system.files import check_folder

    if write_parts and dry_run:
        raise OrdrecError("Give --write-parts or --dry-run, not both.")
    resources, out = Resources(**where), out or Path("out", Path(name).stem)
    flags = {"factors": factors or None, "folds": folds, "windows": windows, "seeds": seeds}
    overrides = options.parse_assignments(assignments)
    overrides |= {key: value for key, value in flags.items() if value is not None}
    if dry_run:
        hold(writing_nothing())
    chosen = list(_choose(name, data, overrides, models, out))
    inputs = [file for one in chosen for file in one.inputs]
    for one in () if write_parts or dry_run else chosen:
        outside.check_present(one.experiment, one.predictions)
    if write_parts:
        check_folder(write_parts)
        keep_private(write_parts, inputs)
    elif not dry_run:
        claim(out / LISTING, inputs)  # which stands for the whole folder
        sliced = any(one.experiment.by for one in chosen)
        for folder in [out, *(out / one.name for one in chosen if one.study is not None)]:
            check_report(folder, sliced, tune, inputs)
    cache = RunCache.inside(out) if dry_run else hold(RunCache.in_use(out))

    runs = []
    for one in chosen:
        file = datasets.obtain(one.experiment, one.source, cache, one.asked, bool(write_parts))
        experiment = adapted(one.experiment, file.load())
        if not set(experiment.parts) <= set(file.parts):  # it is a log, whose lists use them all
            file = datasets.obtain(experiment, one.source, cache, one.asked)
        run = Reproduction(
            one.name,
            experiment,
            file,
            cache,
            resources,
            tune,
            experiment.seeds,
            one.predictions,
            one.study,
        )
        if write_parts:
            write_folds(run.folds, write_parts / one.name, inputs)
            click.echo(f"Wrote {len(run.folds)} fold(s) in {write_parts / one.name}.", err=True)
        elif dry_run:
            title = file.load().origin.labelled(experiment.title)
            click.echo(as_text(forecast_table(title, list(run.forecasts()))))
        else:
            runs.append((run, run.prepare()))  # every data set is checked before any trains
    results = []
    for run, untrained in runs:
        with progress() as update:
            results.append(run.run(untrained, update))
    if results:
        _report(results, out)


def _choose(
    name: str, data: tuple[str, ...], overrides: dict[str, Any], rows: list[str] | None, out: Path
) -> Iterator["Job"]:
    from ordrec_cli.experiment import config, datasets
    from ordrec_cli.experiment.study import load_study

    by_config: Mapping[str, Path | None] = _paper_data(data) if name == "paper" else {name: None}
    for config_name, given in by_config.items():
        study = load_study(config.find_config(config_name), overrides)
        sources = {config_name: given} if given else _sources(study, data)
        for one in study.experiments:
            try:
                yield study.job(one, sources.get(one), rows, out)
            except datasets.NoDataError as error:
                if study.title is None and (paper := study.experiments[one].paper):
                    raise OrdrecError(f"{error}{_simulating(paper, f'{paper} --data ')}") from error
                raise


def _report(results: list["Results"], out: Path) -> None:
    from ordrec_cli.report.folder import write_report
    from ordrec_cli.report.paper_tables import tables
    from ordrec_cli.report.table import as_text
    from ordrec_cli.system.access import without_folders

    command = shlex.join(["ordrec", *map(without_folders, sys.argv[1:])])
    click.echo("\n\n".join(map(as_text, tables(results))))
    write_report(results, out, command)
    for one in results:
        if one.study is not None:
            write_report([replace(one, study=None)], out / one.name, command)
    click.echo(f"Wrote the tables and report.html in {out}.", err=True)


def _sources(study: "Study", data: tuple[str, ...]) -> dict[str, Path]:
    """What --data gives, by the data set's name."""
    if study.title is None:
        if len(data) > 1:
            raise OrdrecError(
                "Give --data once. Only `paper` and a config with `datasets` take several."
            )
        return dict(zip(study.experiments, map(_existing, data), strict=False))
    if (given := _named_paths(data, study.experiments)) is None:
        raise OrdrecError(
            f"Write --data NAME=PATH, at most once for each of {', '.join(study.experiments)}."
        )
    return given


def _paper_data(data: tuple[str, ...]) -> dict[str, Path]:
    if not (given := _named_paths(data, PAPER)):
        raise OrdrecError(
            f"`reproduce paper` needs --data NAME=PATH once for each of {', '.join(PAPER)} that "
            "you have. `ordrec reproduce netflix` says where a data set is published."
            + _simulating("netflix", "paper --data netflix=")
        )
    return given


def _named_paths(data: tuple[str, ...], names: Collection[str]) -> dict[str, Path] | None:
    """In the order of `names`. None unless each word is NAME=PATH, with a name of its own."""
    given = dict(word.partition("=")[::2] for word in data)
    if len(given) < len(data) or set(given) - set(names) or "" in given.values():
        return None
    return {one: _existing(given[one]) for one in names if one in given}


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
