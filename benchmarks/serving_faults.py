"""Faults under mixed reads and writes. No event may be lost or counted twice.

    python benchmarks/serving_faults.py [kills] [--store URL] [--rounds 20] [--workers 2]
    python benchmarks/serving_faults.py disk [--folder FOLDER]
    python benchmarks/serving_faults.py crash | freeze

kills    Each round swaps the model by `update --store`, during which no request may fail, and then
         kills every process with SIGKILL. The store must be empty.
disk     Fills the disk of the model and its SQLite store. That is a small tmpfs, which only root
         may mount, or else the small file system of FOLDER.
crash    Starts a PostgreSQL of its own, and stops it without warning.
freeze   Suspends that PostgreSQL, so that its connections stay open and get no answer.

During the last three, each write must get a 503 and each list a 200, and writes must then resume.
A writer sends an event again until it is acknowledged. The model is of a log, which keeps repeats,
so an event taken in twice would show.
"""

import argparse
import errno
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from itertools import count
from pathlib import Path
from threading import Event

import httpx
import numpy as np
from servers import Server

import ordrec_cli

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from postgres import running_postgres

USERS, ITEMS = 200, 100
SMALL_DISK = 2**27  # bytes
OUTAGE_SECONDS = 8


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
            listed = self.post("/v1/recommend", {"user": user})
            self.lists += listed

    def end(self) -> None:
        self.ended_at = time.monotonic()
        self.ended.set()


def events_in(path: Path) -> Counter:
    trained = ordrec_cli.load(path).trained
    events = trained.histories.events
    return Counter(
        zip(trained.users.array[events.users], trained.items.array[events.items], strict=True)
    )


@contextmanager
def small_disk(given: Path | None, spare: Path) -> Iterator[Path]:
    if given:
        if shutil.disk_usage(given).free > SMALL_DISK:
            raise SystemExit(f"{given} would be filled, so it may have {SMALL_DISK:,} bytes free.")
        print(f"The disk is that of {given}.")
        with tempfile.TemporaryDirectory(dir=given) as folder:
            yield Path(folder)
        return
    mount = ["mount", "-t", "tmpfs", "-o", f"size={SMALL_DISK // 4}", "tmpfs", spare]
    if subprocess.run(mount).returncode:
        raise SystemExit("Give a folder on a small file system, with --folder.")
    print("The disk is a tmpfs.")
    try:
        yield spare
    finally:
        subprocess.run(["umount", spare], check=True)


@contextmanager
def full(folder: Path) -> Iterator[None]:
    with tempfile.TemporaryFile(dir=folder, buffering=0) as ballast:
        try:
            while True:
                ballast.write(bytes(4096))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
        yield


def kills(server: Server, traffic: Traffic, update: list, rounds: int) -> list[str]:
    """Gives what went wrong, as `outage` does."""
    failed, random = [], np.random.default_rng(0)
    for _ in range(rounds):
        start = time.monotonic()
        users = server.client.get("/v1/model").json()["users"]
        subprocess.run(update, check=True, capture_output=True)
        while server.client.get("/v1/model").json()["users"] == users:
            time.sleep(0.1)
        time.sleep(1 + random.random())  # for the other workers, and to vary the moment
        failed += [error for sent, error in traffic.failures if sent > start]
        server.kill()
        server.start()
    print(f"{rounds} kills and swaps: {len(failed)} requests failed during swaps.")
    return failed


def outage(server: Server, traffic: Traffic, fault: AbstractContextManager) -> list[str]:
    client, failed, waits = server.client, [], []
    lists = [
        ("/v1/recommend", {"user": "u1"}),
        ("/v1/recommend", {"user": "new0-0"}),  # who is only in the store
        ("/v1/recommend", {"history": [{"item": "i1"}]}),
        ("/v1/similar", {"item": "i1"}),
    ]
    event = {"user": "ann", "item": "i1", "id": "during the fault"}
    writes = [
        ("POST", "/v1/events", {"events": [event]}),
        ("PATCH", "/v1/items/i1", {"stock": 0}),
        ("DELETE", "/v1/users/nobody", None),
    ]

    def write(method: str, route: str, body: dict | None) -> httpx.Response:
        return client.request(method, route, json=body)

    while len(traffic.acknowledged) < 30:
        time.sleep(0.1)
    with fault, ThreadPoolExecutor() as pool:
        while not traffic.failures:  # SQLite first uses the room that its files have
            time.sleep(0.1)
        refusals, end = (
            [pool.submit(write, *one) for one in writes],
            time.monotonic() + OUTAGE_SECONDS,
        )
        while time.monotonic() < end:
            for route, body in lists:
                # On a new connection, so that each worker is asked
                response = client.post(route, json=body, headers={"connection": "close"})
                waits.append(response.elapsed.total_seconds())
                if len(response.json().get("items", ())) != 10:
                    failed.append(response.text)
        for (method, route, _), refusal in zip(writes, refusals, strict=True):
            response = refusal.result()
            seconds = response.elapsed.total_seconds()
            print(f"{method} {route}: {response.status_code} in {seconds:.1f} s, {response.text}")
            failed += [response.text] * (response.status_code != 503)
    print(f"{len(waits):,} lists meanwhile, of which the slowest took {max(waits):.2f} s.")
    for one in writes:
        write(*one).raise_for_status()
    traffic.acknowledged.append(("ann", "i1"))
    if client.post("/v1/recommend", json={"user": "ann"}).raise_for_status().json()["warnings"]:
        failed.append("The next list does not know of the first event after the fault.")
    print("Writes have resumed.")
    return failed + [error for _, error in traffic.failures if "503 Service" not in error]


def main(stack: ExitStack) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "fault", nargs="?", default="kills", choices=["kills", "disk", "crash", "freeze"]
    )
    parser.add_argument("--store")
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--workers", type=int, default=2)
    given, random = parser.parse_args(), np.random.default_rng(0)
    if given.store and given.fault != "kills":
        parser.error(f"{given.fault} makes a store of its own.")
    folder, address, fault = (
        Path(stack.enter_context(tempfile.TemporaryDirectory())),
        given.store,
        None,
    )
    if given.fault == "disk":
        folder = stack.enter_context(small_disk(given.folder, folder))
        fault = full(folder)
    elif given.fault != "kills":
        postgres = stack.enter_context(running_postgres())
        address = postgres.new_database()
        fault = postgres.stopped() if given.fault == "crash" else postgres.suspended()
    log = {
        "user": [f"u{n % USERS}" for n in range(20 * USERS)],
        "item": [f"i{n}" for n in random.integers(ITEMS, size=20 * USERS)],
    }
    ordrec_cli.fit(ordrec_cli.load_ratings(log)).save(path := folder / "model.h5")
    first, store = events_in(path), ["--store", address or folder / "events.db"]
    update = [sys.executable, "-m", "ordrec_cli", "update", path, *store, "-o", path]
    with (
        Server("ordrec_cli", "serve", path, *store, "--workers", given.workers) as server,
        ThreadPoolExecutor() as pool,
    ):
        server.settle()
        traffic = Traffic(server.client)
        callers = [pool.submit(traffic.run, name) for name in range(3)]
        try:
            if fault:
                failed = outage(server, traffic, fault)
            else:
                failed = kills(server, traffic, update, given.rounds)
        finally:
            traffic.end()
        for caller in callers:
            caller.result()
    subprocess.run(update, check=True, capture_output=True)
    wanted, found = first + Counter(traffic.acknowledged), events_in(path)
    lost, extra = (wanted - found).total(), (found - wanted).total()
    print(
        f"{traffic.lists:,} lists and {len(traffic.acknowledged):,} acknowledged events: "
        f"{lost} lost, {extra} counted twice, {len(failed)} wrong replies.",
        *failed[:5],
    )
    sys.exit(bool(lost or extra or failed))


if __name__ == "__main__":
    with ExitStack() as cleanup:
        main(cleanup)
