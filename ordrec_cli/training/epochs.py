"""The one epoch loop, for every model."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from ordrec_cli.data.arrays import Array, einsum
from ordrec_cli.data.columns import Part
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.query import Query
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.errors import DivergedError
from ordrec_cli.evaluation.metrics import METRICS
from ordrec_cli.models import model_class
from ordrec_cli.models.base import Model, Settings, TrainingSet
from ordrec_cli.models.divergence import likely_cause
from ordrec_cli.models.features import Features
from ordrec_cli.models.features.attributes import encode
from ordrec_cli.models.protocols import AveragesEpochs, HasFactorRows, Refreshes
from ordrec_cli.trained import FITTED_SPLITS, FitOn
from ordrec_cli.training.checks import shape_of, sized

MIN_GAIN = 1e-4  # a smaller relative gain on validation does not renew the patience
USUAL_PATIENCE = 6
MIN_GROWTH = 1.03  # of `interaction` in one epoch, while the factors are still taking off
SAMPLED_PAIRS = 4096


@dataclass
class Run:
    """One model's passes over one training set, and the best epoch so far."""

    model: Model[Any]
    metric: str
    limit: int  # the most epochs that it may take
    exact: bool  # take all of them, and keep the last
    repeated: tuple[int, ...] = ()  # after a warm start, which epochs of the schedule to run
    seconds: list[float] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    interactions: list[float] = field(default_factory=list)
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
    def taking_off(self) -> bool:
        """Factors start near zero, a saddle point, and leave it by growing exponentially.

        Until they are large, validation shows only the biases, and is flat or a little worse.
        """
        sizes = self.interactions
        return len(sizes) > 1 and sizes[-1] > MIN_GROWTH * sizes[-2]

    @property
    def finished(self) -> bool:
        given, losses = self.model.settings.patience, self.losses
        patience = given or USUAL_PATIENCE
        if self.exact or self.epoch <= patience or self.epoch >= self.limit:
            return self.epoch >= self.limit
        if not given and (self.taking_off or _gains(losses[-1], losses[-1 - patience])):
            return False
        return not _gains(min(losses[-patience:]), min(losses[:-patience]))


def _gains(loss: float, before: float) -> bool:
    return loss <= before - MIN_GAIN * abs(before)


def interaction(model: HasFactorRows, query: Query) -> float:
    """The mean of ((q_i − q̄)·(v_u − v̄))² over a fixed sample of the query's pairs.

    Centring leaves out what the factors learn first, which is more user and item biases.
    """
    sample = slice(None, None, 1 + len(query) // SAMPLED_PAIRS)
    users, items = model.factor_rows(query.users[sample], query.items[sample])
    users = users - users.mean(axis=0)
    # einsum does not call BLAS, whose rounding depends on its threads. The items' mean is taken
    # from the products, since their rows are many times larger in a model with one per level.
    scores = einsum("nf,n...f->n...", users, items)
    return float(np.square(scores - einsum("nf,...f->n...", users, items.mean(axis=0))).mean())


Observer = Callable[[Run], None]  # called before a run's first epoch and after each


def training_set(data: Dataset, fit_on: FitOn, use: tuple[Part, ...] = ()) -> TrainingSet:
    fitted = FITTED_SPLITS[fit_on]
    ratings = reduce(Ratings.joined, (data.splits[name] for name in fitted))
    features = Features.of(data, ratings, use)
    return TrainingSet(
        replace(shape_of(data), features=features),
        ratings,
        tuple(split.without_levels() for name, split in data.splits.items() if name not in fitted),
        Query.of(data.validation if fit_on == "train" else Ratings.empty(0)),
        encode(features.user_attributes, data.user_table, data.users.ids),
        encode(features.item_attributes, data.item_table, data.items.ids),
    )


def started_model(data: Dataset, settings: Settings) -> Model[Any]:
    """A model before its first epoch on the train split."""
    seen = training_set(data, "train", settings.uses)
    return model_class(settings.model).start(sized(data, settings), seen)


def run_epochs(run: Run, query: Query, truth: Ratings, threads: int, observe: Observer) -> None:
    """Train until the run is finished, and leave the model at the best epoch.

    After each epoch the query, unless it is empty, is scored against the truth.
    """
    model = run.model
    predict = model.predict_validation if isinstance(model, AveragesEpochs) else model.predict
    observe(run)
    while not run.finished:
        started = time.perf_counter()
        model.train_epoch(run.repeated[run.epoch] if run.repeated else run.epoch, threads)
        run.seconds.append(time.perf_counter() - started)
        if (len(query) or run.finished) and isinstance(model, Refreshes):
            model.refresh(threads)
        if not model.is_sound():
            raise DivergedError(
                f"{model.title} diverged in epoch {run.epoch}. {likely_cause(model.settings)}"
            )
        if len(query):
            score = METRICS[run.metric](truth, predict(query, threads), model.shape.scale)
            assert score is not None  # check_trainable and is_sound rule out the causes
            run.scores.append(score)
        if not run.exact and isinstance(model, HasFactorRows):
            run.interactions.append(interaction(model, query))
        if not run.exact and run.best_epoch == run.epoch:
            for name, array in model.parameters.items():
                run.best.setdefault(name, np.empty(array.shape, array.dtype))[...] = array
        observe(run)
    while run.best:
        name, array = run.best.popitem()
        model.parameters[name][...] = array
