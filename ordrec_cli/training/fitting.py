"""The one epoch loop, for every model."""

import logging
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.errors import DivergedError, OrdrecError
from ordrec_cli.evaluation.metrics import METRICS, ordered_pairs
from ordrec_cli.models import model_class, resolve_settings
from ordrec_cli.models.base import MAX_EPOCHS, Model, Settings, Shape, TrainingSet
from ordrec_cli.models.trained import FITTED_SPLITS, FitOn, History, TrainedModel
from ordrec_cli.system import machine
from ordrec_cli.training.level_weights import learn_weights

log = logging.getLogger(__name__)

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
    best: dict[str, Array] = field(default_factory=dict)

    @property
    def epoch(self) -> int:
        return len(self.seconds)

    @property
    def losses(self) -> list[float]:
        return [METRICS[self.metric].loss(score) for score in self.scores]

    @property
    def best_epoch(self) -> int:
        return self.epoch if self.exact else int(np.argmin(self.losses)) + 1

    @property
    def finished(self) -> bool:
        patience, losses = self.model.settings.patience, self.losses
        if self.exact or self.epoch <= patience or self.epoch >= self.limit:
            return self.epoch >= self.limit
        before = min(losses[:-patience])
        return min(losses[-patience:]) > before - MIN_GAIN * abs(before)


Observer = Callable[[Run], None]  # called before a run's first epoch and after each


def fit(
    data: Dataset,
    settings: Settings,
    *,
    epochs: int | None = None,
    fit_on: FitOn = "train",
    threads: int | None = None,
    observe: Observer = lambda run: None,
) -> TrainedModel:
    """Train for exactly `epochs`, or else for the number that scores best on validation."""
    threads = machine.threads(threads)
    if fit_on not in FITTED_SPLITS:
        raise OrdrecError(f"fit_on is one of {', '.join(FITTED_SPLITS)}, not {fit_on}.")
    if epochs is not None and not 1 <= epochs <= MAX_EPOCHS:
        raise OrdrecError(f"The epochs must number from 1 to {MAX_EPOCHS:,}, not {epochs}.")
    check_trainable(data, settings)
    if epochs is None and not chooses_epochs(data, settings):
        epochs = settings.epochs
    scores: list[float] = []
    if epochs is None or fit_on == "train":
        run = run_epochs(data, settings, epochs, "train", threads, observe)
        epochs, scores = run.best_epoch, run.scores
        if scores and not run.model.chooses_epochs:  # what is kept may be less than was watched
            kept = run.model.predict(data.validation.users, data.validation.items, threads)
            scores[-1] = _score(data.validation, kept, run.model, run.metric)
        if not run.exact and epochs == run.limit:
            log.info("Validation was still improving at max_epochs = %d.", epochs)
        if scores and _lost_to_frequencies(run, data):
            log.warning(
                f"{run.model.title} does worse on validation than a guess from the level "
                f"frequencies, so it may have diverged. {_suspect(settings)}"
            )
    if fit_on != "train":
        run = None  # type: ignore[assignment]  # free the first model before the second starts
        run = run_epochs(data, settings, epochs, fit_on, threads, observe)
    if run.model.has_distribution:
        run.model.level_weights = learn_weights(run.model, data.train, threads)
    history = History(epochs, statistics.median(run.seconds), fit_on, run.metric, tuple(scores))
    pairs = {name: split.without_levels() for name, split in data.splits.items()}
    counts = [pairs[name].item_counts(len(data.items)) for name in FITTED_SPLITS[fit_on]]
    item_support = np.append(np.sum(counts, axis=0), 0)
    return TrainedModel(
        run.model,
        data.users,
        data.items,
        pairs,
        item_support,
        history,
        data.origin,
        data.fingerprint,
    )


def chooses_epochs(data: Dataset, settings: Settings) -> bool:
    return bool(len(data.validation)) and model_class(settings.model).chooses_epochs


def shape_of(data: Dataset) -> Shape:
    return Shape(len(data.users), len(data.items), data.scale)


def training_memory(data: Dataset, settings: Settings) -> int:
    ratings = sum(len(split) for split in data.splits.values())
    return model_class(settings.model).memory(settings, shape_of(data), ratings)


def selection_metric(data: Dataset, settings: Settings) -> str:
    """The metric that chooses epochs and rates."""
    by_likelihood = not data.scale.numeric and model_class(settings.model).has_distribution
    return settings.metric or ("nll" if by_likelihood else "rmse")


def check_trainable(data: Dataset, settings: Settings, here: bool = True) -> None:
    """Refuse what cannot work before anything is allocated. `here` checks this machine's memory."""
    kind = model_class(settings.model)
    kind.check_scale(settings, data.scale)
    if not len(data.train):
        raise OrdrecError("The train split is empty. Convert again with a smaller --split.")
    metric = selection_metric(data, settings)
    if METRICS[metric].needs_distribution and not kind.has_distribution:
        raise OrdrecError(f"{kind.title} predicts no distribution, so metric cannot be {metric}.")
    if (
        METRICS[metric].higher_is_better
        and len(data.validation)
        and not ordered_pairs(data.validation)
    ):
        raise OrdrecError(
            f"No user has two validation ratings that differ, so metric cannot be {metric}."
        )
    if here:
        machine.check_memory(
            training_memory(data, settings), f"{kind.title} with {settings.factors} factors"
        )


def training_set(data: Dataset, fit_on: FitOn) -> TrainingSet:
    fitted = FITTED_SPLITS[fit_on]
    return TrainingSet(
        shape_of(data),
        reduce(Ratings.joined, (data.splits[name] for name in fitted)),
        tuple(split.without_levels() for name, split in data.splits.items() if name not in fitted),
        data.validation.without_levels() if fit_on == "train" else Ratings.empty(0),
    )


def started_model(data: Dataset, settings: Settings, fit_on: FitOn) -> Model[Any]:
    model = model_class(settings.model)(settings, shape_of(data))
    model.start(training_set(data, fit_on))
    return model


def run_epochs(
    data: Dataset,
    settings: Settings,
    epochs: int | None,
    fit_on: FitOn,
    threads: int,
    observe: Observer,
) -> Run:
    if epochs:
        settings = settings.model_copy(update={"epochs": epochs})
    model = started_model(data, settings, fit_on)
    run = Run(model, selection_metric(data, settings), epochs or settings.max_epochs, bool(epochs))
    validation = data.validation if fit_on == "train" else Ratings.empty(0)
    observe(run)
    while not run.finished:
        started = time.perf_counter()
        model.train_epoch(run.epoch, threads)
        run.seconds.append(time.perf_counter() - started)
        if len(validation) or run.finished:
            model.refresh(threads)
        _check_sound(run)
        if len(validation):
            run.scores.append(validation_score(model, validation, run.metric, threads))
        if not run.exact and run.best_epoch == run.epoch:
            for name, array in model.parameters.items():
                run.best.setdefault(name, np.empty(array.shape, array.dtype))[...] = array
        observe(run)
    while run.best:
        name, array = run.best.popitem()
        model.parameters[name][...] = array
    return run


def validation_score(model: Model[Any], validation: Ratings, metric: str, threads: int) -> float:
    return _score(
        validation, model.predict_watched(validation.without_levels(), threads), model, metric
    )


def _score(validation: Ratings, prediction: Prediction, model: Model[Any], metric: str) -> float:
    score = METRICS[metric](validation, prediction, model.shape.scale)
    assert score is not None  # check_trainable and _check_sound rule out the causes
    return score


def _check_sound(run: Run) -> None:
    if not run.model.is_sound():
        raise DivergedError(
            f"{run.model.title} diverged in epoch {run.epoch}. {_suspect(run.model.settings)}"
        )


def _lost_to_frequencies(run: Run, data: Dataset) -> bool:
    """Likelihood gradients are bounded, so a rate far too high can wreck a finite model."""
    shares = training_set(data, "train").level_shares
    guess = run.model.from_distribution(
        np.broadcast_to(shares, (len(data.validation), len(shares)))
    )
    score = METRICS[run.metric](data.validation, guess, data.scale)
    return run.metric in ("rmse", "mae", "nll") and run.scores[run.best_epoch - 1] > 1.05 * (
        score or np.inf
    )


def _suspect(settings: Settings) -> str:
    """A runaway reaches every parameter within an epoch, so blame what is furthest over default."""
    usual = resolve_settings({"model": settings.model})
    suspects = []
    for name, step in settings.rates.items():
        suspects.append((step.rate / usual.rates[name].rate, f"{name}.rate", step.rate))
        if step.rate * step.penalty > 0.1 and step.rate <= usual.rates[name].rate:
            suspects.append((np.inf, f"{name}.penalty", step.penalty))
    if stdev := getattr(settings, "initial_stdev", 0):
        suspects.append((stdev / 0.1, "initial_stdev", stdev))
    if not suspects:
        return "Try fewer factors."
    _, key, value = max(suspects)
    return f"Lower {key}, now {value:g}: for instance --set {key}={value / 10:g}."
