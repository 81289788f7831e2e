"""Side-by-side timing: contenders take turns, so that the machine's moods reach them all."""

import statistics
import time
from collections.abc import Callable
from itertools import count

from ordrec_cli.models import model_class, resolve_settings
from ordrec_cli.ratings import Dataset
from ordrec_cli.training import shape_of, training_set

Contender = Callable[[], float]  # does its work once, and returns the seconds that count


def timed(work: Callable[[], object]) -> Contender:
    def contender() -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return contender


def started_model(data: Dataset, **values: object):
    settings = resolve_settings(values)
    model = model_class(settings.model)(settings, shape_of(data))
    model.start(training_set(data, "train"))
    return model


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
