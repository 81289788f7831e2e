"""The one function that fits, for `train`, `tune`, `reproduce` and the Python API."""

import statistics
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.histories import Histories, LeaveOut
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.evaluation.metrics import METRICS
from ordrec_cli.models import model_class
from ordrec_cli.models.base import MAX_EPOCHS, Settings
from ordrec_cli.models.features import NO_FEATURES
from ordrec_cli.models.none import NoRatings
from ordrec_cli.models.protocols import Finishes
from ordrec_cli.rankers import DEFAULT_RANKER, ranker_class
from ordrec_cli.system import machine
from ordrec_cli.system.files import with_inputs
from ordrec_cli.system.progress import Progress, no_progress
from ordrec_cli.system.settings import Checked
from ordrec_cli.trained import (
    FITTED_SPLITS,
    FitOn,
    TrainedModel,
    TrainingRecord,
    context_of,
    timestamp,
)
from ordrec_cli.training.checks import (
    check_memory,
    check_trainable,
    chooses_epochs,
    selection_metric,
    sized,
)
from ordrec_cli.training.epochs import Observer, Run, run_epochs, started_model, training_set
from ordrec_cli.training.level_weights import learn_weights
from ordrec_cli.training.ranking import leave_out_rule, ranker_name, with_ranker


def fit_model(
    data: Dataset,
    settings: Settings,
    *,
    epochs: int | None = None,
    fit_on: FitOn = "train",
    curve: Sequence[float] = (),
    choice: str = "none",
    choice_settings: Checked | None = None,
    leave_out: LeaveOut | None = None,
    threads: int | None = None,
    observe: Observer = lambda run: None,
    progress: Progress = no_progress,
) -> TrainedModel:
    """Train for exactly `epochs`, or else for the number that scores best on validation.

    A fit on more than the train split needs a run on that split first, to choose the number, unless
    `curve` already holds that run's scores.
    `choice` names a ranker to add, and `progress` hears how that goes.
    """
    threads = machine.threads(threads)
    if fit_on not in FITTED_SPLITS:
        raise OrdrecError(f"fit_on is one of {', '.join(FITTED_SPLITS)}, not {fit_on}.")
    if epochs is not None and not 1 <= epochs <= MAX_EPOCHS:
        raise OrdrecError(f"The epochs must number from 1 to {MAX_EPOCHS:,}, not {epochs}.")
    ranker, settings = ranker_name(choice), sized(data, settings)
    if settings.model == "none" and not ranker:
        raise OrdrecError(
            f"With no rating model, {option('choice', 'none')} leaves nothing to fit."
        )
    if ranker:
        ranker_class(ranker).check(len(data.items))
    check_trainable(data, settings, here=False)
    check_memory(data, settings, fit_on, "all" if ranker == DEFAULT_RANKER else None, threads)
    searches = epochs is None and fit_on != "train" and chooses_epochs(data, settings)
    if searches and not curve:
        training = _fit(data, settings, None, "train", threads, observe).training
        curve, epochs = training.validation, training.epochs
    elif searches:
        epochs = METRICS[selection_metric(data, settings)].best_place(curve) + 1
    trained = _fit(data, settings, epochs, fit_on, threads, observe)
    trained = replace(trained, leave_out=leave_out or leave_out_rule(data))
    if curve:
        trained = replace(trained, training=replace(trained.training, validation=tuple(curve)))
    if ranker:
        fit = partial(_fit, epochs=None, fit_on="train", threads=threads, observe=lambda run: None)
        trained = with_ranker(trained, ranker, data, fit, threads, progress, choice_settings)
    return trained


def _fit(
    data: Dataset,
    settings: Settings,
    epochs: int | None,
    fit_on: FitOn,
    threads: int,
    observe: Observer,
) -> TrainedModel:
    if epochs is None and not chooses_epochs(data, settings):
        epochs = settings.epochs
    if epochs:
        settings = settings.model_copy(update={"epochs": epochs})
    if fit_on != "train" and chooses_epochs(data, settings):
        settings = started_model(data, settings).settings  # for which the epochs were chosen
    seen = training_set(data, fit_on, settings.uses)
    model = model_class(settings.model).start(settings, seen)
    run = Run(model, selection_metric(data, settings), epochs or settings.max_epochs, bool(epochs))
    if isinstance(model, NoRatings):
        run.seconds.append(0)
    else:
        run_epochs(run, seen.validation, data.validation, threads, observe)
    best_epoch = run.best_epoch
    if isinstance(model, Finishes):
        model.finish(seen, threads)
    # What is kept may be more, or less, than what was scored.
    if run.scores and (seen.shape.features != NO_FEATURES or not model.chooses_epochs):
        kept = model.predict(seen.validation, threads)
        run.scores[best_epoch - 1] = METRICS[run.metric](data.validation, kept, data.scale) or 0.0
    if model.has_distribution:
        model.level_weights = learn_weights(model, seen.ratings, threads)
    seconds = statistics.median(run.seconds)
    return TrainedModel(
        model,
        data.users,
        data.items,
        Histories.of(data, context_of(seen.shape.features)),
        np.append(seen.item_counts, 0),
        TrainingRecord(best_epoch, seconds, fit_on, run.metric, tuple(run.scores)),
        data.origin,
        data.fingerprint,
        data.rules,
        user_table=data.user_table,
        item_table=data.item_table,
        source=with_inputs(None, data.source),
        trained_at=timestamp(),
    )
