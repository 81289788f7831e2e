"""What to tell the user when training went badly."""

from functools import cache
from typing import Any

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.query import Query
from ordrec_cli.errors import logger, option
from ordrec_cli.evaluation.metrics import METRICS, Metric, metric_title
from ordrec_cli.evaluation.scoring import measure
from ordrec_cli.models.base import Model, TrainingSet
from ordrec_cli.models.biases import Biases
from ordrec_cli.models.divergence import likely_cause
from ordrec_cli.trained import TrainedModel

log = logger(__name__)

LEAST_GAP = 0.002  # a smaller relative loss to the biases is not worth a warning


def warn_if_poor(trained: TrainedModel, data: Dataset, exact: bool = False) -> None:
    """`exact` says that the user fixed the number of epochs."""
    training, settings = trained.training, trained.model.settings
    if not training.validation:
        return
    if not exact and trained.model.chooses_epochs and training.epochs == settings.max_epochs:
        log.info("Validation was still improving at max_epochs = %d.", training.epochs)
    if isinstance(trained.model, Biases):  # it cannot diverge, and is itself the yardstick
        return
    if _lost_to_frequencies(trained, data):
        log.warning(
            f"{trained.model.title} does worse on validation than a guess from the level "
            f"frequencies, so it may have diverged. {likely_cause(settings)}"
        )
    else:
        _warn_if_behind_biases(trained, data, exact)


def _warn_if_behind_biases(trained: TrainedModel, data: Dataset, exact: bool) -> None:
    training, model, query = trained.training, trained.model, Query.of(data.validation)
    name = "rmse" if METRICS[training.metric].needs_distribution else training.metric
    metric = METRICS[name]

    def sums_of(one: Model[Any]) -> Array:
        return measure(one, query, data.validation, [name], threads=1)[1][name]

    their_sums = sums_of(Biases.fitted(TrainingSet(model.shape, data.train, (), query)))
    our_sums = cache(lambda: sums_of(model))
    theirs = metric.value(their_sums.sum(axis=0)) or 0.0
    # The recorded score comes first, since a refitted model has seen the validation ratings.
    recorded = training.validation[training.epochs - 1]
    ours = recorded if name == training.metric else metric.value(our_sums().sum(axis=0)) or 0.0
    gap = metric.loss(ours - theirs)
    if gap <= LEAST_GAP * theirs or gap <= 2 * _noise(metric, our_sums(), their_sums):
        return
    if exact:
        remedy = f"Leave out {option('epochs')}"
    elif model.settings.rates:
        remedy = "Search for better rates and penalties with `ordrec tune`"
    else:
        remedy = "Try fewer factors"
    log.warning(
        f"{model.title} does worse on validation than user and item biases alone: "
        f"{metric_title(name, data.scale.numeric)} {ours:.4f} against {theirs:.4f}. "
        f"{remedy}, or use {option('model', 'biases')}."
    )


def _noise(metric: Metric, first: Array, second: Array) -> float:
    """The standard error of the difference between two models, by a jackknife over users."""
    with np.errstate(invalid="ignore", divide="ignore"):
        one, other = (metric.finish(sums.sum(axis=0) - sums) for sums in (first, second))
    differences = (one - other)[np.isfinite(one - other)]
    return float(np.sqrt(len(differences) * differences.var())) if len(differences) else 0.0


def _lost_to_frequencies(trained: TrainedModel, data: Dataset) -> bool:
    """Likelihood gradients are bounded, so a rate far too high can wreck a finite model."""
    training, metric = trained.training, METRICS[trained.training.metric]
    counts = data.train.level_counts(len(data.scale)) + 0.5
    shares = np.broadcast_to(counts / counts.sum(), (len(data.validation), len(counts)))
    guessed = metric(data.validation, trained.model.from_distribution(shares), data.scale)
    ours = training.validation[training.epochs - 1]
    return not metric.higher_is_better and ours > 1.05 * (guessed or np.inf)
