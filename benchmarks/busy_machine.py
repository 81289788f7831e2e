"""The time with the default threads, divided by that with one, beside 0, 2 and 4 busy processes.

With --earlier, it is instead divided by an earlier install's time, with no busy process.
"""

import argparse
import logging
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path

import numpy as np
from tabulate import tabulate
from threadpoolctl import threadpool_limits
from timing import Contender, ratios, spread, take_turns, timed

import ordrec_cli
from ordrec_cli.system import machine

EPOCHS = {"ordrec": 40, "svdpp": 40, "multimf": 15, "rbm": 6, "bayes-ordrec": 30}
JOBS = [*EPOCHS, "predict", "recommend", "similar", "command"]
# It ends when its input closes, so it cannot outlive the benchmark.
BUSY = """
import sys, threading
reader = threading.Thread(target=sys.stdin.read)
reader.start()
print(flush=True)
while reader.is_alive(): pass
"""


def serve(source: str, folder: Path) -> None:
    """For each line `JOB THREADS` of the input, print its seconds. 0 threads is the default."""
    import sklearn  # noqa: F401  # as in a user's program, its OpenMP runtime is already loaded

    logging.disable(logging.WARNING)  # such as that a short fit is poor
    data = ordrec_cli.load_ratings(source)
    data.save(folder / "data.h5")

    @cache
    def served(threads: int | None) -> ordrec_cli.Recommender:
        if not (folder / "served.h5").exists():
            ordrec_cli.fit(data, epochs=3, threads=1).save(folder / "served.h5")
        return ordrec_cli.load(folder / "served.h5", threads)

    def work(job: str, threads: int | None) -> Callable[[], object]:
        if job in EPOCHS:
            options = {"epochs": EPOCHS[job], "choice": "none", "threads": threads}
            return partial(ordrec_cli.fit, data, job, **options)
        if job == "command":
            flags = ["--choice", "none", *(["--threads", threads] if threads else [])]
            words = [sys.executable, "-m", "ordrec_cli", "train", "data.h5", *map(str, flags)]
            return partial(subprocess.run, words, cwd=folder, capture_output=True, check=True)
        model, random = served(threads), np.random.default_rng(0)
        users, items = data.users.array, data.items.array
        return {
            "predict": partial(
                model.predict, random.choice(users, 300_000), random.choice(items, 300_000)
            ),
            "recommend": partial(model.recommend, random.choice(users, 900)),
            "similar": partial(model.similar, random.choice(items, 3000)),
        }[job]

    for line in sys.stdin:
        job, threads = line.split()
        contender = timed(work(job, int(threads) or None))
        with threadpool_limits(int(threads) or None):
            print(contender(), flush=True)


def start(*command: object) -> subprocess.Popen[str]:
    pipe = subprocess.PIPE
    return subprocess.Popen([*map(str, command)], stdin=pipe, stdout=pipe, text=True)


@contextmanager
def install(python: str, source: str) -> Iterator[Callable[[str, int], float]]:
    """Times jobs in a process of that Python, with the ordrec that it has."""
    with (
        tempfile.TemporaryDirectory() as folder,
        start(python, Path(__file__).resolve(), source, "--serve", folder) as server,
    ):

        def seconds(job: str, threads: int) -> float:
            print(job, threads, file=server.stdin, flush=True)
            return float(server.stdout.readline())

        yield seconds


def compare(top: Contender, bottom: Contender, busy: int, rounds: int) -> str:
    with ExitStack() as processes:
        for _ in range(busy):
            processes.enter_context(start(sys.executable, "-c", BUSY)).stdout.readline()
        return spread(ratios(*take_turns({"top": top, "bottom": bottom}, rounds).values()), 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", help="a table of about 100,000 ratings")
    parser.add_argument("--earlier", metavar="PYTHON", help="the Python of an earlier install")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--rounds", type=int, help="3, or 11 with --earlier")
    parser.add_argument("--serve", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.serve:
        serve(given.ratings, given.serve)
        return
    rounds, rows = given.rounds or (11 if given.earlier else 3), []
    with ExitStack() as installs:
        ours = installs.enter_context(install(sys.executable, given.ratings))
        other, threads, loads = ours, 1, [0, 2, 4]
        if given.earlier:
            other = installs.enter_context(install(given.earlier, given.ratings))
            threads, loads = 0, [0]
        for job in given.jobs:
            top, bottom = partial(ours, job, 0), partial(other, job, threads)
            top(), bottom()  # the first call imports modules and fills caches
            rows.append([job, *(compare(top, bottom, busy, rounds) for busy in loads)])
    print(machine.describe())
    print(tabulate(rows, ["Job", *(f"{busy} busy" for busy in loads)], "github"))


if __name__ == "__main__":
    main()
