"""Searching for settings on validation: by a grid for each type of parameter, or with Optuna."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.evaluation.lists import metric_named
from ordrec_cli.experiment import optuna_search
from ordrec_cli.experiment.cache import RunCache
from ordrec_cli.experiment.config import Grid, SearchConfig
from ordrec_cli.experiment.executors import Executor
from ordrec_cli.experiment.ranges import grid_names, searchable, with_values
from ordrec_cli.experiment.ranker_rows import RankerRow, title_of
from ordrec_cli.experiment.results import Search, Trial
from ordrec_cli.experiment.tasks import Curve, DataFile, TrialTask
from ordrec_cli.models import resolve_settings
from ordrec_cli.models.base import RateAndPenalty, Settings
from ordrec_cli.models.liking import liked_level
from ordrec_cli.training.checks import check_trainable, selection_metric

RATE_RATIO, PENALTY_RATIO = 2.5, 4  # between neighbours in a grid around the value so far
FIRST_PENALTY = 0.001  # tried beside a penalty of zero
MAX_EXTENSIONS = 4
RANKER_GRID = 5  # values of a ranker's setting, spread over its range
MIN_GAIN = 2e-4  # a smaller relative gain is not worth a change of settings


def check_searchable(data_file: DataFile, settings: Settings) -> None:
    data = data_file.load()
    if isinstance(settings, RankerRow):
        if not np.any(
            data.outcomes("validation").levels >= liked_level(data.scale, settings.liked)
        ):
            raise OrdrecError(
                "Tuning lists needs a validation split with something that is liked. Convert "
                f"again with another {option('split')}."
            )
        return
    if not len(data.validation):
        raise OrdrecError(
            f"Tuning needs validation ratings. Convert again with another {option('split')}."
        )
    check_trainable(data, settings, here=False)


def check_config(config: SearchConfig, starts: Collection[Settings]) -> None:
    """Every model must have something to search, and every grid or range must belong to one."""
    if config.by_optuna:
        _check_ranges(config, starts)
        return
    for settings in starts:
        if not grid_names(settings):
            title = title_of(settings)
            raise OrdrecError(
                f"{title} has no learning rates or penalties to search. Just train it, or search "
                f"its other settings with {option('method', 'optuna')}."
            )
    types = {name for settings in starts for name in grid_names(settings)}
    if starts and (unknown := set(config.grids) - types):
        raise OrdrecError(
            f"There is no type of parameter {min(unknown)} to search. "
            f"The types are {', '.join(sorted(types))}."
        )
    rated = {name for settings in starts for name in settings.rates}
    for name, grid in config.grids.items() if starts else ():
        if grid.values if name in rated else grid.rate or grid.penalty:
            keys = "`rate` and `penalty`" if name in rated else "`values`"
            raise OrdrecError(f"The grid of {name} takes only {keys}.")


def _check_ranges(config: SearchConfig, starts: Collection[Settings]) -> None:
    keys = dict.fromkeys(key for settings in starts for key in searchable(settings))
    if starts and (unknown := config.ranges.keys() - keys):
        raise OrdrecError(
            f"ranges: {min(unknown)} cannot be searched here. Choose from {', '.join(keys)}."
        )
    if starts and not any(map(config.searches, starts)):
        raise OrdrecError(
            "There is nothing to search, since the number of factors is given. Name settings "
            "under the search's key `ranges`."
        )
    if starts:
        optuna_search.import_optuna()


def tuned(settings: Settings, found: Search | None) -> Settings:
    """These settings with all that a search chose, which may have been at another size."""
    if found is None:
        return settings
    if isinstance(settings, RankerRow):
        return settings.with_values(found.settings["options"])
    if found.method == "optuna":
        return with_values(settings, next(one.values for one in found.trials if one.chosen))
    return settings.model_copy(update=resolve_settings(found.settings).rates)


def run_counts(settings: Settings, config: SearchConfig) -> tuple[int, int]:
    """The fewest runs, as when nothing improves, and the most."""
    if config.by_optuna:
        runs = int(min(config.space(settings).size, config.max_trials))
        return runs, runs
    runs = 1
    if isinstance(settings, RankerRow):
        runs += sum(len({*_line(settings, name, config)} - {settings}) for name in settings.ranges)
    for name, point in settings.rates.items():
        pairs = set(product(*_axes(config.grids.get(name, Grid()), point)))
        runs += len(pairs - {(point.rate, point.penalty)})
    return min(runs, config.max_trials), config.max_trials


def search(
    data_file: DataFile,
    settings: Settings,
    config: SearchConfig,
    cache: RunCache,
    executor: Executor,
) -> Search:
    """The grid repeats rounds over the types until one improves nothing, or the budget ends."""
    data_file = replace(data_file, sample_users=config.sample_users)
    check_searchable(data_file, config.largest(settings))
    if config.by_optuna:
        return optuna_search.search(data_file, settings, config, cache, executor)
    metric = selection_metric(data_file.load(), settings)
    state = _SearchState(data_file, config, cache, executor, metric, settings)
    ending = f"it reached max_rounds = {config.max_rounds}"
    for round_number in range(1, config.max_rounds + 1):
        improved = [state.search_type(round_number, name) for name in grid_names(settings)]
        if state.cut_short:
            ending = f"it reached max_trials = {config.max_trials}"
            break
        if not any(improved):
            ending = "a whole round improved nothing"
            break
    curve = state.curves[state.best]
    if curve.status == "diverged":
        raise OrdrecError(f"Every trial diverged. {curve.problem}")
    score, epochs = curve.best(metric)
    assert score is not None
    best = {**state.best.model_dump(), "epochs": epochs}
    return Search(best, metric, score, state.trials, len(state.curves), ending, config.sample_users)


@dataclass
class _SearchState:
    data_file: DataFile
    config: SearchConfig
    cache: RunCache
    executor: Executor
    metric: str
    best: Settings

    def __post_init__(self) -> None:
        self.curves: dict[Settings, Curve] = {}
        self.cut_short = False
        self._try("start", [self.best], baseline=())
        curve = self.curves[self.best]
        values = self.best.values if isinstance(self.best, RankerRow) else {}
        self.trials = [
            Trial(0, "", None, None, curve.status, *curve.best(self.metric), True, values)
        ]

    def _loss(self, settings: Settings) -> float:
        curve = self.curves[settings]
        score = curve.best(self.metric)[0] if curve.status == "finished" else None
        return float("inf") if score is None else metric_named(self.metric).loss(score)

    def _try(self, label: str, candidates: list[Settings], baseline: tuple[float, ...]) -> None:
        new = [settings for settings in candidates if settings not in self.curves]
        room = self.config.max_trials - len(self.curves)
        self.cut_short |= len(new) > room
        tasks = [
            TrialTask(data=self.data_file, settings=settings, cache=self.cache, baseline=baseline)
            for settings in new[:room]
        ]
        title = title_of(self.best)
        self.curves.update(
            zip(new, self.executor.run(f"Tuning {title}, {label}", tasks), strict=False)
        )

    def search_type(self, round_number: int, name: str) -> bool:
        """Search one grid, extending it past an edge on which its best lies. Is that a gain?"""
        if self.cut_short:
            return False
        if isinstance(before := self.best, RankerRow):
            return self._search_line(round_number, name, before)
        curve = self.curves[before]
        baseline = curve.losses(self.metric) if curve.status == "finished" else ()
        axes = _axes(self.config.grids.get(name, Grid()), before.rates[name])
        for _ in range(1 + MAX_EXTENSIONS):
            points = [RateAndPenalty(rate=r, penalty=p) for r, p in product(*axes)]
            grid = [before.model_copy(update={name: point}) for point in points]
            self._try(f"round {round_number}, {name}", grid, baseline)
            grid = [settings for settings in grid if settings in self.curves]
            winner = min(grid, key=self._loss, default=self.best)
            if not self._gains(winner):
                break
            self.best, point = winner, winner.rates[name]
            axes = _extended(axes[0], point.rate), _extended(axes[1], point.penalty)
        for settings in grid:
            curve, point = self.curves[settings], settings.rates[name]
            outcome = curve.status, *curve.best(self.metric), settings == self.best
            self.trials.append(Trial(round_number, name, point.rate, point.penalty, *outcome))
        return self.best != before

    def _search_line(self, round_number: int, name: str, before: RankerRow) -> bool:
        line = _line(before, name, self.config)
        self._try(f"round {round_number}, {name}", list(line), ())
        line = [one for one in line if one in self.curves]
        if self._gains(winner := min(line, key=self._loss, default=before)):
            self.best = winner
        for one in line:
            outcome = self.curves[one].status, *self.curves[one].best(self.metric), one == self.best
            self.trials.append(Trial(round_number, name, None, None, *outcome, one.values))
        return self.best != before

    def _gains(self, settings: Settings) -> bool:
        return self._loss(settings) + MIN_GAIN * abs(self._loss(settings)) < self._loss(self.best)


def _line(start: RankerRow, name: str, config: SearchConfig) -> list[RankerRow]:
    """The grid's own values of one setting or else its range, with half and twice the start."""
    if not (values := config.grids.get(name, Grid()).values):
        (low, high), value = start.ranges[name], start.values[name]
        points = [
            *np.geomspace(low, high, RANKER_GRID),
            *np.clip([value / 2, value * 2], low, high),
        ]
        rounded = (round(one) if isinstance(value, int) else float(f"{one:.3g}") for one in points)
        values = (value, *rounded)
    return [start.with_values({name: one}) for one in sorted(set(values))]


def _rounded(value: float) -> float:
    return min(float(f"{value:.3g}"), 1000.0)


def _around(value: float, ratio: float) -> list[float]:
    return sorted({_rounded(value / ratio), value, _rounded(value * ratio)})


def _axes(grid: Grid, point: RateAndPenalty) -> tuple[list[float], list[float]]:
    penalties = _around(point.penalty, PENALTY_RATIO) if point.penalty else [0.0, FIRST_PENALTY]
    rates = _around(point.rate, RATE_RATIO)
    return sorted(set(grid.rate)) or rates, sorted(set(grid.penalty)) or penalties


def _extended(axis: list[float], best: float) -> list[float]:
    """The axis with one more value past `best` if that is an end, at the end's own spacing."""
    if len(axis) < 2 or not best or best not in (axis[0], axis[-1]):
        return axis
    neighbour = axis[1] if best == axis[0] else axis[-2]
    return sorted({*axis, _rounded(best * best / neighbour if neighbour else best * PENALTY_RATIO)})
