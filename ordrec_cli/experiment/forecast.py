"""A dry run: how many runs a command would make, and their likely time and memory."""

import time
from dataclasses import dataclass, replace

import numpy as np

from ordrec_cli.data.dataset import Dataset
from ordrec_cli.experiment import search
from ordrec_cli.experiment.config import SearchConfig
from ordrec_cli.experiment.ranker_rows import TUNING_METRIC, RankerRow
from ordrec_cli.experiment.resources import WORKER_OVERHEAD, Resources
from ordrec_cli.experiment.tasks import DataFile
from ordrec_cli.models import Settings, resolve_settings
from ordrec_cli.models.protocols import Refreshes
from ordrec_cli.rankers import DEFAULT_RANKER, ranker_class
from ordrec_cli.rankers.base import Tunable
from ordrec_cli.rankers.svd import ratings_read, seconds_per_rating
from ordrec_cli.trained import FitOn
from ordrec_cli.training.checks import check_trainable, data_memory, training_memory
from ordrec_cli.training.epochs import started_model
from ordrec_cli.training.fitting import fit_model
from ordrec_cli.training.ranking import STAND_IN

TIMED_RATINGS = 1_000_000
ID_BYTES = 150  # of a user's or an item's id and offsets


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


def run_memory(
    data: Dataset,
    settings: Settings,
    fit_on: FitOn = "train",
    choice: bool = False,
    threads: int | None = None,
) -> int:
    """The bytes of a run and its data. `choice` says that it also fits the default ranker."""
    if isinstance(settings, RankerRow):
        choice = settings.ranker == DEFAULT_RANKER
    fitting = training_memory(data, settings, fit_on, fit_on if choice else None, threads)
    if isinstance(settings, RankerRow):
        fitting += ranker_class(settings.ranker).memory(len(data.items))
    return fitting + data_memory(data) + ID_BYTES * (len(data.users) + len(data.items))


def forecast(
    label: str,
    data: Dataset,
    settings: Settings,
    runs: tuple[int, int],
    resources: Resources,
    fit_on: FitOn = "train",
    choice: bool = False,
) -> Forecast:
    """Times an epoch on a sample of users, and supposes that a run takes `settings.epochs`."""
    workers, threads = resources.local_share(run_memory(data, settings, fit_on, choice))
    memory = WORKER_OVERHEAD + run_memory(data, settings, fit_on, choice, threads)
    sample = _timed_sample(data)
    if isinstance(
        settings, RankerRow
    ):  # a whole run, whose time may or may not grow with the users
        started = time.perf_counter()
        settings.measured(sample, fit_on, "test", [TUNING_METRIC], threads)
        each = (time.perf_counter() - started) / min(workers, runs[0])
        seconds = runs[0] * each, runs[1] * each * len(data.train) / len(sample.train)
        return Forecast(label, runs, seconds, memory, workers)
    check_trainable(sample, settings)
    model = started_model(sample, settings)
    model.train_epoch(0, threads)  # the first also pays for touching memory
    started = time.perf_counter()
    model.train_epoch(1, threads)
    if isinstance(model, Refreshes):
        model.refresh(threads)
    epoch = (time.perf_counter() - started) * len(data.train) / len(sample.train)
    low, high = (count * epoch * settings.epochs / workers for count in runs)
    return Forecast(label, runs, (low, high), memory, workers)


def choice_forecast(
    data: Dataset, runs: int, resources: Resources, fit_on: FitOn, ranker: str = DEFAULT_RANKER
) -> Forecast:
    """Fits and tunes one ranker on a sample of users, and adds the other ratings' passes."""
    settings, sample = resolve_settings(STAND_IN), _timed_sample(data)
    kind, own = ranker_class(ranker), ranker == DEFAULT_RANKER
    workers, threads = resources.local_share(run_memory(data, settings, fit_on, own))
    times = [time.perf_counter()]
    trained = fit_model(sample, settings, threads=threads)
    times.append(time.perf_counter())
    choice = kind.fit(known := trained.ranker_data(threads))
    times.append(time.perf_counter())
    if tunable := isinstance(choice, Tunable):
        choice.tuned(known, sample.outcomes("validation") or sample.outcomes("test"))
    stand_in, fitting, tuning = np.diff([*times, time.perf_counter()]).tolist()
    items, growth = len(data.items), len(data.train) / len(sample.train)
    if own:
        more = ratings_read(len(data.train), items) - ratings_read(len(sample.train), items)
        fitting += more * seconds_per_rating(sample.train, items, threads)
    else:  # how another ranker's time grows is not known
        fitting *= growth
    if tunable and (fit_on != "train" or not len(data.validation)):
        fitting = 2 * fitting + stand_in * growth
    seconds = runs * (fitting + tuning) / min(workers, runs)
    memory = WORKER_OVERHEAD + run_memory(data, settings, fit_on, own, threads)
    return Forecast(
        f"Ranker {ranker}, beside each model",
        (runs, runs),
        (seconds, seconds),
        memory,
        workers,
    )


def _timed_sample(data: Dataset) -> Dataset:
    return data.sample(1 + len(data.users) * TIMED_RATINGS // len(data.train), seed=0)


def search_forecast(
    label: str, data_file: DataFile, settings: Settings, config: SearchConfig, resources: Resources
) -> Forecast:
    sample = replace(data_file, sample_users=config.sample_users)
    search.check_searchable(sample, settings)
    runs = search.run_counts(settings, config)
    return forecast(label, sample.load(), config.largest(settings), runs, resources)
