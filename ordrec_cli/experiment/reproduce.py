"""Running an experiment: tune if asked, then test every row on every fold and at every size."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ordrec_cli.errors import OrdrecError
from ordrec_cli.evaluation.slices import slice_name
from ordrec_cli.evaluation.summary import describe
from ordrec_cli.experiment import published, search
from ordrec_cli.experiment.cache import RunCache
from ordrec_cli.experiment.cells import Trained, cells_of
from ordrec_cli.experiment.config import IPS, Experiment
from ordrec_cli.experiment.executors import Executor
from ordrec_cli.experiment.folds import fold_files
from ordrec_cli.experiment.forecast import (
    Forecast,
    choice_forecast,
    forecast,
    run_memory,
    search_forecast,
)
from ordrec_cli.experiment.ips import IpsRun, IpsTask
from ordrec_cli.experiment.manifest import manifest
from ordrec_cli.experiment.measures import CellKey, Measures
from ordrec_cli.experiment.outside import PredictionFiles, measure_outside
from ordrec_cli.experiment.ranges import grid_names, searchable
from ordrec_cli.experiment.ranker_rows import RankerRow
from ordrec_cli.experiment.resources import Resources
from ordrec_cli.experiment.results import ListUsers, Results, Search
from ordrec_cli.experiment.samples import Sample
from ordrec_cli.experiment.tasks import CellTask, DataFile, Tested, TimingTask
from ordrec_cli.experiment.uncertainty import what_was_resampled
from ordrec_cli.models import resolve_settings
from ordrec_cli.models.base import Settings
from ordrec_cli.models.liking import liked_level
from ordrec_cli.rankers import DEFAULT_RANKER, ranker_class
from ordrec_cli.system import machine
from ordrec_cli.system.progress import Progress
from ordrec_cli.trained import FitOn
from ordrec_cli.training.checks import (
    check_memory,
    check_trainable,
    chooses_epochs,
    sized,
    training_memory,
)
from ordrec_cli.training.columns import warn_of_lacking_parts

Plan = dict[CellKey, Settings]


@dataclass(frozen=True)
class Reproduction:
    name: str
    experiment: Experiment
    data_file: DataFile
    cache: RunCache
    resources: Resources
    tune: bool = False
    seeds: int = 1
    predictions: PredictionFiles = field(default_factory=dict)
    study: str | None = None

    @cached_property
    def folds(self) -> list[DataFile]:
        return fold_files(self.data_file, self.experiment, self.cache)

    def prepare(self) -> dict[str, list[Measures]]:
        """Check what can fail before training, and measure the rows that need none, by fold."""
        experiment, rows = self.experiment, dict[str, list[Measures]]()
        for number, fold in enumerate(self.folds):
            data = fold.load()
            if not len(data.outcomes("test")):
                raise OrdrecError("The test split is empty, so there is nothing to report.")
            if sample := self._sample(0):
                sample.drawn_from(data)
            for by in experiment.by:
                slice_name(data, by)
            for row, paths in self.predictions.items():
                measures = measure_outside(data, experiment, row, paths[number])
                rows.setdefault(row, []).append(measures)
        return rows

    def run(self, untrained: dict[str, list[Measures]], progress: Progress) -> Results:
        """`untrained` is what `prepare` gave."""
        experiment, origin = self.experiment, self.data_file.load().origin
        data = self.folds[0].load()
        settings, problems = self._plan()
        for one in {row: one for (row, _), one in settings.items()}.values():
            warn_of_lacking_parts(data, one)
        largest = map(experiment.search.largest, self._search_starts(settings).values())
        sizes = [run_memory(data, one, *self._fitting) for one in settings.values()]
        memory = max([*sizes, *(run_memory(data, one) for one in largest)], default=0)
        with self.resources.executor(memory, progress) as executor:
            # A search on one fold reads ratings that the others test, so each has its own.
            searches = [self._search(fold, settings, executor) for fold in self.folds]
            plans = [
                {key: search.tuned(one, found.get(key[0])) for key, one in settings.items()}
                for found in searches
            ]
            tested = self._test(plans, executor)
            ips = self._test_ips(executor)
        for key, runs in list(tested.items()):
            if problem := next((r.problem for folds in runs for r in folds if r.problem), None):
                problems[key] = problem
                del tested[key]
        seconds = self._time(
            {key: plans[0][key] for key in tested if not experiment.is_ranker(key[0])}, progress
        )
        trained = {
            key: Trained(
                plans[0].get(key) or self._settings(*key),
                problems.get(key),
                tested.get(key, []),
                seconds.get(key),
            )
            for key in self._cell_keys()
        }
        statistics = replace(describe(data), origin=origin)
        return Results(
            self.name,
            experiment,
            statistics,
            cells_of(experiment, data, trained, untrained, ips),
            searches[0],
            self.seeds,
            self.resources.threads_alone,
            published.comparable(experiment, statistics),
            published.differences(experiment, statistics),
            manifest(experiment, self.data_file.fingerprint, self.seeds, self.tune),
            folds=experiment.tests,
            other_searches=searches[1:] if self.tune else [],
            resampled=what_was_resampled(
                len(data.users),
                experiment.tests,
                self.seeds,
                "windows" if experiment.windows else "folds",
            ),
            study=self.study,
            lists=self._list_users() if experiment.of_lists else None,
            liked=data.scale.labels[liked_level(data.scale, experiment.liked)],
        )

    def forecasts(self) -> Iterator[Forecast]:
        settings, _ = self._plan()
        config, title_of = self.experiment.search, self.experiment.title_of
        for row, start in self._search_starts(settings).items():
            label = f"{title_of(row)}, search"
            found = search_forecast(label, self.folds[0], start, config, self.resources)
            yield found.times(len(self.folds))
        data, refitted = self.folds[0].load(), self.experiment.fit_on != "train"
        for one, (row, _) in {one: key for key, one in settings.items()}.items():
            label = title_of(row) + f", f = {one.factors}" * (not isinstance(one, RankerRow))
            # Choosing the epochs is a run of its own when the final fit is on more than train.
            count = self.seeds * (2 if refitted and chooses_epochs(data, one) else 1)
            found = forecast(label, data, one, (count, count), self.resources, *self._fitting)
            yield found.times(len(self.folds))
        models = {one for one in settings.values() if not isinstance(one, RankerRow)}
        if (ranker := self.experiment.ranker) and models:
            runs = len(models) * self.seeds * len(self.folds)
            yield choice_forecast(data, runs, self.resources, self.experiment.fit_on, ranker)

    @property
    def _fitting(self) -> tuple[FitOn, bool]:
        """The splits that a cell is fitted on, and whether it has the default ranker."""
        return self.experiment.fit_on, self.experiment.ranker == DEFAULT_RANKER

    def _list_users(self) -> ListUsers:
        data = self.folds[0].load()
        liked = liked_level(data.scale, self.experiment.liked)
        counts = np.zeros((2, len(data.users)), int)
        for test in (fold.load().outcomes("test") for fold in self.folds):
            counts += [test.counts, test.where(test.levels >= liked).counts]
        return ListUsers(data.scale.labels[liked], *np.count_nonzero(counts, axis=1).tolist())

    def _cell_keys(self) -> list[CellKey]:
        return [(row, f) for row in self.experiment.rows for f in self.experiment.factors]

    def _settings(self, row: str, factors: int) -> Settings:
        """Folds set tuned rates aside, since that search read ratings which the folds test."""
        settings = self.experiment.settings(row, factors)
        return (
            _untuned(settings)
            if self.experiment.tuned and self.experiment.splits_anew
            else settings
        )

    def _plan(self) -> tuple[Plan, dict[CellKey, str]]:
        """The settings of the cells that can run, and why the others cannot."""
        settings, problems = Plan(), {}
        items = len(self.folds[-1].load().items)
        for key in self._cell_keys():
            try:
                chosen = sized(self.folds[0].load(), self._settings(*key))
                if isinstance(chosen, RankerRow):  # the last window has the most items
                    ranker_class(chosen.ranker).check(items)
                    settings[key] = chosen
                    continue
                check_trainable(self.folds[0].load(), chosen, here=False)
                if not len(self.folds[0].load().test):
                    raise OrdrecError("Every test event repeats a pair, so no rating is tested.")
                # A cluster's workers may have the memory that this machine lacks.
                if not self.resources.scheduler:
                    fit_on, choice = self._fitting
                    check_memory(self.folds[0].load(), chosen, fit_on, fit_on if choice else None)
                settings[key] = chosen
            except OrdrecError as error:
                problems[key] = str(error)
        return settings, problems

    def _search_starts(self, settings: Plan) -> dict[str, Settings]:
        """Each row is tuned at its first number of factors."""
        config, starts = self.experiment.search, dict[str, Settings]()
        for (row, factors), start in settings.items() if self.tune else ():
            if config.by_optuna:  # which may choose the size of a row that was given none
                start = self.experiment.settings(row, factors)
            if self.experiment.tuned:  # begin where that search began, to give the same answer
                start = _untuned(start)
            if grid_names(start) or (config.by_optuna and searchable(start)):
                starts.setdefault(row, start)
        search.check_config(config, starts.values())
        return {row: start for row, start in starts.items() if config.searches(start)}

    def _search(self, fold: DataFile, settings: Plan, executor: Executor) -> dict[str, Search]:
        return {
            row: search.search(fold, start, self.experiment.search, self.cache, executor)
            for row, start in self._search_starts(settings).items()
        }

    def _test(self, plans: list[Plan], executor: Executor) -> dict[CellKey, list[list[Tested]]]:
        """Each cell's runs, by seed and then by fold."""
        experiment, seeds, folds = self.experiment, range(self.seeds), range(len(plans))
        tasks = {}
        for fold in folds:  # outermost, since a process holds one fold's data at a time
            # Later rows and sizes tend to be slower, and a slow last run would idle the others.
            for (row, factors), one in reversed(plans[fold].items()):
                assessed = row in experiment.confidence.models and factors == experiment.factors[0]
                margin = experiment.confidence.margin if assessed else None
                corrected = experiment.is_corrected(row)
                ranker = DEFAULT_RANKER if corrected else experiment.ranker
                for seed in seeds:
                    tasks[(row, factors), seed, fold] = CellTask(
                        data=self.folds[fold],
                        settings=one.model_copy(update={"seed": one.seed + seed}),
                        cache=self.cache,
                        fit_on=experiment.fit_on,
                        confidence_margin=None if seed or fold else margin,
                        by=experiment.by,
                        list_metrics=experiment.list_metrics(one),
                        liked=experiment.liked,
                        rank=experiment.rank,
                        ranker=one.ranker if isinstance(one, RankerRow) else ranker,
                        leave_out=experiment.leave_out,
                        sample=self._sample(seed),
                        corrected=corrected,
                    )
        results = executor.run(f"Testing on {experiment.title}", list(tasks.values()))
        done = dict(zip(tasks, results, strict=True))
        return {key: [[done[key, s, fold] for fold in folds] for s in seeds] for key in plans[0]}

    def _sample(self, seed: int) -> Sample | None:
        share = self.experiment.sample
        return Sample(share, self.experiment.data.seed + seed) if share else None

    def _test_ips(self, executor: Executor) -> list[IpsRun]:
        """By seed. Beside the sample, MF-IPS reads only the seed of its settings."""
        tasks = [
            IpsTask(
                data=self.data_file,
                settings=Settings(model="none", seed=seed),
                cache=self.cache,
                sample=sample,
                fit_on=self.experiment.fit_on,
                by=self.experiment.by,
                liked=self.experiment.liked,
            )
            for seed in range(self.seeds)
            if IPS in self.experiment.models and (sample := self._sample(seed))
        ]
        return executor.run("Fitting MF-IPS", tasks)

    def _time(self, settings: Plan, progress: Progress) -> dict[CellKey, float]:
        """Here and one at a time, after the workers are gone, so that no runs compete."""
        threads, data = self.resources.threads_alone, self.folds[0].load()
        tasks = {
            key: TimingTask(data=self.folds[0], settings=one, cache=self.cache, threads=threads)
            for key, one in settings.items()
            if training_memory(data, one) < machine.free_memory()
        }
        seconds = Executor(progress, threads).run("Timing epochs", list(tasks.values()))
        return dict(zip(tasks, seconds, strict=True))


def _untuned(settings: Settings) -> Settings:
    if isinstance(settings, RankerRow):
        fields = ranker_class(settings.ranker).settings_class.model_fields
        defaults = {name: fields[name].default for name in settings.ranges}
        return settings.with_values(defaults) if defaults else settings
    return resolve_settings(settings.model_dump(exclude=set(settings.rates), exclude_unset=True))
