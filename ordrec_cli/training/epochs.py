"""The one epoch loop, for every model."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.query import Query
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.errors import DivergedError
from ordrec_cli.evaluation.metrics import METRICS
from ordrec_cli.models import model_class
from ordrec_cli.models.base import Model, Settings, TrainingSet
from ordrec_cli.models.trained import FITTED_SPLITS, FitOn
from ordrec_cli.training.advice import likely_cause
from ordrec_cli.training.checks import shape_of

MIN_GAIN = 1e-4  # a smaller relative gain on validation does not renew the patience


@dataclass
class Run:
    """One model's passes over one training set, and the best epoch so far."""

    model: Model[Any]
    metric: str
    limit: int  # the most epochs that it may take
    exact: bool  # take all of them, and keep the last
    seconds: list[float] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    best: dict[str, Array] = field(default_factory=dict, repr=False)

    @property
    def epoch(self) -> int:
        return len(self.seconds)

    @property
    def losses(self) -> list[float]:
        return [METRICS[self.metric].loss(score) for score in self.scores]

    @property
    def best_epoch(self) -> int:
        return self.epoch if self.exact else METRICS[self.metric].best_place(self.scores) + 1

    @property
    def finished(self) -> bool:
        patience, losses = self.model.settings.patience, self.losses
        if self.exact or self.epoch <= patience or self.epoch >= self.limit:
            return self.epoch >= self.limit
        before = min(losses[:-patience])
        return min(losses[-patience:]) > before - MIN_GAIN * abs(before)


Observer = Callable[[Run], None]  # called before a run's first epoch and after each


def training_set(data: Dataset, fit_on: FitOn) -> TrainingSet:
    fitted = FITTED_SPLITS[fit_on]
    return TrainingSet(
        shape_of(data),
        reduce(Ratings.joined, (data.splits[name] for name in fitted)),
        tuple(split.without_levels() for name, split in data.splits.items() if name not in fitted),
        Query.of(data.validation if fit_on == "train" else Ratings.empty(0)),
    )


def started_model(data: Dataset, settings: Settings) -> Model[Any]:
    """A model before its first epoch on the train split, for timing."""
    return model_class(settings.model).start(settings, training_set(data, "train"))


def run_epochs(run: Run, query: Query, truth: Ratings, threads: int, observe: Observer) -> None:
    """Train until the run is finished, and leave the model at the best epoch.

    After each epoch the query, unless it is empty, is scored against the truth.
    """
    model = run.model
    observe(run)
    while not run.finished:
        started = time.perf_counter()
        model.train_epoch(run.epoch, threads)
        run.seconds.append(time.perf_counter() - started)
        if len(query) or run.finished:
            model.refresh(threads)
        if not model.is_sound():
            raise DivergedError(
                f"{model.title} diverged in epoch {run.epoch}. {likely_cause(model.settings)}"
            )
        if len(query):
            prediction = model.predict_validation(query, threads)
            score = METRICS[run.metric](truth, prediction, model.shape.scale)
            assert score is not None  # check_trainable and is_sound rule out the causes
            run.scores.append(score)
        if not run.exact and run.best_epoch == run.epoch:
            for name, array in model.parameters.items():
                run.best.setdefault(name, np.empty(array.shape, array.dtype))[...] = array
        observe(run)
    while run.best:
        name, array = run.best.popitem()
        model.parameters[name][...] = array
