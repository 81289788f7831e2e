"""The server's processes: their start, their watch on the model file, and their end."""

import json
import multiprocessing
import os
import shutil
import signal
import socket
import tempfile
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import Context
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from starlette.types import ASGIApp

from ordrec_cli.api.live import Live
from ordrec_cli.errors import OrdrecError, logger, option
from ordrec_cli.server import metrics
from ordrec_cli.server.app import make_app
from ordrec_cli.server.guard import is_loopback
from ordrec_cli.server.replies import WarningsToCaller

log = logger(__name__)

SETTINGS = "ORDREC_WORKER_SETTINGS"  # the environment is uvicorn's only way to a worker
SECONDS_BETWEEN_LOOKS = 1
SECONDS_TO_FINISH = 10
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"dated": {"format": "%(asctime)s %(levelname)s: %(message)s"}},
    "handlers": {"errors": {"()": WarningsToCaller, "formatter": "dated"}},
    "loggers": {
        "ordrec_cli": {"handlers": ["errors"], "level": "WARNING", "propagate": False},
        "uvicorn": {"handlers": ["errors"], "level": "WARNING", "propagate": False},
        __name__: {"level": "INFO"},
    },
}


def serve(
    model: Path, host: str, port: int, store: str | None, key_file: Path | None, workers: int
) -> None:
    """Answer until SIGINT or SIGTERM, and then finish the requests that have begun."""
    key = None if key_file is None else _read_key(key_file)
    if key is None and not is_loopback(host):
        raise OrdrecError(
            f"Other machines could reach {option('host', host)}, so it needs {option('key_file')}. "
            "Make one with: openssl rand -hex 32 > key.txt"
        )
    port = _free_port(host, port)
    live = Live(model, store)  # here, so that a mistake is told once and before any worker starts
    log.info(f"Serving {model} at http://{f'[{host}]' if ':' in host else host}:{port}/")

    def run(app: ASGIApp | str) -> None:
        # In a new context, messages name a request's options as Python does, and not as flags.
        Context().run(
            uvicorn.run,
            app,
            factory=isinstance(app, str),
            host=host,
            port=port,
            workers=workers,
            lifespan="on",
            ws="none",
            log_config=LOGGING,
            access_log=False,  # it would keep the ids of forgotten users
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=SECONDS_TO_FINISH,
            timeout_worker_healthcheck=60,  # a busy machine is slow to start one
        )

    if workers == 1:
        return run(_watched(live, key))
    live.close()
    del live
    # In memory where possible, since counting in a mapped file on a full disk ends the process.
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="ordrec-metrics-", dir=memory) as folder:
        os.environ[metrics.SHARED_FOLDER] = folder
        os.environ[SETTINGS] = json.dumps([str(model), store, key])
        return run(f"{__name__}:worker")


def worker() -> ASGIApp:
    model, store, key = json.loads(os.environ[SETTINGS])
    return _watched(Live(model, store), key)


def _read_key(path: Path) -> str:
    words = path.read_text(encoding="utf-8-sig", errors="replace").split()
    if len(words) != 1 or not (words[0].isascii() and words[0].isprintable()):
        raise OrdrecError(f"{path} must hold only the key, as ASCII characters without spaces.")
    return words[0]


def _free_port(host: str, port: int) -> int:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port), family=family) as trial:
            return int(trial.getsockname()[1])
    except OSError as error:
        raise OrdrecError(
            f"Cannot listen: {error.strerror}. Give another {option('port')} or {option('host')}."
        ) from error


def _watched(live: Live, key: str | None) -> ASGIApp:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        ended = threading.Event()
        watcher = threading.Thread(target=_watch, args=(live, ended), daemon=True)
        watcher.start()
        try:
            yield
        finally:
            ended.set()
            watcher.join()
            live.close()

    return make_app(live, key, lifespan)


def _watch(live: Live, ended: threading.Event) -> None:
    parent, had_store = multiprocessing.parent_process(), True
    while not ended.wait(SECONDS_BETWEEN_LOOKS):
        if parent and not parent.is_alive():  # or its workers would hold the port for ever
            shutil.rmtree(os.environ[metrics.SHARED_FOLDER], ignore_errors=True)
            return signal.raise_signal(signal.SIGTERM)
        try:
            live.refresh()
            about = live.about()
            metrics.MODEL_REFUSED.set(about["load_error"] is not None)
            metrics.STORE_AVAILABLE.set(has_store := about["store_available"])
            if has_store != had_store:  # a request that notices first tells only its caller
                log.warning("The store is back." if has_store else "The store is lost.")
            had_store = has_store
        except Exception:  # the next file may be sound
            log.exception("Could not look for a new model.")
    return None
