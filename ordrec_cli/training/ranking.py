"""Fitting a ranker beside a trained rating model."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.recency import recency_of
from ordrec_cli.models import Settings, resolve_settings
from ordrec_cli.rankers import ranker_class
from ordrec_cli.rankers.base import Tunable
from ordrec_cli.system.progress import Progress
from ordrec_cli.trained import TrainedModel

STAND_IN = {"model": "ordrec", "factors": 15, "max_epochs": 20}  # quick to train


def ranker_name(choice: str) -> str | None:
    """The ranker that the option `choice` asks for."""
    if choice not in ("auto", "none"):
        ranker_class(choice)
    return {"auto": "ease", "none": None}.get(choice, choice)


def with_ranker(
    trained: TrainedModel,
    name: str,
    data: Dataset,
    fit: Callable[[Dataset, Settings], TrainedModel],
    threads: int,
    progress: Progress,
) -> TrainedModel:
    """Add a ranker of the splits that `trained` was fitted on. `fit` trains any rating model."""
    kind, trained = ranker_class(name), replace(trained, ranker_name=name)
    if not issubclass(kind, Tunable):
        return replace(trained, ranker=kind.fit(trained.ranker_data(threads, progress)))
    if not len(data.validation):
        data = _with_validation(data, trained)
    only_train = trained.fitted == ("train",) and len(data.train) == trained.item_support.sum()
    # A model that has seen the validation ratings would make `liked` look better than it is.
    unbiased = trained
    if not only_train and len(data.validation):
        unbiased = fit(data, resolve_settings(STAND_IN | {"seed": trained.model.settings.seed}))
    known = unbiased.ranker_data(threads, progress)
    ranker = kind.fit(known).tuned(known, data.validation)
    if unbiased is not trained:
        settings = ranker.settings
        del ranker, known, unbiased
        ranker = kind.fit(trained.ranker_data(threads, progress), settings)
    return replace(trained, ranker=ranker)


def with_held_out_ranker(trained: TrainedModel, threads: int, progress: Progress) -> TrainedModel:
    """Let lists use the held-out ratings too. The first ranker stays for testing."""
    if not (first := trained.ranker) or not trained.holds_out:
        return trained
    trained = trained.with_fitted_ranker(first)
    return replace(
        trained, ranker=first.fit(trained.ranker_data(threads, progress), first.settings)
    )


def _with_validation(data: Dataset, trained: TrainedModel) -> Dataset:
    """Each user's newest fifth of the train split or, without times, a random fifth, held out."""
    train, recency = data.train, recency_of(data.train)
    if recency.any():
        held = recency < (train.counts // 5)[train.users]
    else:
        held = trained.model.random(6).random(len(train), np.float32) < 0.2
        held[0] = False  # something must be left to fit
    return replace(data, train=train.where(~held), validation=train.where(held))
