"""Small models, and `ordrec serve` as a real process on a free port of the loopback address."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
from planted import planted_data, rows_of
from shop import shop_rows

import ordrec_cli

KEY = "a-key-for-tests"
MARKUP = "<img src=x onerror=alert(1)>"  # a user's id, and the start of every fifth title
PATIENCE = 120  # seconds, which only a fault uses up


def train_films(path, factors=4):
    rows = [row for split in planted_data(120, 60, 30).splits.values() for row in rows_of(split)]
    ratings = [(f"u{user}" if user else MARKUP, f"i{item}", n + 1) for user, item, n in rows]
    films = {
        "item": [f"i{n}" for n in range(60)],
        "title": [f"{MARKUP * (n % 5 == 0)}The film number {n}" for n in range(60)],
        "genres": [("Comedy", "Drama", "Comedy|Horror")[n % 3] for n in range(60)],
        "price": [5.5 + n % 30 for n in range(60)],
    }
    data = ordrec_cli.load_ratings(ratings, items=films)
    ordrec_cli.fit(data, factors=factors, epochs=3, threads=1).save(path)
    return path


def train_log(path):
    """From a log without levels."""
    users, items, _, times = map(list, zip(*shop_rows(), strict=True))
    data = ordrec_cli.load_ratings({"user": users, "item": items, "time": times})
    ordrec_cli.fit(data, threads=1).save(path)
    return path


def eventually(condition):
    end = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < end
        time.sleep(0.05)
    return found


class Server(httpx.Client):
    def __init__(self, process, log):
        self.process, self.log = process, log
        self.url = eventually(self._address)[0]
        # A new connection for each request, so that they spread over the workers
        limits = httpx.Limits(max_keepalive_connections=0)
        super().__init__(base_url=self.url, trust_env=False, timeout=PATIENCE, limits=limits)
        eventually(lambda: self._address() and self.is_up())

    def _address(self):
        assert self.process.poll() is None, self.log.read_text()
        return re.search(r"http://\S+/", self.log.read_text())

    def is_up(self):
        with suppress(httpx.TransportError):
            return self.get("/healthz").is_success
        return False

    def ask(self, route, **body):
        response = self.post(f"/v1/{route}", json=body)
        assert response.status_code == 200, response.text
        return response.json()

    def listed(self, **body):
        return [row["item"] for row in self.ask("recommend", **body)["items"]]


@contextmanager
def running(model, *flags):
    command = [sys.executable, "-m", "ordrec_cli", "serve", model, "--port", 0, *flags]
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen([*map(str, command)], stderr=log, start_new_session=True)
        try:
            yield Server(process, Path(log.name))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
