"""A dry run: how many runs a command would make, and their likely time and memory."""

import time
from dataclasses import dataclass, replace

from ordrec_cli.data.dataset import Dataset
from ordrec_cli.experiment import search
from ordrec_cli.experiment.config import SearchConfig
from ordrec_cli.experiment.resources import Resources
from ordrec_cli.experiment.tasks import DataFile
from ordrec_cli.models.base import Settings
from ordrec_cli.training.checks import check_trainable, training_memory
from ordrec_cli.training.epochs import started_model

TIMED_RATINGS = 1_000_000


@dataclass(frozen=True)
class Forecast:
    label: str
    runs: tuple[int, int]  # the fewest and the most
    seconds: tuple[float, float]
    bytes_per_run: int
    workers: int

    def times(self, count: int) -> "Forecast":
        (fewest, most), (low, high) = self.runs, self.seconds
        return replace(
            self, runs=(count * fewest, count * most), seconds=(count * low, count * high)
        )


def run_memory(data: Dataset, settings: Settings) -> int:
    """A worker's bytes: the model, the data, and one more copy of that for a wider fit."""
    return training_memory(data, settings) + 10 * sum(map(len, data.splits.values()))


def forecast(
    label: str, data: Dataset, settings: Settings, runs: tuple[int, int], resources: Resources
) -> Forecast:
    """Times an epoch on a sample of users, and supposes that a run takes `settings.epochs`."""
    memory = run_memory(data, settings)
    workers, threads = resources.local_share(memory)
    sample = data.sample(1 + len(data.users) * TIMED_RATINGS // len(data.train), seed=0)
    check_trainable(sample, settings)
    model = started_model(sample, settings)
    model.train_epoch(0, threads)  # the first also pays for touching memory
    started = time.perf_counter()
    model.train_epoch(1, threads)
    model.refresh(threads)
    epoch = (time.perf_counter() - started) * len(data.train) / len(sample.train)
    low, high = (count * epoch * settings.epochs / workers for count in runs)
    return Forecast(label, runs, (low, high), memory, workers)


def search_forecast(
    label: str, data_file: DataFile, settings: Settings, config: SearchConfig, resources: Resources
) -> Forecast:
    sample = replace(data_file, sample_users=config.sample_users)
    search.check_searchable(sample, settings)
    runs = search.run_counts(settings, config)
    return forecast(label, sample.load(), config.largest(settings), runs, resources)
