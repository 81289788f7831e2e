"""Running an experiment: tune if asked, then test every row at every number of factors."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ordrec_cli.errors import OrdrecError
from ordrec_cli.evaluation.metrics import METRICS, reliability
from ordrec_cli.evaluation.summary import describe
from ordrec_cli.experiment import published, search
from ordrec_cli.experiment.cache import RunCache
from ordrec_cli.experiment.config import Experiment
from ordrec_cli.experiment.executors import Executor, Progress
from ordrec_cli.experiment.forecast import Forecast, forecast, run_memory, search_forecast
from ordrec_cli.experiment.manifest import manifest
from ordrec_cli.experiment.resources import Resources
from ordrec_cli.experiment.results import Cell, Estimate, Results, Search
from ordrec_cli.experiment.tasks import CellTask, DataFile, Tested, TimingTask
from ordrec_cli.experiment.uncertainty import compare
from ordrec_cli.models import resolve_settings
from ordrec_cli.models.base import Settings
from ordrec_cli.system import machine
from ordrec_cli.training.checks import (
    check_trainable,
    chooses_epochs,
    selection_metric,
    sized,
    training_memory,
)
from ordrec_cli.training.columns import lacking_parts, warn_of_lacking_parts

CellKey = tuple[str, int]  # a row, and a number of factors


@dataclass(frozen=True)
class Reproduction:
    name: str
    experiment: Experiment
    data_file: DataFile
    cache: RunCache
    resources: Resources
    tune: bool = False
    seeds: int = 1

    def run(self, progress: Progress) -> Results:
        data, experiment = self.data_file.load(), self.experiment
        if not len(data.test):
            raise OrdrecError("The test split is empty, so there is nothing to report.")
        settings, problems = self._plan()
        for one in {row: one for (row, _), one in settings.items()}.values():
            warn_of_lacking_parts(data, one)
        lacking = lacking_parts(data)
        memory = max((run_memory(data, one) for one in settings.values()), default=0)
        with self.resources.executor(memory, progress) as executor:
            searches = {
                row: search.search(self.data_file, start, experiment.search, self.cache, executor)
                for row, start in self._search_starts(settings).items()
            }
            settings = {key: _tuned(one, searches.get(key[0])) for key, one in settings.items()}
            tested = self._test(settings, executor)
        for key, runs in list(tested.items()):
            if problem := next((run.problem for run in runs if run.problem), None):
                problems[key] = problem
                del tested[key]
        seconds = self._time({key: settings[key] for key in tested}, progress)
        estimates = _estimate(tested)

        cells = []
        for key in self._cell_keys():
            row, factors = key
            used = settings.get(key) or experiment.settings(*key)
            title, parts = experiment.title_of(row), [p for p in used.uses if p not in lacking]
            if parts and "title" not in (experiment.models.get(row) or {}):
                title += f" with {' and '.join(parts)}"
            cell = Cell(row, title, factors, used.model_dump(), problems.get(key))
            if key in tested:
                first = tested[key][0]
                bins = reliability(np.array(first.sums["ece"])) if "ece" in first.sums else []
                cell = replace(
                    cell,
                    metrics=estimates[key],
                    epochs=first.epochs,
                    seconds_per_epoch=seconds.get(key),
                    curve_metric=selection_metric(data, used),
                    curve=first.curve,
                    reliability=bins,
                    confidence=first.confidence,
                )
            cells.append(cell)
        statistics = describe(data)
        return Results(
            self.name,
            experiment,
            statistics,
            cells,
            searches,
            self.seeds,
            self.resources.threads_alone,
            published.comparable(experiment, statistics),
            published.differences(experiment, statistics),
            manifest(experiment, data.fingerprint, self.seeds, self.tune),
        )

    def forecasts(self) -> Iterator[Forecast]:
        settings, _ = self._plan()
        config, title_of = self.experiment.search, self.experiment.title_of
        for row, start in self._search_starts(settings).items():
            label = f"{title_of(row)}, search"
            yield search_forecast(label, self.data_file, start, config, self.resources)
        data, refitted = self.data_file.load(), self.experiment.fit_on != "train"
        for one, (row, _) in {one: key for key, one in settings.items()}.items():
            label = f"{title_of(row)}, f = {one.factors}"
            # Choosing the epochs is a run of its own when the final fit is on more than train.
            count = self.seeds * (2 if refitted and chooses_epochs(data, one) else 1)
            yield forecast(label, data, one, (count, count), self.resources)

    def _cell_keys(self) -> list[CellKey]:
        return [(row, f) for row in self.experiment.rows for f in self.experiment.factors]

    def _plan(self) -> tuple[dict[CellKey, Settings], dict[CellKey, str]]:
        """The settings of the cells that can run, and why the others cannot."""
        settings, problems = {}, {}
        for key in self._cell_keys():
            try:
                chosen = sized(self.data_file.load(), self.experiment.settings(*key))
                # A cluster's workers may have the memory that this machine lacks.
                check_trainable(self.data_file.load(), chosen, not self.resources.scheduler)
                settings[key] = chosen
            except OrdrecError as error:
                problems[key] = str(error)
        return settings, problems

    def _search_starts(self, settings: dict[CellKey, Settings]) -> dict[str, Settings]:
        """Each row is tuned at its first number of factors."""
        starts: dict[str, Settings] = {}
        for (row, _), start in settings.items() if self.tune else ():
            if self.experiment.tuned:  # begin where that search began, to give the same answer
                start = resolve_settings(start.model_dump(exclude=set(start.rates)))
            if start.rates:
                starts.setdefault(row, start)
        search.check_grids(self.experiment.search, starts.values())
        return starts

    def _test(
        self, settings: dict[CellKey, Settings], executor: Executor
    ) -> dict[CellKey, list[Tested]]:
        experiment = self.experiment
        tasks: list[CellTask] = []
        for (row, factors), one in settings.items():
            assessed = row in experiment.confidence.models and factors == experiment.factors[0]
            margin = experiment.confidence.margin if assessed else None
            tasks += (
                CellTask(
                    data=self.data_file,
                    settings=one.model_copy(update={"seed": one.seed + offset}),
                    cache=self.cache,
                    fit_on=experiment.fit_on,
                    confidence_margin=None if offset else margin,
                )
                for offset in range(self.seeds)
            )
        tested = iter(executor.run(f"Testing on {experiment.title}", tasks))
        return {key: [next(tested) for _ in range(self.seeds)] for key in settings}

    def _time(self, settings: dict[CellKey, Settings], progress: Progress) -> dict[CellKey, float]:
        """Here and one at a time, after the workers are gone, so that no runs compete."""
        threads, data = self.resources.threads_alone, self.data_file.load()
        tasks = {
            key: TimingTask(data=self.data_file, settings=one, cache=self.cache, threads=threads)
            for key, one in settings.items()
            if training_memory(data, one) < machine.free_memory()
        }
        seconds = Executor(progress, threads).run("Timing epochs", list(tasks.values()))
        return dict(zip(tasks, seconds, strict=True))


def _tuned(settings: Settings, found: Search | None) -> Settings:
    return settings.model_copy(update=resolve_settings(found.settings).rates) if found else settings


def _estimate(tested: dict[CellKey, list[Tested]]) -> dict[CellKey, dict[str, Estimate]]:
    estimates: dict[CellKey, dict[str, Estimate]] = {key: {} for key in tested}
    for column in {factors for _, factors in tested}:
        for name, metric in METRICS.items():
            sums = {
                row: np.array([run.sums[name] for run in runs])
                for (row, factors), runs in tested.items()
                if factors == column and name in runs[0].sums
            }
            for row, estimate in compare(metric, sums).items():
                estimates[row, column][name] = estimate
    return estimates
