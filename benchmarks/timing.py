"""Side-by-side timing: contenders take turns, so that the machine's moods reach them all."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

from ordrec_cli.data.dataset import Dataset
from ordrec_cli.experiment import config, datasets
from ordrec_cli.experiment.cache import RunCache
from ordrec_cli.models import resolve_settings
from ordrec_cli.store.data import load_data
from ordrec_cli.training import epochs

Contender = Callable[[], float]  # does its work once, and returns the seconds that count


def timed(work: Callable[[], object]) -> Contender:
    def contender() -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return contender


def run_ordrec(*words: object) -> tuple[float, int]:
    """A whole command's seconds and peak bytes. A small go-between keeps ours out of that peak."""
    go_between = (
        "import resource, subprocess, sys, time; started = time.perf_counter(); "
        "subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr); "
        "print(time.perf_counter() - started, "
        "resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", go_between, sys.executable, "-m", "ordrec_cli"]
    seconds, peak = subprocess.check_output([*command, *map(str, words)]).split()
    return float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024)


def started_model(data: Dataset, **values: object):
    return epochs.started_model(data, resolve_settings(values))


def shipped_data(name: str, source: Path | None = None) -> Dataset:
    """The data of a shipped experiment, with its split."""
    path = config.find_config(name)
    experiment = config.load_experiment(path)
    source = datasets.locate(experiment, path.parent, source, f"{name}=PATH")
    file = datasets.obtain(experiment, source, RunCache.inside(Path("out", name)))
    return load_data(file.path)  # with its times, which `file.load` may leave out


def epochs_of(model, threads: int) -> Contender:
    """Each call is the model's next epoch, with its shuffling."""
    numbers = count()
    return timed(lambda: model.train_epoch(next(numbers), threads))


def take_turns(contenders: dict[str, Contender], rounds: int) -> dict[str, list[float]]:
    seconds = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            seconds[name].append(contender())
    return seconds


def spread(values: list[float], digits: int = 3) -> str:
    """The median, then the least and the most."""
    middle, low, high = statistics.median(values), min(values), max(values)
    return f"{middle:.{digits}f} ({low:.{digits}f}–{high:.{digits}f})"


def ratios(top: list[float], bottom: list[float]) -> list[float]:
    """Round by round, so that each ratio compares neighbours in time."""
    return [a / b for a, b in zip(top, bottom, strict=True)]
