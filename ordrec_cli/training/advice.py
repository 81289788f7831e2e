"""What to tell the user when training went badly."""

import logging

import numpy as np

from ordrec_cli.data.dataset import Dataset
from ordrec_cli.errors import setting
from ordrec_cli.evaluation.metrics import METRICS
from ordrec_cli.models import resolve_settings
from ordrec_cli.models.base import Settings
from ordrec_cli.models.trained import TrainedModel

log = logging.getLogger(__name__)


def warn_if_poor(trained: TrainedModel, data: Dataset, exact: bool = False) -> None:
    """`exact` says that the user fixed the number of epochs."""
    history, settings = trained.history, trained.model.settings
    if not history.validation:
        return
    if not exact and trained.model.chooses_epochs and history.epochs == settings.max_epochs:
        log.info("Validation was still improving at max_epochs = %d.", history.epochs)
    if _lost_to_frequencies(trained, data):
        log.warning(
            f"{trained.model.title} does worse on validation than a guess from the level "
            f"frequencies, so it may have diverged. {likely_cause(settings)}"
        )


def _lost_to_frequencies(trained: TrainedModel, data: Dataset) -> bool:
    """Likelihood gradients are bounded, so a rate far too high can wreck a finite model."""
    history, metric = trained.history, METRICS[trained.history.metric]
    counts = data.train.level_counts(len(data.scale)) + 0.5
    shares = np.broadcast_to(counts / counts.sum(), (len(data.validation), len(counts)))
    guessed = metric(data.validation, trained.model.from_distribution(shares), data.scale)
    ours = history.validation[history.epochs - 1]
    return not metric.higher_is_better and ours > 1.05 * (guessed or np.inf)


def likely_cause(settings: Settings) -> str:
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
    return f"Lower {key}, now {value:g}: for instance {setting(key, float(f'{value / 10:g}'))}."
