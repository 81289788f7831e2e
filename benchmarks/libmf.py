"""LIBMF's `mf-train` as a contender, one iteration at a time.

The program is paused between its turns, so its reading and shuffling of the file never count.
An iteration does include the sum of squares that it prints.
"""

import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
from timing import Contender

from ordrec_cli.data.dataset import Dataset


def write_ratings(data: Dataset, path: Path) -> None:
    train = data.train
    columns = {"u": train.users, "i": train.items, "r": train.levels + 1}  # noqa: F841
    duckdb.sql("FROM columns").write_csv(str(path), sep=" ", header=False)


def title(program: Path) -> str:
    listing = subprocess.run(["objdump", "-d", program], capture_output=True, check=True).stdout
    return "LIBMF" if b"vhaddps" in listing else "LIBMF (no AVX)"


@contextmanager
def iterations(program: Path, ratings: Path, factors: int, threads: int) -> Iterator[Contender]:
    options = ["-k", str(factors), "-s", str(threads), "-t", "1000", "-r", "0.05"]
    command = [program, *options, ratings, ratings.with_suffix(".model")]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:

        def iteration() -> float:
            started = time.perf_counter()
            process.send_signal(signal.SIGCONT)
            if not process.stdout.readline():
                raise RuntimeError(f"{program} ended early")
            process.send_signal(signal.SIGSTOP)
            return time.perf_counter() - started

        try:
            iteration()  # the header
            iteration()  # the first iteration updates only eight factors
            yield iteration
        finally:
            process.kill()
