"""LIBMF's `mf-train` as a contender, always with `--quiet` when it is timed."""

import subprocess
import time
from pathlib import Path

import psutil
import pyarrow as pa
from pyarrow import csv
from timing import Contender

from ordrec_cli.data.ratings import Ratings
from ordrec_cli.data.scale import Scale

ITERATIONS = 5  # that one turn times
POLL_SECONDS = 0.01


def write_ratings(ratings: Ratings, scale: Scale, path: Path) -> None:
    values = scale.points[ratings.levels]
    values = values if (values % 1).any() else values.astype(int)
    table = pa.table({"user": ratings.users, "item": ratings.items, "rating": values})
    csv.write_csv(table, path, csv.WriteOptions(include_header=False, delimiter=" "))


def title(program: Path) -> str:
    listing = subprocess.run(["objdump", "-d", program], capture_output=True, check=True).stdout
    return "LIBMF" if b"vhaddps" in listing else "LIBMF (no AVX)"


def command(program: Path, ratings: Path, *options: object) -> list[str]:
    return [*map(str, (program, *options, ratings, ratings.with_suffix(".model")))]


def solver_seconds(program: Path, ratings: Path, factors: int, threads: int, count: int) -> float:
    """How long its solver threads live, which leaves out reading, shuffling and saving.

    In quiet mode it computes no loss, and prints nothing by which to follow it. Before and after
    the iterations it has at most OpenMP's `threads`, and the solvers come on top of those.
    """
    options = "--quiet", "-k", factors, "-s", threads, "-t", count, "-r", 0.05
    with psutil.Popen(command(program, ratings, *options)) as process:

        def wait_until(solving: bool) -> float:
            while (process.num_threads() > threads) != solving:
                if process.poll() is not None:
                    raise RuntimeError(f"{program} ended early")
                time.sleep(POLL_SECONDS)
            return time.perf_counter()

        try:
            started = wait_until(True)
            return wait_until(False) - started
        finally:
            process.kill()


def iterations(program: Path, ratings: Path, factors: int, threads: int) -> Contender:
    """The mean seconds of an iteration. The first updates only eight factors, so it is left out."""
    first = solver_seconds(program, ratings, factors, threads, 1)

    def contender() -> float:
        whole = solver_seconds(program, ratings, factors, threads, 1 + ITERATIONS)
        return (whole - first) / ITERATIONS

    return contender
