"""Progress on standard error: a bar with an ETA on a terminal, and plain lines elsewhere."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from ordrec_cli.errors import printable
from ordrec_cli.system.streams import exact

Update = Callable[[str, int, int], None]  # what is happening, steps done, steps in all
SECONDS_BETWEEN_LINES = 2


@contextmanager
def progress() -> Iterator[Update]:
    if not sys.stderr.isatty():
        yield _plain_lines()
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeRemainingColumn()
    console = Console(file=exact(sys.stderr))
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None)
        yield lambda text, done, total: bar.update(
            task, description=printable(text), completed=done, total=total
        )


def _plain_lines() -> Update:
    due = 0.0

    def update(text: str, done: int, total: int) -> None:
        nonlocal due
        if done and (time.monotonic() >= due or done == total):
            click.echo(text, err=True)
            due = time.monotonic() + SECONDS_BETWEEN_LINES

    return update
