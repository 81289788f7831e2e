"""`ordrec serve`: live lists over HTTP."""

import signal
from typing import Any

import click

from ordrec_cli.cli import options

EXTRA = {"fastapi", "orjson", "prometheus_client", "sqlalchemy", "starlette", "uvicorn"}


@click.command()
@click.argument("model", metavar="MODEL", type=options.EXISTING_FILE)
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on. Any but the loopback address needs --key-file.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
    help="0 takes any free one.",
)
@click.option(
    "--store", metavar="URL", help="The database for events. By default, SQLite beside the model."
)
@click.option(
    "--key-file",
    type=options.EXISTING_FILE,
    help="A file with the key that every request must send, as 'Authorization: Bearer KEY'.",
)
@click.option(
    "--workers",
    type=click.IntRange(1, 256),
    default=1,
    show_default=True,
    help="Processes that answer. Each holds the model.",
)
def serve(**choices: Any) -> None:
    """Serve lists over HTTP, learn from each event, and show a page to try them on."""
    try:
        from ordrec_cli.server import workers
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in EXTRA:
            raise
        raise click.ClickException(
            "Serving needs the extra `serve`. Install it with: pip install 'ordrec[serve]'"
        ) from error
    # Other commands are ended soon after a signal. This one first finishes its requests.
    signal.set_wakeup_fd(-1)
    workers.serve(**choices)
