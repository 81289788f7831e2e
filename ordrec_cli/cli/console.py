"""What reaches the terminal: results on standard output; errors, warnings and notes on error."""

import json
import logging
import shlex
from typing import Any

import click

from ordrec_cli.cli.interrupt import ending_on_interrupt
from ordrec_cli.errors import OrdrecError, spelling


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            click.secho(f"WARNING: {record.getMessage()}", err=True, fg="yellow", bold=True)
        else:
            click.echo(record.getMessage(), err=True)


def as_flag(name: str, value: object) -> str:
    """An argument of the Python API as its twin on the command line."""
    if name == "settings":
        keys = []
        while isinstance(value, dict):
            ((key, value),) = value.items()
            keys.append(key)
        text = value if isinstance(value, str) else json.dumps(value)
        return f"--set {'.'.join(keys)}={text}" if keys else "--set"
    flag = f"--{name.replace('_', '-')}"
    return flag if value is None or value is True else f"{flag} {shlex.quote(str(value))}"


class ReportingGroup(click.Group):
    """The one place where the library's log and its errors become messages."""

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
