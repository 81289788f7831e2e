"""What reaches the terminal: results on standard output; errors, warnings and notes on error."""

import atexit
import gc
import io
import json
import logging
import os
import shlex
import sys
from collections.abc import Mapping
from functools import cache, partial
from typing import Any

import click

from ordrec_cli.cli.interrupt import ending_on_interrupt
from ordrec_cli.errors import OrdrecError, spelling
from ordrec_cli.system.streams import exact, printable_streams

IMPORTED_OBJECTS = 150_000  # about what a command's imports create


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            text = f"WARNING: {record.getMessage()}"  # which is printable already
            click.secho(text, exact(sys.stderr), fg="yellow", bold=True)
        else:
            click.echo(record.getMessage(), err=True)


def as_flag(name: str, value: object) -> str:
    """An argument of the Python API as its twin on the command line."""
    if name == "settings":
        keys = []
        while isinstance(value, dict):
            ((key, value),) = value.items()
            keys.append(key)
        text = value if isinstance(value, str) else json.dumps(value, default=str)
        return f"--set {'.'.join(keys)}={text}" if keys else "--set"
    flag = f"--{name.replace('_', '-')}"
    return flag if value is None or value is True else f"{flag} {shlex.quote(str(value))}"


def _as_flag_in(command: str, owners: Mapping[str, str], name: str, value: object) -> str:
    """As `as_flag`, saying where to find a flag that the running command lacks."""
    words = as_flag(name, value)
    owner = owners.get(words.split()[0])
    if (command, owner) == ("reproduce", "convert"):  # an experiment has these as keys
        return (
            f"--set data.{name}" if value is None else as_flag("settings", {"data": {name: value}})
        )
    return f"{words} (an option of `ordrec {owner}`)" if owner else words


@cache
def _spare_collections() -> None:
    """Python would search the imported libraries for garbage as they load, and again at exit."""
    usual = gc.get_threshold()
    gc.set_threshold(IMPORTED_OBJECTS)
    gc.callbacks.append(lambda *_: gc.set_threshold(*usual))  # only the first collection waits
    atexit.register(gc.freeze)


class ReportingGroup(click.Group):
    """The one place where the library's log and its errors become messages."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        running, command, rest = super().resolve_command(ctx, args)
        if running and command and not ctx.resilient_parsing:
            own = {flag for one in command.params for flag in one.opts}
            owners = {
                flag: name
                for name, other in [*self.commands.items()][::-1]  # so that the first one wins
                for one in other.params
                for flag in one.opts
                if flag not in own
            }
            spelling.set(partial(_as_flag_in, running, owners))  # plain values, for workers
        return running, command, rest

    def main(self, *args: Any, **options: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a console may lack a character
            sys.stdout.reconfigure(errors="backslashreplace")
        # Idle BLAS threads spin for 2^28 cycles by default, on the cores that the kernels need.
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
        _spare_collections()
        with printable_streams():
            return super().main(*args, **options)

    def invoke(self, ctx: click.Context) -> Any:
        log, handler = logging.getLogger("ordrec_cli"), _StandardError()
        log.setLevel(logging.INFO)
        log.addHandler(handler)
        in_python = spelling.set(as_flag)
        try:
            with ending_on_interrupt():
                return super().invoke(ctx)
        except OrdrecError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise  # click ends quietly when a reader such as `head` has seen enough
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{place}{error.strerror or error}.") from error
        except MemoryError as error:
            raise click.ClickException("Out of memory. Use fewer factors or workers.") from error
        finally:
            log.removeHandler(handler)
            spelling.reset(in_python)


def print_json(result: dict[str, Any]) -> None:
    click.echo(json.dumps(result, allow_nan=False))
