"""The search over any settings, with Optuna's tree-structured Parzen estimator (TPE).

A seeded sampler proposes trials in batches of a fixed size, and learns their scores in order once
the whole batch has run. So the proposals never depend on the workers, and a search that is run
again proposes the same trials and finds the finished ones in the cache. Optuna stores nothing.
"""

import math
import warnings
from typing import Any

from ordrec_cli.errors import OrdrecError
from ordrec_cli.evaluation.lists import metric_named
from ordrec_cli.experiment.cache import RunCache
from ordrec_cli.experiment.config import SearchConfig
from ordrec_cli.experiment.executors import Executor
from ordrec_cli.experiment.ranges import Space, Values, flat_values, with_values
from ordrec_cli.experiment.ranker_rows import title_of
from ordrec_cli.experiment.results import Search, Trial
from ordrec_cli.experiment.tasks import Curve, DataFile, TrialTask
from ordrec_cli.models import model_class
from ordrec_cli.models.base import Settings
from ordrec_cli.training.checks import selection_metric, sized

RANDOM_TRIALS = 5  # with the start, before the sampler learns from the scores
MAX_REPEATS = 1000  # random proposals that were all tried before, after which nothing is left


def import_optuna() -> Any:
    try:
        import optuna
    except ImportError as error:
        raise OrdrecError(
            "This search needs `pip install optuna`, which the extra `search` installs."
        ) from error
    return optuna


def search(
    data_file: DataFile,
    settings: Settings,
    config: SearchConfig,
    cache: RunCache,
    executor: Executor,
) -> Search:
    """The first trial is the given settings, moved into the ranges if they lie outside."""
    data, kind, space = data_file.load(), model_class(settings.model), config.space(settings)
    metric = metric_named(name := selection_metric(data, settings))
    sampler = _Sampler(space, sized(data, settings), config.seed)
    curves: dict[Settings, Curve] = {}
    rounds: dict[Settings, int] = {}
    best: Settings | None = None
    least_loss, ending = math.inf, f"it reached max_trials = {config.max_trials}"
    for number in range(config.max_trials):
        room = min(config.batch_trials if number else 1, config.max_trials - len(curves))
        batch = sampler.ask(room)
        # Slow trials are judged against the best before this batch, as in the grid search.
        baseline = curves[best].losses(name) if best and kind.chooses_epochs else ()
        tasks = [
            TrialTask(data=data_file, settings=one, cache=cache, baseline=baseline) for one in batch
        ]
        label = (
            f"Tuning {title_of(settings)}, after {len(curves):,} of {config.max_trials:,} trials"
        )
        for one, curve in zip(batch, executor.run(label, tasks), strict=True):
            curves[one], rounds[one] = curve, number
            score = _outcome(curve, name)[0]
            loss = math.inf if score is None else metric.loss(score)
            sampler.tell(one, loss)
            if curve.status == "finished" and loss < least_loss:
                best, least_loss = one, loss
        if len(batch) < room:
            ending = "it tried every combination"
        if len(batch) < room or len(curves) == config.max_trials:
            break
    if best is None:
        raise OrdrecError(f"Every trial diverged. {next(iter(curves.values())).problem}")
    trials = []
    for one, curve in curves.items():
        values = {key: value for key, value in flat_values(one).items() if key in space.ranges}
        outcome = curve.status, *_outcome(curve, name), one == best
        trials.append(Trial(rounds[one], "", None, None, *outcome, values))
    score, epochs = _outcome(curves[best], name)
    assert score is not None
    found = {**best.model_dump(), "epochs": epochs}
    return Search(found, name, score, trials, len(trials), ending, config.sample_users, "optuna")


def _outcome(curve: Curve, metric: str) -> tuple[float | None, int]:
    """The score and epochs of the model that `train` would keep, or else the best so far."""
    return curve.kept or curve.best(metric)


class _Sampler:
    """Optuna's ask and tell, in settings. It never proposes the same ones twice."""

    def __init__(self, space: Space, start: Settings, seed: int) -> None:
        self.optuna = optuna = import_optuna()
        self.space, self.start = space, start
        self.asked: dict[Settings, Any] = {}
        with warnings.catch_warnings():  # before Optuna 5, these options were experimental
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            self.tpe = optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=RANDOM_TRIALS, multivariate=True, constant_liar=True
            )
        self.random = optuna.samplers.RandomSampler(seed + 1)
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.study = optuna.create_study(direction="minimize")
        self.distributions = {key: self._distribution(key) for key in space.ranges}
        first = {key: space.nearest(key, flat_values(start)[key]) for key in space.ranges}
        for key in first:
            if space.ranges[key].choices:
                first[key] = space.listed[key].index(first[key])
        self.study.enqueue_trial(first)

    def _distribution(self, key: str) -> Any:
        kinds = self.optuna.distributions
        one, values = self.space.ranges[key], self.space.listed[key]
        if one.choices:  # by position, since a choice may be a list
            return kinds.CategoricalDistribution(range(len(values)))
        kind = kinds.IntDistribution if self.space.is_whole(key) else kinds.FloatDistribution
        return kind(*values, log=values[0] > 0 if one.log is None else one.log)

    def _settings(self, drawn: Values) -> Settings:
        values = {}
        for key, value in drawn.items():
            if self.space.ranges[key].choices:
                value = self.space.listed[key][value]
            elif self.asked and not self.space.is_whole(key):  # the start stays exact
                value = self.space.nearest(key, float(f"{value:.3g}"))
            values[key] = value
        return with_values(self.start, values)

    def ask(self, count: int) -> list[Settings]:
        """Fewer than `count` means that none are left."""
        batch: list[Settings] = []
        repeats = 0
        while len(batch) < count and len(self.asked) < self.space.size and repeats < MAX_REPEATS:
            # Among few choices, TPE would propose its favourite for ever.
            self.study.sampler = self.random if repeats else self.tpe
            trial = self.study.ask(self.distributions)
            if (settings := self._settings(trial.params)) in self.asked:
                self.study.tell(trial, state=self.optuna.trial.TrialState.FAIL)
                repeats += 1
            else:
                self.asked[settings], repeats = trial, 0
                batch.append(settings)
        return batch

    def tell(self, settings: Settings, loss: float) -> None:
        self.study.tell(self.asked[settings], loss)
