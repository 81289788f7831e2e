"""What a command does about its outputs before the work, and undoes when it ends."""

import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TypeVar

import click
from click.core import ParameterSource

Held = TypeVar("Held")


def hold(resource: AbstractContextManager[Held]) -> Held:
    """Enter a context that lasts as long as the command."""
    return click.get_current_context().with_resource(resource)


def claim(
    output: Path,
    inputs: Iterable[Path | None],
    is_own: Callable[[Path], bool] | None = None,
    replaceable: Path | None = None,
) -> None:
    """Refuse an unsafe output, wait for its other writers, and keep new files private.

    `is_own` says whether the command may replace what it finds under its default name.
    `replaceable` is an input that the output may be.
    """
    from ordrec_cli.system.files import check_output, check_own
    from ordrec_cli.system.locks import locked

    sources = [path for path in inputs if path]
    check_output(output, sources)
    keep_private(output.parent, [*sources, replaceable])
    hold(locked(output))
    if is_own and (
        click.get_current_context().get_parameter_source("output") is ParameterSource.DEFAULT
    ):
        check_own(output, is_own, f"Name the output with -o. `-o {output}` would replace it.")


def keep_private(folder: Path, inputs: Iterable[Path | None]) -> None:
    """Close new files to whoever cannot read the inputs. By the umask, which workers inherit."""
    from ordrec_cli.system.access import withheld
    from ordrec_cli.system.files import real

    sources = [path.stat() for path in inputs if path and path.exists()]
    usual = os.umask(0o077)
    click.get_current_context().call_on_close(lambda: os.umask(usual))
    os.umask(usual | withheld(sources, real(folder)))
