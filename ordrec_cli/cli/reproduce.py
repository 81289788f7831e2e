"""`ordrec reproduce`: an experiment's config to the paper's tables."""

from pathlib import Path

import click

from ordrec_cli.cli import options


@click.command()
@click.argument("name", metavar="NAME|FILE.yaml")
@click.option("--data", type=options.EXISTING_PATH, help="The ratings, if the config has none.")
@options.threads
def reproduce(name: str, data: Path | None, threads: int | None) -> None:
    """Run an experiment and print the paper's tables. Try movielens-small or insteval."""
    from ordrec_cli import machine
    from ordrec_cli.experiment import config, datasets
    from ordrec_cli.experiment.reproduce import reproduce
    from ordrec_cli.report.paper_tables import tables
    from ordrec_cli.report.table import as_text

    path = config.find_config(name)
    experiment = config.load_experiment(path)
    ratings = datasets.obtain(experiment, path.parent, data)
    results = reproduce(experiment, ratings, threads or machine.cores())
    click.echo("\n\n".join(as_text(table) for table in tables(results)))
