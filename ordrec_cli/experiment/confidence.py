"""Intervals and paired tests for the confidence classifiers, which are held fixed."""

from dataclasses import replace

from ordrec_cli.evaluation.confidence import CLASSIFIERS, Confidence, Sums
from ordrec_cli.evaluation.metrics import Metric, ratio
from ordrec_cli.experiment.results import ConfidenceTest, Estimate
from ordrec_cli.experiment.uncertainty import compare, what_was_resampled

LOG_LOSS = Metric("Log loss", ratio)
AUC = Metric("AUC", ratio, higher_is_better=True, at_most_one=True)


def with_estimates(found: Confidence, losses: Sums, aucs: Sums, users: int) -> ConfidenceTest:
    loss = compare(LOG_LOSS, {name: sums[None] for name, sums in losses.items()})
    auc = compare(AUC, {name: sums[None] for name, sums in aucs.items()})
    estimates = {
        name: {
            "log_likelihood": _negated(loss[name]),
            # A constant's AUC is one half, whoever is tested.
            "auc": auc[name] if CLASSIFIERS[name] else replace(auc[name], low=None, high=None),
        }
        for name in found.classifiers
    }
    resampled = what_was_resampled(users, folds=1, seeds=1)
    return ConfidenceTest(**vars(found), estimates=estimates, resampled=resampled)


def _negated(loss: Estimate) -> Estimate:
    low, high = (None if end is None else -end for end in (loss.high, loss.low))
    return replace(loss, value=-loss.value, low=low, high=high)
