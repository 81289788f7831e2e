"""Kills and model swaps under mixed reads and writes. No event may be lost or counted twice.

    python benchmarks/serving_faults.py [--store URL] [--rounds 20] [--workers 2]

The store must be empty. Each round swaps the model by `update --store`, during which no request may
fail, and then kills every process with SIGKILL. A writer sends an event again until it is
acknowledged. The model is of a log, which keeps repeats, so an event taken in twice would show.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from threading import Event

import httpx
import numpy as np
from servers import Server

import ordrec_cli

USERS, ITEMS = 200, 100


class Traffic:
    def __init__(self, client: httpx.Client) -> None:
        self.client, self.ended = client, Event()
        self.acknowledged: list[tuple[str, str]] = []
        self.failures: list[tuple[float, str]] = []  # with the time at which each was sent
        self.lists = 0

    def post(self, route: str, body: dict) -> bool:
        sent = time.monotonic()
        try:
            return self.client.post(route, json=body).raise_for_status().is_success
        except httpx.HTTPError as error:
            self.failures.append((sent, repr(error)))
            time.sleep(0.05)
            return False

    def run(self, name: int) -> None:
        for n in count():
            if self.ended.wait(0.01):
                return
            user, item = f"new{name}-{n // 7}", f"i{n * n % ITEMS}"
            event = {"user": user, "item": item, "id": f"{name}-{n}"}
            while not self.post("/v1/events", {"events": [event]}):
                if self.ended.is_set() and self.failures[-1][0] > self.ended_at + 30:
                    raise SystemExit(self.failures[-1][1])
            self.acknowledged.append((user, item))
            self.lists += self.post("/v1/recommend", {"user": user})

    def end(self) -> None:
        self.ended_at = time.monotonic()
        self.ended.set()


def events_in(path: Path) -> Counter:
    trained = ordrec_cli.load(path).trained
    events = trained.histories.events
    return Counter(
        zip(trained.users.array[events.users], trained.items.array[events.items], strict=True)
    )


def main(folder: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", default=f"sqlite:///{folder}/events.db")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--workers", type=int, default=2)
    given, path, random = parser.parse_args(), folder / "model.h5", np.random.default_rng(0)
    log = {
        "user": [f"u{n % USERS}" for n in range(20 * USERS)],
        "item": [f"i{n}" for n in random.integers(ITEMS, size=20 * USERS)],
    }
    ordrec_cli.fit(ordrec_cli.load_ratings(log)).save(path)
    first, store = events_in(path), ["--store", given.store]
    update = [sys.executable, "-m", "ordrec_cli", "update", path, *store, "-o", path]
    failed = []
    with (
        Server("ordrec_cli", "serve", path, *store, "--workers", given.workers) as server,
        ThreadPoolExecutor() as pool,
    ):
        traffic = Traffic(server.client)
        callers = [pool.submit(traffic.run, name) for name in range(3)]
        try:
            for _ in range(given.rounds):
                start = time.monotonic()
                users = server.client.get("/v1/model").json()["users"]
                subprocess.run(update, check=True, capture_output=True)
                while server.client.get("/v1/model").json()["users"] == users:
                    time.sleep(0.1)
                time.sleep(1 + random.random())  # for the other workers, and to vary the moment
                failed += [error for sent, error in traffic.failures if sent > start]
                server.kill()
                server.start()
        finally:
            traffic.end()
        for caller in callers:
            caller.result()
    subprocess.run(update, check=True, capture_output=True)
    wanted, found = first + Counter(traffic.acknowledged), events_in(path)
    lost, extra = (wanted - found).total(), (found - wanted).total()
    print(
        f"{given.rounds} kills and swaps, {traffic.lists:,} lists and "
        f"{len(traffic.acknowledged):,} acknowledged events: {lost} lost, {extra} counted twice, "
        f"{len(failed)} requests failed during swaps.",
        *failed[:5],
    )
    sys.exit(bool(lost or extra or failed))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
